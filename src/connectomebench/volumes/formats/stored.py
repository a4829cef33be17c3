"""An array as its file holds it, and what the file says of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from connectomebench.core.errors import suggest
from connectomebench.volumes.references import Reference

NM_PER_UNIT = {
    **dict.fromkeys(("angstrom", "å"), 0.1),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1e3),
    **dict.fromkeys(("mm", "millimeter"), 1e6),
    **dict.fromkeys(("m", "meter", "metre"), 1e9),
    **dict.fromkeys(("pm", "picometer"), 1e-3),
    **dict.fromkeys(("cm", "centimeter"), 1e7),
}
ROUNDING = 0.004
"""In voxels: how far off an offset may be for having been written in decimals."""
COSEM_KEYS = ("scale", "units", "translate")
Index = tuple[slice, ...]


def _not_in_part(index: Index) -> NDArray[Any]:
    raise ValueError("it has not been unpacked")


def _no_assignment() -> NDArray[np.uint64]:
    return np.zeros((0, 2), np.uint64)


@dataclass(frozen=True)
class Stored:
    """Its tuples are in the order of the array's dimensions."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], NDArray[Any]] = _not_in_part
    slabs: Callable[[], Iterator[NDArray[Any]]] | None = None
    """All voxels in order, from a file that cannot be read in part."""
    is_fortran: bool = False
    """Whether the slabs run through the first dimension fastest."""
    chunk: tuple[int, ...] = ()
    axes: tuple[str, ...] = ()
    usual_axes: str = ""
    """Of its format, where the file itself does not say."""
    voxel_nm: tuple[float, ...] = ()
    offset: tuple[int, ...] = ()
    """Of its first voxel. This and `voxel_nm` are of the spatial dimensions alone."""
    has_unclear_offset: bool = False
    """Whether it states one with no voxel size, so that it could be in voxels or in nm."""
    linked: tuple[Path, ...] = ()
    """Other files that hold its voxels."""
    fill: float | None = None
    """What stands in for a chunk that is not there, in a format that may leave chunks out."""
    is_colour: bool = False
    """Whether its values are R x 65536 + G x 256 + B."""
    own_labels: tuple[str, ...] = ()
    """Where the segmentations lie that an OME image lists."""
    assignment: Callable[[], NDArray[np.uint64]] = _no_assignment
    """Rows of a fragment and its segment, if the voxels are read through such a table."""
    fragments: "Stored | None" = None
    """The same voxels, without that table."""

    @property
    def spatial(self) -> list[int]:
        """Its dimensions, less a single channel or time point."""
        if {"x", "y", "z"} <= set(self.axes):
            return [n for n, name in enumerate(self.axes) if name in ("x", "y", "z") or self.shape[n] > 1]
        return [n for n, length in enumerate(self.shape) if length > 1 or len(self.shape) == 3]

    def named(self, axes: Sequence[object]) -> "Stored":
        names = tuple(_text(name).lower() for name in axes)
        return replace(self, axes=names) if len(names) == len(self.shape) and {"x", "y", "z"} <= set(names) else self

    def placed(self, size: ArrayLike, units: Sequence[object], offset: ArrayLike | None = None) -> "Stored":
        """`offset` is in the units of `size`. One unit stands for all, and an unknown one leaves the size open."""
        sizes, nm_per_unit = self._of_space(size), self._of_space([_nm_per(unit) for unit in units])
        voxel_nm = (sizes * nm_per_unit).round(6)
        # Writers put in ones where they were told nothing.
        is_known = np.isfinite(voxel_nm).all() and (voxel_nm > 0).all() and not (sizes == 1).all()
        stored = replace(self, voxel_nm=tuple(voxel_nm.tolist()) if is_known else ())
        if offset is None:
            return stored
        # Where a file gives the voxels' centres, they lie up to half a voxel further on.
        first = np.ceil(self._of_space(offset) / sizes - 0.5 - ROUNDING)
        return replace(stored, offset=tuple(first.astype(int).tolist()))

    def with_attributes(self, attributes: Mapping[str, Any]) -> "Stored":
        """Those that CREMI, Fiji, Paintera, COSEM, daisy, tensorstore and xarray write beside an array."""
        axes = _first(attributes, ("axes", "axis_names", "_ARRAY_DIMENSIONS"), ())
        stored = self.named(_text(axes) if isinstance(axes, bytes) else axes)
        if isinstance(transform := attributes.get("transform"), Mapping):
            stored = stored if stored.axes or stored.usual_axes else stored.named(transform["axes"])
            return stored.placed(*(stored.ordered(transform[key], transform["axes"]) for key in COSEM_KEYS))
        size, units = _first(attributes, ("resolution", "voxel_size", "pixelResolution"), None), None
        if isinstance(size, Mapping):
            size, units = size["dimensions"], size.get("unit")
        if size is None and "dimension_units" in attributes:
            size, units = zip(*map(_length, attributes["dimension_units"]), strict=True)
        if size is None and "element_size_um" in attributes:
            stored = replace(stored, usual_axes="zyx")
            size, units = stored.ordered(attributes["element_size_um"][-3:], "zyx"), "um"
        if size is None and np.any(attributes.get("offset", 0)):
            return replace(stored, has_unclear_offset=True)
        size = np.asarray(1 if size is None else size, float)
        # They are in nm by custom, but a bare 0.004 is not.
        units = _first(attributes, ("units", "unit"), units or ("nm" if size.min() >= 1 else ""))
        size = size * attributes.get("downsamplingFactors", 1) if "pixelResolution" in attributes else size
        offset = size * attributes["voxel_offset"] if "voxel_offset" in attributes else attributes.get("offset")
        return stored.placed(size, np.atleast_1d(units).tolist(), offset)

    def ordered(self, values: Sequence[Any], axes: Sequence[str]) -> list[Any]:
        """Values that are given for these axes, in the order of the array's."""
        return [values[list(axes).index(axis)] for axis in self.axes or self.usual_axes if axis in ("x", "y", "z")]

    def _of_space(self, values: ArrayLike) -> NDArray[np.float64]:
        numbers = np.atleast_1d(np.asarray(values, float))
        return numbers[self.spatial] if len(numbers) == len(self.shape) else np.resize(numbers, len(self.spatial))


def choose_array(reference: Reference, names: Sequence[str]) -> str:
    if reference.key in names or (not reference.key and len(names) == 1):
        return reference.key or names[0]
    if not names:
        raise reference.error("holds no array")
    if reference.key:
        raise reference.error(f"names no array in that file; {suggest(reference.key, names)}")
    raise reference.error(f"holds {len(names)} arrays; add a colon and one of: {', '.join(names)}")


def _first(attributes: Mapping[str, Any], names: Sequence[str], default: Any) -> Any:
    return next((attributes[name] for name in names if name in attributes), default)


def _length(unit: Any) -> tuple[float, str]:
    """Of "4 nm", [4, "nm"] or nothing."""
    import tensorstore

    length = tensorstore.Unit(tuple(unit) if isinstance(unit, list) else unit or 1)
    return length.multiplier, length.base_unit


def _nm_per(unit: object) -> float:
    return NM_PER_UNIT.get(_text(unit).lower().removesuffix("s"), np.nan)


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
