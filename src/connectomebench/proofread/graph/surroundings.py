"""How two pieces lie around their contact, from points in balls of several radii."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.geometry import Point
from connectomebench.proofread.graph.shapes import Shape, cosine, length, monomials, unit
from connectomebench.proofread.graph.sums import Floats, Whole
from connectomebench.volumes.volume import Numbers

RADII = (4, 10, 24)
"""In units of the training data's mean voxel side."""
STEPS = 4.2
"""Of the lattice of points, from a ball's middle to its rim. It gives about 300 points."""
SLABS = (-0.45, -0.15, 0.15, 0.45)
AT_ONCE = 1024


def surroundings(
    labels: Numbers, voxel_nm: Point, unit_nm: float, centres: Floats, normals: Floats, ends: Numbers
) -> tuple[Floats, Floats]:
    """Figures of both pieces, and of each. Centres are x, y and z in voxels; normals point to the second end."""
    both, each = [], []
    for start in range(0, max(1, len(ends)), AT_ONCE):
        rows = slice(start, start + AT_ONCE)
        balls = [
            _ball(labels, centres[rows], np.divide(radius * unit_nm, voxel_nm), unit(normals[rows]), ends[rows])
            for radius in RADII
        ]
        both.append(np.concatenate([ball[0] for ball in balls], axis=-1))
        each.append(np.concatenate([ball[1] for ball in balls], axis=-1))
    return np.concatenate(both), np.concatenate(each)


@cache
def _lattice() -> Floats:
    """Offset by half a step, so that no point lies in the contact itself."""
    steps = (np.arange(-int(STEPS) - 1, int(STEPS) + 1) + 0.5) / STEPS
    points = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    return np.asarray(points[length(points) <= 1])


def _ball(labels: Numbers, centres: Floats, reach: Floats, normals: Floats, ends: Numbers) -> tuple[Floats, Floats]:
    points = _lattice()
    places, is_inside = np.zeros((len(ends), len(points)), np.int32), np.ones((len(ends), len(points)), bool)
    for axis, side in zip((2, 1, 0), labels.shape, strict=True):
        steps, columns = np.unique(points[:, axis], return_inverse=True)
        along = np.floor(centres[:, axis, None] + steps * reach[axis]).astype(np.int32)
        is_inside &= ((along >= 0) & (along < side)).take(columns, axis=1)
        places = places * side + along.clip(0, side - 1).take(columns, axis=1)
    found = labels.take(places) * is_inside
    masks, heights = [found == end[:, None] for end in ends.T], normals @ points.T
    moments = [mask.astype(float) @ monomials(points) for mask in masks]
    shapes = Shape.of(np.vstack([*moments, moments[0] + moments[1]]))
    one, other, union = (shapes[rows] for rows in np.arange(3 * len(ends)).reshape(3, -1))
    below = [heights < height for height in SLABS]
    held, seen = (_by_slab(mask, below) for mask in (masks[0] | masks[1], is_inside))
    filled = held / (seen + 1)
    both = [
        filled[2],
        filled[2] / (filled[1] + filled[3] + 0.01),
        filled[2] / (np.minimum(filled[1], filled[3]) + 0.01),
        filled[2] / (np.maximum(filled[0], filled[4]) + 0.01),
        seen.sum(axis=0) / len(points),
        *union.spreads.T,
        length(union.centre),
        np.abs(cosine(union.longest, normals)),
        np.abs(cosine(union.shortest, normals)),
        np.abs(cosine(one.longest, other.longest)),
        np.abs(cosine(one.shortest, other.shortest)),
        cosine(one.centre, other.centre),
    ]
    each = [
        [
            moment[:, 0] / len(points),
            length(shape.centre),
            *shape.spreads.T,
            cosine(shape.centre, sign * normals),
            np.abs(cosine(shape.longest, normals)),
            np.abs(cosine(shape.longest, one.centre - other.centre)),
        ]
        for shape, moment, sign in zip((one, other), moments, (-1, 1), strict=True)
    ]
    return np.transpose(both), np.transpose(each, (2, 0, 1))


def _by_slab(mask: NDArray[np.bool_], below: list[NDArray[np.bool_]]) -> Whole:
    """For each slab and contact, the number of these points."""
    counts = [(mask & part).sum(axis=1, dtype=np.int16) for part in (*below, mask)]
    return np.diff(counts, axis=0, prepend=0)
