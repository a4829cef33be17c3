"""A volume's URL as Neuroglancer takes it, with what it needs to put the volume where our layout has it.

Neuroglancer reads less of a file's notes than we do, and none of the study's. To move a volume, we must know what it
makes of that file, so this follows its readers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from connectomebench.core.geometry import Point
from connectomebench.volumes.formats import reading
from connectomebench.volumes.formats.folders import Folder
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.references import Format, Reference
from connectomebench.volumes.states import Json, LayerSource, placed
from connectomebench.volumes.volume import Volume

OME_VERSIONS = ("0.4", "0.5")
"""Those that Neuroglancer reads."""


@dataclass(frozen=True)
class _Frame:
    """What Neuroglancer makes of a URL. All is in the order of the array's dimensions."""

    url: str
    axes: Sequence[str]
    steps: ArrayLike = 1
    """How many of its voxels make one of the scale that we read."""
    corner: ArrayLike = 0
    """Where it has that scale begin, in voxels of that scale."""


@lru_cache(maxsize=8)
def viewer_sources(layout: Layout) -> dict[str, LayerSource]:
    """By role. Empty for a plain path, and for what Neuroglancer cannot open."""
    return {role: _source(volume, layout.voxel_nm) for role, volume in layout.volumes.items()}


def _source(volume: Volume, voxel_nm: Point) -> LayerSource:
    reference = volume.reference
    if not reference.url or reference.format not in FRAMES:
        return ""
    with reading(reference):
        if not (frame := FRAMES[reference.format](volume)):
            return ""
    xyz = list(volume.dimensions[::-1])
    steps, corner = (np.broadcast_to(values, len(frame.axes))[xyz] for values in (frame.steps, frame.corner))
    url = f"{reference.format.lower()}://{frame.url}"
    return placed(url, frame.axes, xyz, voxel_nm / steps, volume.block.low - corner, voxel_nm)


def _precomputed(volume: Volume) -> _Frame | None:
    url = volume.reference.url
    if scales := _json(url, "info").get("scales"):
        read = scales[volume.mip]
    else:  # The study names one scale.
        url, _, key = url.rpartition("/")
        scales = _json(url, "info").get("scales", ())
        if not (read := next((scale for scale in scales if scale["key"] == key), None)):
            return None
    return _Frame(url, "xyz", np.divide(read["resolution"], scales[0]["resolution"]), read.get("voxel_offset", 0))


def _zarr(volume: Volume) -> _Frame | None:
    url = volume.reference.url
    notes: Json = _json(url, "zarr.json").get("attributes") or _json(url, ".zattrs")
    ome: Json = notes.get("ome", notes)
    if multiscales := ome.get("multiscales"):
        if ome.get("version", multiscales[0].get("version")) in OME_VERSIONS:
            return _ome(url, multiscales[0], volume.mip)
        url = f"{url}/{multiscales[0]['datasets'][volume.mip]['path']}"
    if "shape" in (array := _json(url, "zarr.json")):
        names, prefix = array.get("dimension_names"), "dim_"
    elif array := _json(url, ".zarray"):
        names, prefix = _json(url, ".zattrs").get("_ARRAY_DIMENSIONS"), "d"
    else:
        return None
    return _Frame(url, [name or f"{prefix}{n}" for n, name in enumerate(names or [None] * len(array["shape"]))])


def _ome(url: str, multiscale: Mapping[str, Any], mip: int) -> _Frame:
    def size_and_centre(mip: int) -> tuple[Any, Any]:
        size, centre = 1, 0
        for owner in (multiscale["datasets"][mip], multiscale):
            for step in owner.get("coordinateTransformations", ()):
                scale = np.array(step.get("scale", 1))
                size, centre = size * scale, centre * scale + np.array(step.get("translation", 0))
        return size, centre

    axes = [axis["name"] + "'" * (axis.get("type") == "channel") for axis in multiscale["axes"]]
    (finest, _), (size, centre) = map(size_and_centre, (0, mip))
    return _Frame(url, axes, size / finest, centre / size - 0.5)


def _n5(volume: Volume) -> _Frame | None:
    url, key = volume.reference.url, PurePosixPath(volume.reference.key)
    notes: Json = {}
    for folder in reversed([key, *key.parents]):  # An array inherits its groups' notes.
        notes |= _json(url.removesuffix(f"/{key}"), str(folder / "attributes.json"))
    if "painteraData" in notes:  # Neuroglancer would show its fragments, and not its segments.
        return None
    listed: Any = notes.get("scales", notes.get("downsamplingFactors"))
    if "dimensions" not in notes and np.ndim(listed) == 2:
        steps, rank = listed[volume.mip], len(listed[0])
    else:  # Without that list, it finds a group's scales only where it may list the server's folders.
        if "dimensions" not in notes:
            notes |= _json(url := f"{url}/s{volume.mip}", "attributes.json")
        if "dimensions" not in notes:
            return None
        own = notes.get("downsamplingFactors", 1)
        steps, rank = own if np.ndim(own) == 1 else 1, len(notes["dimensions"])
    return _Frame(url, notes.get("axes", "xyztc"[:rank]), steps)


def _json(url: str, name: str) -> Json:
    """Empty if there is no such file."""
    return Folder.of(Reference("", url)).json(name)


FRAMES = {Format.PRECOMPUTED: _precomputed, Format.ZARR: _zarr, Format.N5: _n5}
