"""The EM of a box, with the pieces that are to be tinted."""

from collections.abc import Sequence

import numpy as np

from connectomebench.core.geometry import Box
from connectomebench.sites.slices import OUTSIDE, Cutout
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.layout import Layout


def cutout_of(layout: Layout, box: Box, pieces: Sequence[Sequence[int]]) -> Cutout:
    """Each piece is the ids of its segments. Blue is first."""
    assert layout.image
    block = Block.covering(box, layout.voxel_nm)
    grey, marks = np.zeros(block.shape[::-1], np.float32), np.full(block.shape[::-1], OUTSIDE, np.uint8)
    if (inside := block & layout.region).voxels:
        grey[inside.within(block)] = layout.image.read(inside)
        labels, own = layout.automatic.read(inside), marks[inside.within(block)]
        own[:] = 0
        for number, ids in enumerate(pieces, 1):
            own[np.isin(labels, np.array(ids, np.uint64).astype(labels.dtype))] = number
    return Cutout(np.nan_to_num(grey, copy=False), marks, block.in_nm(layout.voxel_nm).low_nm, layout.voxel_nm)
