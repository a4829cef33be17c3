"""Puts any part of an array together from its chunks, where a library decodes only one chunk at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.volumes.formats.stored import Index, Stored

CACHE_BYTES, THREADS = 6 * 10**7, 8
Cell = tuple[int, ...]
"""A chunk's number along each dimension."""


def from_chunks(
    shape: Sequence[int], chunk: Sequence[int], dtype: np.dtype[Any], fetch: Callable[[Cell], NDArray[Any] | None]
) -> Stored:
    """`fetch` gives None for a chunk that was left out as empty."""
    fetch = lru_cache(CACHE_BYTES // (prod(chunk) * dtype.itemsize))(fetch)

    def read(index: Index) -> NDArray[Any]:
        low, high = np.transpose([(span.start, span.stop) for span in index] + [(0, n) for n in shape[len(index) :]])
        cells = list(product(*map(range, low // chunk, (high - 1) // chunk + 1)))
        voxels = np.zeros(high - low, dtype)

        def fill(cell: Cell) -> None:
            if (found := fetch(cell)) is not None:
                corner = np.multiply(cell, chunk)
                first, last = np.maximum(low, corner), np.minimum(high, corner + chunk)
                voxels[*map(slice, first - low, last - low)] = found[*map(slice, first - corner, last - corner)]

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(fill, cells))
        return voxels

    return Stored(tuple(shape), dtype, read, chunk=tuple(chunk), fill=0)
