"""Voxels well inside each side of a cut, and near it. Other tools find their own cut between such points."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from connectomebench.volumes.blocks import Block, Voxel
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.volume import Ids

REACH, SPACING = 14, 4
"""In mean voxel sides: how far a point may lie from the contact along each axis, and how near to another."""
MOST_POINTS = 3
POINT = np.dtype([("edit", int), ("side", int), ("supervoxel", np.uint64), ("x", int), ("y", int), ("z", int)])


@dataclass(frozen=True)
class CutSite:
    edit: int
    voxel: Voxel
    sides: tuple[Ids, Ids]


def inner_points(layout: Layout, site: CutSite) -> np.ndarray:
    """The deepest of each side first. The layout's automatic volume holds the supervoxels."""
    return np.array(list(_points(layout, site)), POINT)


def _points(layout: Layout, site: CutSite) -> Iterator[tuple[int, ...]]:
    sides = np.divide(layout.voxel_nm, np.prod(layout.voxel_nm) ** (1 / 3))
    block = Block.of(site.voxel, np.add(site.voxel, 1)).grown(np.ceil(REACH / sides)) & layout.region
    numbers, ids = layout.automatic.labels(block)
    for side, supervoxels in enumerate(site.sides):
        is_own = np.isin(ids, supervoxels)[numbers]
        depths = distance_transform_edt(np.pad(is_own, 1), sides[::-1])[1:-1, 1:-1, 1:-1][is_own]
        places = np.argwhere(is_own)
        for _ in range(MOST_POINTS):
            if not len(places):
                break
            deepest = places[depths.argmax()]
            yield site.edit, side, ids[numbers[tuple(deepest)]], *(deepest[::-1] + block.low)
            is_far = np.linalg.norm((places - deepest) * sides[::-1], axis=1) >= SPACING
            places, depths = places[is_far], depths[is_far]
