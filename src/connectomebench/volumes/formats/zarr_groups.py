"""zarr's groups, and what OME-Zarr 0.1 to 0.6 says of their arrays."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from connectomebench.volumes.formats.folders import Folder, find_volume
from connectomebench.volumes.formats.stored import Stored
from connectomebench.volumes.references import Reference

Json = dict[str, Any]
PLAIN_STEPS = ("identity", "scale", "translation")


def open_zarr(reference: Reference) -> list[Stored]:
    from connectomebench.volumes.formats.zarr_arrays import open_array

    named = find_volume(reference, _is_volume)
    for group in (named, *named.parents):  # One scale of a group has its voxel size there.
        ome = _multiscales(group)
        if entries := [entry for entry in ome.get("datasets", ()) if named in (group, group / entry["path"])]:
            scales = [_placed(reference, open_array(group / entry["path"]), ome, entry) for entry in entries]
            labels = _notes(group / "labels").get("labels", ())
            inner = (group / "labels").place.removeprefix(group.top)
            return [replace(scale, own_labels=tuple(f"{inner}/{name}" for name in labels)) for scale in scales]
    return [open_array(named)]


def _placed(reference: Reference, stored: Stored, ome: Json, entry: Json) -> Stored:
    own, shared = entry.get("coordinateTransformations", []), ome.get("coordinateTransformations", [])
    axes = ome.get("axes", "tczyx")
    if systems := {system["name"]: system["axes"] for system in ome.get("coordinateSystems", ())}:
        # From 0.6 on, shared transformations lead into other frames. One that only scales and moves is the lab's.
        frame = _frame(own[0].get("output")) or next(iter(systems))
        shared = [step for step in shared if _frame(step.get("input")) in (frame, None) and _is_plain(step)]
        shared = shared if len(shared) == 1 else []
        axes = systems.get(_frame(shared[0].get("output")) if shared else frame, systems[frame])
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in axes]
    stored, steps = stored.named([axis["name"] for axis in axes]), list(_steps([*own, *shared]))
    size, offset = np.ones(len(stored.shape)), np.zeros(len(stored.shape))
    for step in steps:
        if not _is_plain(step):
            raise reference.error(
                f"is placed by a transformation of the type {step.get('type')}, and only a listed scale and "
                "translation can be followed; save it with those"
            )
        size, offset = size * step.get("scale", 1), offset * step.get("scale", 1) + step.get("translation", 0)
    stated = offset if any("translation" in step for step in steps) else None
    return stored.placed(size, [axis.get("unit") for axis in axes], stated) if steps else stored


def _steps(transformations: list[Json]) -> Iterator[Json]:
    for step in transformations:
        yield from _steps(step["transformations"]) if step.get("type") == "sequence" else [step]


def _is_plain(transformation: Json) -> bool:
    return all(step.get("type", "scale") in PLAIN_STEPS and "path" not in step for step in _steps([transformation]))


def _frame(end: Any) -> Any:
    """Drafts of 0.6 give a bare name."""
    return end.get("name") if isinstance(end, dict) else end


def _is_volume(folder: Folder) -> bool:
    return bool("shape" in folder.json("zarr.json") or folder.json(".zarray") or _multiscales(folder))


def _multiscales(group: Folder) -> Json:
    return dict(next(iter(_notes(group).get("multiscales", ())), {}))


def _notes(group: Folder) -> Json:
    attributes = group.json("zarr.json").get("attributes") or group.json(".zattrs")
    return dict(attributes.get("ome", attributes))
