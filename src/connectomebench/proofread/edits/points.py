"""Voxels well inside each side of a cut, and near it. Other tools find their own cut between such points."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import distance_transform_edt

from connectomebench.core.parallel import Workers
from connectomebench.proofread.edits.agglomeration import Agglomeration
from connectomebench.proofread.edits.joining import ENDS
from connectomebench.volumes.blocks import Block, Voxel, as_voxel
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.volume import Ids

REACH, SPACING = 14, 4
"""In mean voxel sides: how far a point may lie from the contact along each axis, and how near to another."""
MOST_POINTS = 3
POINT = np.dtype([("edit", int), ("side", int), ("supervoxel", np.uint64), ("x", int), ("y", int), ("z", int)])


@dataclass(frozen=True)
class _CutSite:
    edit: int
    voxel: Voxel
    sides: tuple[Ids, Ids]


def points_of(cuts: pd.DataFrame, agglomeration: Agglomeration, layout: Layout, workers: Workers) -> pd.DataFrame:
    """With the columns of POINT, and the deepest of each side first. The layout is that of the supervoxels."""
    links, voxels = cuts[ENDS].astype(str).to_numpy(), cuts[["x_a", "y_a", "z_a"]].to_numpy()
    sites = list(map(_CutSite, cuts.index, map(as_voxel, voxels), map(agglomeration.sides, links)))
    found = np.concatenate([np.zeros(0, POINT), *workers.map(partial(_records, layout), sites)])
    return pd.DataFrame(found).sort_values("edit", kind="stable")


def _records(layout: Layout, site: _CutSite) -> np.ndarray:
    return np.array(list(_points(layout, site)), POINT)


def _points(layout: Layout, site: _CutSite) -> Iterator[tuple[int, ...]]:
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
