"""TIFF stacks, and folders with a TIFF or PNG file for each slice."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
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
        if _is_cut_short(file):
            raise reference.error("is cut short; copy it again")
        first = file.series[0]
        if len(file.series) > 1:  # Written a page, or a few, at a time.
            plane = first.keyframe
            if any((series.keyframe.shape, series.dtype) != (plane.shape, plane.dtype) for series in file.series):
                raise reference.error("holds pictures of different sizes or types; save one stack to a file")
            count = sum(series.size for series in file.series) // plane.size
            return [Stored((count, *plane.shape), plane.dtype, slabs=slabs, usual_axes="zyx")]
        stored = Stored(first.shape, first.dtype, slabs=slabs, usual_axes="zyx").named(first.axes)
        return [_calibrated(stored, file)]


def _is_cut_short(file: Any) -> bool:
    """tifffile gives the pages that it could reach. The last of a whole file points to no other."""
    planes = sum(series.size // series.keyframe.size for series in file.series)
    file.filehandle.seek(file.pages.next_page_offset)
    return any(file.filehandle.read(file.tiff.offsetsize)) or planes < (file.imagej_metadata or {}).get("images", 0)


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
    from PIL.PngImagePlugin import PngImageFile

    found = (path for path in (Path(reference.location) / reference.key).iterdir() if not path.name.startswith("."))
    paths = sorted((path for path in found if path.suffix.lower() in SLICE_SUFFIXES), key=_numbers)
    if not paths:
        raise reference.error("holds neither TIFF or PNG slices, nor zarr, N5 or precomputed data")
    _require_even_numbers(reference, paths)

    def picture(path: Path) -> NDArray[Any]:
        if path.suffix.lower() != ".png":
            return imagecodecs.imread(path, codec="tiff")
        with PngImageFile(path) as image:  # This keeps the numbers of an indexed picture, and not their colours.
            return np.asarray(image)

    first = picture(paths[0])

    def slabs() -> Iterator[NDArray[Any]]:
        for path in paths:
            if ((plane := picture(path)).shape, plane.dtype) != (first.shape, first.dtype):
                raise reference.error(
                    f"has slices of different sizes or types, such as {paths[0].name} and {path.name}"
                )
            yield plane

    return [Stored((len(paths), *first.shape), first.dtype, slabs=slabs, usual_axes="zyx")]


def _require_even_numbers(reference: Reference, paths: list[Path]) -> None:
    """A stray or a missing picture would shift all slices after it."""
    patterns = {path: re.sub(r"\d+", "#", path.stem.lower()) for path in paths}
    ((usual, _),) = Counter(patterns.values()).most_common(1)
    if strays := [path for path in paths if patterns[path] != usual]:
        raise reference.error(f"holds {strays[0].name}, which is not named like the other slices; move it away")
    steps = [np.subtract(_numbers(after), _numbers(path)).tolist() for path, after in pairwise(paths)]
    for (path, after), step in zip(pairwise(paths), steps, strict=True):
        if not any(step) or step != min(steps, key=lambda step: np.abs(step).sum()):
            raise reference.error(
                f"goes from {path.name} to {after.name}; number the slices evenly, with a blank for each missing one"
            )


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path.stem)]
