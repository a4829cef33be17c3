"""The EM of a box, with the pieces that are to be tinted."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.geometry import Box
from connectomebench.sites.slices import OUTSIDE, Cutout
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import grown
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


def joined_cutout_of(layout: Layout, box: Box, ids: Sequence[int], grow_voxels: int) -> Cutout:
    """Of two fragments that are shown as one segment, and so with no gap between them."""
    cutout = cutout_of(layout, box, ())
    if (inside := Block.covering(box, layout.voxel_nm) & layout.region).voxels:
        cutout.pieces[cutout.pieces != OUTSIDE] = grown_marks(layout, inside, ids, grow_voxels).ravel()
    return cutout


def grown_marks(layout: Layout, block: Block, ids: Sequence[int], grow_voxels: int) -> NDArray[np.uint8]:
    """1 and 2 for the fragments, within the region. They grow as they do for contacts, which closes any gap."""
    wider = block.grown(grow_voxels) & layout.region
    numbers, present = layout.automatic.labels(wider)
    marks = np.zeros(len(present), np.uint8)
    for mark, own in enumerate(ids, 1):
        marks[present == np.uint64(own)] = mark
    return marks[grown(numbers, grow_voxels)[(block & layout.region).within(wider)]]
