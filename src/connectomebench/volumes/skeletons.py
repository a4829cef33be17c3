"""Coarse skeletons of the proofread bodies, from one pass over the chunks.

Each body is taken as the small cubes that it enters. A wave runs through those from one of its ends, and each
connected part of the wave's front becomes a node, at its centre of mass.
"""

from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import first_least
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.runs import Runs
from connectomebench.volumes.volume import Volume

CUBE_SIDE, MOST_CUBES = 8, 10**6
"""In mean voxel sides. A large box gets larger cubes, so that memory is bounded."""
CUBES_PER_NODE = 2
CHUNK_SIDE = 192
XYZ = ["x", "y", "z"]

Whole = NDArray[np.int64]


def skeletons(layout: Layout, proofread: Volume) -> pd.DataFrame:
    """A row for each node: the ids of its `body` and of the `segment` with most of it, its `parent` and `length_nm`."""
    region, voxel_nm = layout.region, np.array(layout.voxel_nm)
    side_nm = voxel_nm.prod() ** (1 / 3) * max(CUBE_SIDE, (region.voxels / MOST_CUBES) ** (1 / 3))
    sides = np.rint(side_nm / voxel_nm).clip(1).astype(np.int64)
    grid = np.array(region.shape) // sides + 2  # With an empty layer, so that no step leads round an edge.
    parts = pd.concat(_parts(layout, proofread, block, sides, grid) for block in region.chunks(CHUNK_SIDE))
    keys, cubes = np.unique(pd.factorize(parts.body, sort=True)[0] * grid.prod() + parts.cube, return_inverse=True)
    nodes, parents = _fronts(_links(keys, grid, _centres(parts, cubes) * voxel_nm), CUBES_PER_NODE * side_nm)
    parts["node"] = nodes[cubes]
    centres_nm = _centres(parts, nodes[cubes]) * voxel_nm
    held = parts.groupby(["node", "body", "segment"], as_index=False).voxels.sum()
    main = held.iloc[first_least(-(held.voxels * (held.segment > 0)).to_numpy(), held.node.to_numpy())]
    lengths_nm = np.linalg.norm(centres_nm - centres_nm[parents], axis=1)
    return main[["body", "segment"]].assign(parent=parents, length_nm=lengths_nm)


def _parts(layout: Layout, proofread: Volume, block: Block, sides: Whole, grid: Whole) -> pd.DataFrame:
    """For each cube, body and segment: the number of voxels, and the sums of their x, y and z."""
    (segments, segment_ids), (bodies, body_ids) = layout.automatic.labels(block), proofread.labels(block)
    corner = np.subtract(block.low, layout.region.low)
    runs = Runs.of(segments, bodies, (corner[0] + np.arange(block.shape[0])) // sides[0])
    x, y, z = (along + low for along, low in zip(runs.first_voxels, corner, strict=True))
    table = {
        "cube": (z // sides[2] * grid[1] + y // sides[1]) * grid[0] + x // sides[0],
        "body": body_ids[bodies.take(runs.starts)],
        "segment": segment_ids[segments.take(runs.starts)],
        "voxels": runs.lengths,
        "x": (x + (runs.lengths - 1) / 2) * runs.lengths,
        "y": y * runs.lengths,
        "z": z * runs.lengths,
    }
    return pd.DataFrame(table)[table["body"] > 0].groupby(["cube", "body", "segment"], as_index=False).sum()


def _centres(parts: pd.DataFrame, groups: Whole) -> NDArray[np.float64]:
    sums = np.column_stack([np.bincount(groups, parts[axis]) for axis in XYZ])
    return np.asarray(sums / np.bincount(groups, parts.voxels)[:, None])


def _links(keys: Whole, grid: Whole, centres_nm: NDArray[np.float64]) -> csr_array:
    """The distances between a body's neighbouring cubes."""
    steps = np.array(list(product((-1, 0, 1), repeat=3))) @ (1, grid[0], grid[0] * grid[1])
    pairs = []
    for step in np.unique(steps[steps > 0]):
        rows = keys.searchsorted(keys + step)
        is_there = keys.take(rows, mode="clip") == keys + step
        pairs.append([np.flatnonzero(is_there), rows[is_there]])
    one, other = np.hstack(pairs)
    distances_nm = np.linalg.norm(centres_nm[one] - centres_nm[other], axis=1)
    return csr_array((distances_nm, (one, other)), shape=(len(keys), len(keys)))


def _fronts(links: csr_array, step_nm: float) -> tuple[Whole, Whole]:
    """The node of each cube, and the parent of each node. A root is its own."""
    pieces = connected_components(links, directed=False)[1]
    firsts = np.unique(pieces, return_index=True)[1]
    ends = first_least(-dijkstra(links, directed=False, indices=firsts, min_only=True), pieces)
    distances_nm, previous, _ = dijkstra(links, directed=False, indices=ends, min_only=True, return_predecessors=True)
    fronts, within = np.floor(distances_nm / step_nm + 1e-6), links.tocoo()
    within.data = fronts[within.row] == fronts[within.col]
    within.eliminate_zeros()
    nodes = connected_components(within, directed=False)[1].astype(np.int64)
    entries = first_least(distances_nm, nodes)
    return nodes, nodes[np.where(previous[entries] < 0, entries, previous[entries])]
