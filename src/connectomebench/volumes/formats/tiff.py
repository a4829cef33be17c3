"""TIFF stacks, and folders with a TIFF or PNG file for each slice."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.volumes.formats.stored import Stored, choose_array
from connectomebench.volumes.references import Reference

SLICE_SUFFIXES = (".tif", ".tiff", ".png")
SIGN = 2**15


def open_stack(reference: Reference) -> list[Stored]:
    import tifffile

    def slabs() -> Iterator[NDArray[Any]]:
        with tifffile.TiffFile(reference.location) as file:
            for series in (file.series[number] for number in numbers):
                yield from (_values(reference, plane, colours, file) for plane in _planes(series, file))

    with tifffile.TiffFile(reference.location) as file:
        if _is_cut_short(file):
            raise reference.error("is cut short; copy it again")
        numbers = _chosen(reference, file)
        first = file.series[numbers[0]]
        page, parts = first.keyframe, [file.series[number] for number in numbers]
        if any((series.keyframe.shape, series.dtype) != (page.shape, page.dtype) for series in parts):
            raise reference.error("holds pictures of different sizes or types; save one stack to a file")
        count = sum(series.size for series in parts) // page.size
        colours = _colour_axis(page) if count > 1 else None  # Or tifffile took three slices for colours.
        plane = _values(reference, np.zeros(page.shape, page.dtype), colours, file)
        stored = Stored((count, *plane.shape), plane.dtype, slabs=slabs, usual_axes="zyx")
        if len(parts) == 1:
            kept = [n for n, axis in enumerate(first.axes) if colours is None or axis != "S"]
            stored = replace(stored, shape=tuple(first.shape[n] for n in kept)).named([first.axes[n] for n in kept])
        return [_calibrated(replace(stored, is_colour=colours is not None), file, numbers[0])]


def _chosen(reference: Reference, file: Any) -> list[int]:
    """The series that make the stack. One that was written a page, or a few, at a time has many."""
    names = [series.name for series in file.series]
    are_stacks = all(series.size > series.keyframe.size for series in file.series)
    if len(names) == 1 or not are_stacks or not (file.is_ome or len(set(names)) > 1):
        return list(range(len(names)))
    if len(set(names)) < len(names) or not all(names):
        names = list(map(str, range(len(names))))
    return [names.index(choose_array(reference, names))]


def _planes(series: Any, file: Any) -> Iterator[NDArray[Any]]:
    if series.dataoffset is None:
        yield from (page.asarray() for page in series.pages)
    else:  # In one piece, of which ImageJ lists only the first page if it is over 4 GB.
        file.filehandle.seek(series.dataoffset)
        page = series.keyframe
        for _ in range(series.size // page.size):
            yield file.filehandle.read_array(file.byteorder + series.dtype.char, page.size).reshape(page.shape)


def _colour_axis(page: Any) -> int | None:
    return int(page.axes.index("S")) if page.samplesperpixel in (3, 4) and page.dtype == np.uint8 else None


def _values(reference: Reference, plane: NDArray[Any], colours: int | None, tiff: Any = None) -> NDArray[Any]:
    """One number for each pixel. VAST writes its ids as colours, and ImageJ adds 32768 to signed numbers."""
    if colours is not None:
        red, green, blue, *alpha = np.moveaxis(plane, colours, 0).astype(np.uint32)
        plane = red << 16 | green << 8 | blue
        if alpha and (alpha[0][plane > 0] != 255).any():
            raise reference.error("has colours that are partly transparent; save it as RGB, or as plain numbers")
    notes = (tiff and tiff.imagej_metadata) or {}
    if plane.dtype == np.uint16 and (notes.get("c0"), notes.get("c1")) == (-SIGN, 1):
        return (plane.astype(np.int32) - SIGN).astype(np.int16)
    return plane


def _is_cut_short(file: Any) -> bool:
    """tifffile gives the pages that it could reach. The last of a whole file points to no other."""
    planes = sum(series.size // series.keyframe.size for series in file.series)
    file.filehandle.seek(file.pages.next_page_offset)
    return any(file.filehandle.read(file.tiff.offsetsize)) or planes < (file.imagej_metadata or {}).get("images", 0)


def _calibrated(stored: Stored, file: Any, number: int) -> Stored:
    import tifffile

    if len(stored.spatial) != 3:
        return stored
    if file.is_ome:
        images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (images[number] if isinstance(images, list) else images)["Pixels"]
        sizes = [pixels.get(f"PhysicalSize{axis}", 0) for axis in "ZYX"]
        units = [pixels.get(f"PhysicalSize{axis}Unit", "um") for axis in "ZYX"]
        return stored.placed(stored.ordered(sizes, "zyx"), stored.ordered(units, "zyx"))
    notes = file.imagej_metadata or {}
    if any(origin := [notes.get(f"{axis}origin", 0) for axis in "zyx"]):  # The voxel that lies at 0.
        stored = stored.placed(1, [""], np.negative(origin))
    if not notes.get("spacing"):
        return stored
    per_x, per_y = file.pages.first.resolution
    units = [notes.get(name, notes.get("unit")) for name in ("zunit", "yunit", "unit")]
    return stored.placed([notes["spacing"], 1 / per_y, 1 / per_x], units)


def open_slices(reference: Reference) -> list[Stored]:
    found = (path for path in (Path(reference.location) / reference.key).iterdir() if not path.name.startswith("."))
    paths = sorted((path for path in found if path.suffix.lower() in SLICE_SUFFIXES), key=_numbers)
    if not paths:
        raise reference.error("holds neither TIFF or PNG slices, nor zarr, N5 or precomputed data")
    _require_even_numbers(reference, paths)

    first, is_colour = _picture(reference, paths[0])

    def slabs() -> Iterator[NDArray[Any]]:
        for path in paths:
            if ((plane := _picture(reference, path)[0]).shape, plane.dtype) != (first.shape, first.dtype):
                raise reference.error(
                    f"has slices of different sizes or types, such as {paths[0].name} and {path.name}"
                )
            yield plane

    return [Stored((len(paths), *first.shape), first.dtype, slabs=slabs, usual_axes="zyx", is_colour=is_colour)]


def _picture(reference: Reference, path: Path) -> tuple[NDArray[Any], bool]:
    """Its values, and whether they are colours. An indexed picture gives its numbers."""
    import tifffile
    from PIL.PngImagePlugin import PngImageFile

    if path.suffix.lower() == ".png":
        with PngImageFile(path) as image:
            colours = 2 if image.mode in ("RGB", "RGBA") else None
            return _values(reference, np.asarray(image), colours), colours is not None
    with tifffile.TiffFile(path) as file:
        if len(file.series[0].pages) > 1:
            raise reference.error(f"holds {path.name}, which is a whole stack; name one such file")
        colours = _colour_axis(file.pages.first)
        return _values(reference, file.pages.first.asarray(), colours, file), colours is not None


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
