"""N5, and Paintera's labels in it."""

from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np

from connectomebench.volumes.formats import paintera
from connectomebench.volumes.formats.folders import Folder, context, find_volume
from connectomebench.volumes.formats.stored import Stored
from connectomebench.volumes.references import ASSIGNMENT, Reference

COMPRESSIONS: dict[str, dict[str, Any]] = {
    "raw": {},
    "gzip": {"useZlib": False},
    "bzip2": {},
    "xz": {},
    "zstd": {},
    "blosc": {"cname": "lz4", "clevel": 5, "shuffle": 0},
}
"""The settings that tensorstore needs to read. It refuses the further ones that writers add."""


def open_n5(reference: Reference) -> list[Stored]:
    folders = _scales(find_volume(reference, _scales))
    scales = [_placed(reference, folder) for folder in folders]
    for group in folders[0].parents[:2]:
        if (group / "data") in (folders[0], folders[0].parents[0]) and _is_array(group / ASSIGNMENT):
            table = _array(reference, group / ASSIGNMENT)
            return paintera.assigned(scales, table) if all(table.shape) else scales
    return scales


def _attributes(folder: Folder) -> dict[str, Any]:
    return folder.json("attributes.json")


def _is_array(folder: Folder) -> bool:
    return "dimensions" in _attributes(folder)


def _scales(folder: Folder) -> list[Folder]:
    if "painteraData" in _attributes(folder) and (inner := _scales(folder / "data")):
        return inner
    return [folder] if _is_array(folder) else list(takewhile(_is_array, (folder / f"s{n}" for n in count())))


def _placed(reference: Reference, folder: Folder) -> Stored:
    parent = next(iter(folder.parents), folder)
    group, attributes = _attributes(parent), _attributes(folder)
    if (
        folder in (scales := _scales(parent)) and parent != folder
    ):  # The group's voxel size is that of the finest scale.
        by_shape = np.divide(_attributes(scales[0])["dimensions"], attributes["dimensions"]).round()
        listed = group.get("downsamplingFactors") or group.get("scales") or []
        factors = listed[scales.index(folder)] if len(listed) == len(scales) else by_shape
        attributes.setdefault("downsamplingFactors", factors)
        if "resolution" in group:
            group["resolution"] = np.multiply(group["resolution"], attributes["downsamplingFactors"])
    return replace(_array(reference, folder), usual_axes="xyz").with_attributes(group | attributes)


def _array(reference: Reference, folder: Folder) -> Stored:
    import tensorstore

    attributes = _attributes(folder)
    given = attributes.get("compression") or {"type": attributes["compressionType"]}
    if given["type"] not in COMPRESSIONS:
        raise reference.error(f"is packed with {given['type']}; save it with one of {', '.join(COMPRESSIONS)}")
    if attributes.get("isLabelMultiset"):
        return paintera.multisets(folder, attributes, given)
    needed = {key: given.get(key, usual) for key, usual in COMPRESSIONS[given["type"]].items()}
    metadata = {key: attributes[key] for key in ("dimensions", "blockSize", "dataType")}
    metadata["compression"] = needed | {"type": given["type"]}
    spec = {"driver": "n5", "kvstore": folder.spec, "metadata": metadata, "recheck_cached_data": "open"}
    array = tensorstore.open(spec, open=True, read=True, assume_metadata=True, context=context()).result()
    chunk = tuple(attributes["blockSize"])
    return Stored(array.shape, array.dtype.numpy_dtype, lambda index: array[index].read().result(), chunk=chunk, fill=0)
