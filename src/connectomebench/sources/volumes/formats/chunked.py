"""zarr 2 and 3, with OME's metadata, and N5."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from connectomebench.sources.volumes.formats.stored import Stored, choose_array
from connectomebench.sources.volumes.references import Reference

CONTEXT = {"cache_pool": {"total_bytes_limit": 6 * 10**7}, "data_copy_concurrency": {"limit": 1}}
ATTEMPTS = {"http_request_retries": {"max_retries": 3}}
DEEPEST = 4
"""How far down a group's arrays are looked for."""


def open_zarr(reference: Reference) -> list[Stored]:
    store = _Store(reference)
    name = reference.key if store.is_zarr_volume(reference.key) else _chosen(reference, store.is_zarr_volume)
    if scales := store.ome_scales(name):
        return list(scales.values())
    # One scale of a group has its voxel size there.
    in_groups = (store.ome_scales(group).get(name) for group in _parents(name))
    return [next(filter(None, in_groups), None) or store.zarr_array(name)]


def open_n5(reference: Reference) -> list[Stored]:
    store = _Store(reference)
    name = reference.key if store.n5_scales(reference.key) else _chosen(reference, store.n5_scales)
    return list(map(store.n5_array, store.n5_scales(name)))


def _chosen(reference: Reference, is_volume: Any) -> str:
    if isinstance(reference.location, str):
        raise reference.error("is no array, nor a group of scales; end the URL with the array's name")
    root = reference.location

    def volumes(folder: Path, depth: int) -> Iterator[str]:
        for child in sorted(path for path in folder.iterdir() if path.is_dir()):
            if is_volume(name := child.relative_to(root).as_posix()):
                yield name
            elif depth:
                yield from volumes(child, depth - 1)

    return choose_array(reference, list(volumes(root, DEEPEST)))


class _Store:
    def __init__(self, reference: Reference) -> None:
        import tensorstore

        place = reference.location
        spec = f"{place.rstrip('/')}/" if isinstance(place, str) else {"driver": "file", "path": f"{place}/"}
        self._context = tensorstore.Context(CONTEXT | ATTEMPTS)
        self._files = tensorstore.KvStore.open(spec, context=self._context).result()

    def json(self, folder: str, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        return dict(json.loads(self._files.read(_joined(folder, name)).result().value or "{}"))

    def array(self, name: str, driver: str) -> Stored:
        import tensorstore

        spec = {"driver": driver, "kvstore": self._files.spec().to_json(), "path": name, "recheck_cached_data": False}
        array = tensorstore.open(spec, read=True, context=self._context).result()
        chunk = tuple(length or 1 for length in array.chunk_layout.read_chunk.shape or ())
        stored = Stored(array.shape, array.dtype.numpy_dtype, lambda index: array[index].read().result(), chunk=chunk)
        return stored.named(array.domain.labels)

    def n5_scales(self, name: str) -> list[str]:
        def is_array(place: str) -> bool:
            return "dimensions" in self.json(place, "attributes.json")

        return [name] if is_array(name) else list(takewhile(is_array, (_joined(name, f"s{n}") for n in count())))

    def n5_array(self, name: str) -> Stored:
        parent = next(iter(_parents(name)), "")
        group, attributes = self.json(parent, "attributes.json"), self.json(name, "attributes.json")
        if name in (scales := self.n5_scales(parent)):  # The group's voxel size is that of the finest scale.
            finest = self.json(scales[0], "attributes.json")
            by_shape = np.divide(finest["dimensions"], attributes["dimensions"]).round()
            listed = group.get("downsamplingFactors") or group.get("scales") or []
            factors = listed[scales.index(name)] if len(listed) == len(scales) else by_shape
            attributes.setdefault("downsamplingFactors", factors)
            if "resolution" in group:
                group["resolution"] = np.multiply(group["resolution"], attributes["downsamplingFactors"])
        return replace(self.array(name, "n5"), usual_axes="xyz").with_attributes(group | attributes)

    def is_zarr_volume(self, name: str) -> bool:
        return bool(self.json(name, ".zarray") or "shape" in self.json(name, "zarr.json") or self._multiscales(name))

    def zarr_array(self, name: str) -> Stored:
        driver = "zarr3" if self.json(name, "zarr.json") else "zarr"
        return self.array(name, driver).with_attributes(self._zarr_attributes(name))

    def ome_scales(self, group: str) -> dict[str, Stored]:
        scales, ome = {}, self._multiscales(group)
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in ome.get("axes", "tczyx")]
        for entry in ome.get("datasets", ()):
            stored = self.zarr_array(name := _joined(group, entry["path"])).named([axis["name"] for axis in axes])
            size, offset = np.ones(len(stored.shape)), np.zeros(len(stored.shape))
            steps = [*entry.get("coordinateTransformations", ()), *ome.get("coordinateTransformations", ())]
            for step in steps:
                size, offset = size * step.get("scale", 1), offset * step.get("scale", 1) + step.get("translation", 0)
            stated = offset if any("translation" in step for step in steps) else None
            scales[name] = stored.placed(size, [axis.get("unit") for axis in axes], stated) if steps else stored
        return scales

    def _multiscales(self, name: str) -> dict[str, Any]:
        attributes = self._zarr_attributes(name)
        return dict(attributes.get("ome", attributes).get("multiscales", [{}])[0])

    def _zarr_attributes(self, name: str) -> dict[str, Any]:
        return self.json(name, ".zattrs") or dict(self.json(name, "zarr.json").get("attributes", {}))


def _parents(name: str) -> list[str]:
    return [parent.as_posix().removeprefix(".") for parent in PurePosixPath(name).parents]


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}".lstrip("/")
