"""TIFF stacks, and folders with a TIFF or PNG file for each slice."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from connectomebench.sources.volumes.formats.stored import Stored
from connectomebench.sources.volumes.references import Reference

SLICE_SUFFIXES = (".tif", ".tiff", ".png")


def open_stack(reference: Reference) -> list[Stored]:
    import tifffile

    def slabs() -> Iterator[NDArray[Any]]:
        with tifffile.TiffFile(reference.location) as file:
            for series in file.series:
                if series.dataoffset is None:
                    yield from (page.asarray() for page in series.pages)
                else:  # In one piece, of which ImageJ lists only the first page if it is over 4 GB.
                    file.filehandle.seek(series.dataoffset)
                    page = series.keyframe
                    for _ in range(series.size // page.size):
                        yield file.filehandle.read_array(file.byteorder + series.dtype.char, page.size)

    with tifffile.TiffFile(reference.location) as file:
        first, count = file.series[0], len(file.series)
        if count > 1:  # Written page by page.
            if any((series.shape, series.dtype) != (first.shape, first.dtype) for series in file.series):
                raise reference.error("holds pictures of different sizes or types; save one stack to a file")
            return [Stored((count, *first.shape), first.dtype, slabs=slabs, usual_axes="zyx")]
        stored = Stored(first.shape, first.dtype, slabs=slabs, usual_axes="zyx").named(first.axes)
        return [_calibrated(stored, file)]


def _calibrated(stored: Stored, file: Any) -> Stored:
    import tifffile

    if file.is_ome:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        sizes = [pixels.get(f"PhysicalSize{axis}", 0) for axis in "ZYX"]
        units = [pixels.get(f"PhysicalSize{axis}Unit", "um") for axis in "ZYX"]
    elif (notes := file.imagej_metadata or {}).get("spacing"):
        per_x, per_y = file.pages.first.resolution
        sizes = [notes["spacing"], 1 / per_y, 1 / per_x]
        units = [notes.get(name, notes.get("unit")) for name in ("zunit", "yunit", "unit")]
    else:
        return stored
    return stored.placed(sizes, units)


def open_slices(reference: Reference) -> list[Stored]:
    import imagecodecs

    found = (path for path in (Path(reference.location) / reference.key).iterdir() if not path.name.startswith("."))
    paths = sorted((path for path in found if path.suffix.lower() in SLICE_SUFFIXES), key=_numbers)
    if not paths:
        raise reference.error("holds neither TIFF or PNG slices, nor zarr, N5 or precomputed data")
    steps = [(_numbers(after) or [0])[-1] - (_numbers(path) or [0])[-1] for path, after in pairwise(paths)]
    for (path, after), step in zip(pairwise(paths), steps, strict=True):
        if step < 1 or step != min(steps):
            raise reference.error(
                f"goes from {path.name} to {after.name}; number the slices evenly, with a blank for each missing one"
            )

    def picture(path: Path) -> NDArray[Any]:
        return imagecodecs.imread(path, codec="png" if path.suffix.lower() == ".png" else "tiff")

    first = picture(paths[0])

    def slabs() -> Iterator[NDArray[Any]]:
        for path in paths:
            if ((plane := picture(path)).shape, plane.dtype) != (first.shape, first.dtype):
                raise reference.error(
                    f"has slices of different sizes or types, such as {paths[0].name} and {path.name}"
                )
            yield plane

    return [Stored((len(paths), *first.shape), first.dtype, slabs=slabs, usual_axes="zyx")]


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path.stem)]
