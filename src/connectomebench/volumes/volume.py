"""One volume in the lab's coordinates, of which any block can be read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.core.files import replacing
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.formats import open_scales, reading
from connectomebench.volumes.formats.numpy_files import read_npy
from connectomebench.volumes.formats.stored import Stored
from connectomebench.volumes.references import Reference
from connectomebench.volumes.runs import Runs

MAX_COPY_BYTES = 200 * 10**9
MAX_SLAB_BYTES = 10**9
SMALL_SIDE, MOST_DECODED = 64, 2**23
"""An array is copied if reading a small cube of it would decode more voxels than this."""
NO_LABELS = (2**32 - 1, 2**64 - 3, 2**64 - 2, 2**64 - 1)
"""Beside 0 and negative numbers: -1 without its sign, and CREMI's three marks."""

Numbers = NDArray[np.int32]
Ids = NDArray[np.uint64]


@dataclass(frozen=True)
class Volume:
    """It holds nothing open, so it is cheap to send to a worker."""

    reference: Reference
    content: str
    """Changes with its voxels and with how they are read, but not with where it lies."""
    mip: int
    dimensions: tuple[int, ...]
    """Which of the array's are z, y and x."""
    block: Block
    unlabelled: tuple[int, ...] = ()
    copy: Path | None = None
    is_grey: bool = False
    is_fragments: bool = False
    """Whether Paintera's table of merges is left unapplied."""
    layer: int = 0
    """Which it is, if its array is a stack of volumes."""

    @property
    def stored(self) -> Stored:
        return _opened(self)

    def read(self, block: Block) -> NDArray[Any]:
        stored, wanted = _opened(self), dict(zip(self.dimensions, block.within(self.block), strict=True))
        others = (slice(self.layer, self.layer + 1) if length > 1 else slice(0, 1) for length in stored.shape)
        index = tuple(wanted.get(dimension, other) for dimension, other in enumerate(others))
        with reading(self.reference):
            voxels = read_npy(self.copy, index) if self.copy else stored.read(index)
        voxels = np.moveaxis(voxels, self.dimensions, (0, 1, 2)).reshape(block.shape[::-1])
        if stored.is_colour and self.is_grey:
            return np.asarray(sum(voxels >> bits & 255 for bits in (16, 8, 0)) // 3, np.uint8, order="C")
        return np.ascontiguousarray(voxels, voxels.dtype.newbyteorder("="))

    def labels(self, block: Block) -> tuple[Numbers, Ids]:
        return self.numbered(self.read(block))

    def numbered(self, voxels: NDArray[Any]) -> tuple[Numbers, Ids]:
        """Labels as 0 for none and then 1, 2, ... in the order of their ids, and the id of each number."""
        runs = Runs.of(voxels)
        codes, values = pd.factorize(voxels.take(runs.starts), use_na_sentinel=False, size_hint=1024)
        if voxels.dtype.kind == "f":
            self._require_whole(values := np.where(np.isnan(values), 0, values))
        ids = np.where(values > 0, values, 0).astype(np.uint64)
        ids[np.isin(ids, np.array([n for n in (*NO_LABELS, *self.unlabelled) if 0 < n < 2**64], np.uint64))] = 0
        known, numbers = np.unique(np.append(ids, np.uint64(0)), return_inverse=True)
        return numbers.astype(np.int32)[codes].repeat(runs.lengths).reshape(voxels.shape), known

    def require_chunks(self, region: Block) -> None:
        """Chunks that were never copied, or that lie under other names, would be read as blank."""
        if (fill := _opened(self).fill) is None:
            return
        middle = Block.of(centre := np.add(region.low, region.high) // 2, centre + 1).grown(SMALL_SIDE // 2) & region
        for voxels in map(self.read, chain([middle], region.chunks(4 * SMALL_SIDE))):
            if not (np.isnan(voxels) if np.isnan(fill) else voxels == fill).all():
                return
        raise self.reference.error(
            f"has no chunk in {region}, or none with a value but {fill}; check that all its files are there, "
            "and mip and box"
        )

    def readable(self, copy: Path) -> "Volume":
        """Itself, or with a copy if its file cannot be read in part, or only slowly."""
        stored = _opened(self)
        size = math.prod(stored.shape) * stored.dtype.itemsize
        if not stored.slabs and not (_is_slow_in_part(stored) and size <= MAX_COPY_BYTES):
            return self
        if size > MAX_COPY_BYTES:
            raise self.reference.error(
                f"unpacks to {size / 1e9:.0f} GB, and a {self.reference.format} may have {MAX_COPY_BYTES // 10**9} GB; "
                "save it as zarr"
            )
        if not copy.exists() or copy.stat().st_size < size:
            self._unpack(stored, copy)
        return replace(self, copy=copy)

    def _unpack(self, stored: Stored, copy: Path) -> None:
        header = {"descr": stored.dtype.str, "fortran_order": stored.is_fortran, "shape": stored.shape}
        with replacing(copy) as draft, draft.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for slab in self._slabs(stored):
                file.write(np.ascontiguousarray(slab, stored.dtype).data)

    def _slabs(self, stored: Stored) -> Iterator[NDArray[Any]]:
        with reading(self.reference):
            if stored.slabs:
                yield from stored.slabs()
            else:
                length, step = stored.shape[0], stored.chunk[0]
                yield from (stored.read((slice(n, min(n + step, length)),)) for n in range(0, length, step))

    def _require_whole(self, values: NDArray[np.floating]) -> None:
        if len(broken := values[values != np.floor(values)]):
            raise self.reference.error(f"holds {broken[0]:g}, which is no label; give whole numbers")
        if values.max() > 2 ** (np.finfo(values.dtype).nmant + 1):
            raise self.reference.error(
                f"holds the label {values.max():.0f} as {values.dtype}, which has lost digits; save labels as integers"
            )


def _is_slow_in_part(stored: Stored) -> bool:
    if not stored.chunk:
        return False
    decoded = math.prod(min(stored.shape[n], max(stored.chunk[n], SMALL_SIDE)) for n in stored.spatial)
    slab_bytes = stored.chunk[0] * math.prod(stored.shape[1:]) * stored.dtype.itemsize
    return decoded > MOST_DECODED and slab_bytes <= MAX_SLAB_BYTES


@lru_cache(maxsize=8)
def _opened(volume: Volume) -> Stored:
    stored = open_scales(volume.reference)[volume.mip]
    return stored.fragments if volume.is_fragments and stored.fragments else stored
