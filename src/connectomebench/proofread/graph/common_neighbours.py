"""The pieces that touch both ends of a contact."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from connectomebench.proofread.graph.sums import Floats, Whole

TABLE_BYTES = 2**22
"""A look-up in a sparse matrix is slow, so a few of its rows at a time are spread out in a table."""


def in_common(areas: csr_array, ends: Whole) -> tuple[Floats, Floats]:
    """For each contact: how many of the first piece's neighbours touch the second, and its area with them."""
    size, order = areas.shape[0], np.argsort(ends[:, 1])
    height = max(1, TABLE_BYTES // size)
    table, found = np.zeros(height * size, bool), np.zeros((2, len(ends)))
    bounds = ends[order, 1].searchsorted(np.arange(0, size + height, height))
    for block, (start, end) in enumerate(pairwise(bounds)):
        rows, seconds = order[start:end], areas[block * height : (block + 1) * height].tocoo()
        table[marked := seconds.row * size + seconds.col] = True
        around = areas[ends[rows, 0]]
        is_common = table[(ends[rows, 1] % height * size).repeat(np.diff(around.indptr)) + around.indices]
        for figures, weights in zip(found, (is_common, is_common * around.data), strict=True):
            figures[rows] = csr_array((weights, around.indices, around.indptr), around.shape) @ np.ones(size)
        table[marked] = False
    return found[0], found[1]
