"""Whether an image fits its labels: the contacts of a real segmentation lie on membranes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.geometry import Point, as_point
from connectomebench.proofread.graph.sums import Floats, Whole

STEPS = np.arange(-4, 5)
"""Across a contact, in mean voxel sides."""
MIDDLE = len(STEPS) // 2
SLABS, LEAST_FACES = 4, 5000
"""Slabs of slices are judged apart, since a stack may slip part of the way."""
LEAST_DEPTH = 0.1
"""In standard deviations. Along an axis where training showed less, nothing is expected."""
FAINT, OFF_CENTRE = 0.25, 0.75
"""The least share, at the contact itself, of the training's depth, and of the greatest depth nearby."""


def profile_sums(values: NDArray[np.float32], faces: Whole, voxel_nm: Point, unit_nm: float) -> Floats:
    """For each slice and axis: the sum of the values at each step across the faces, and last, the number of faces."""
    sums = np.zeros((len(values), 3, len(STEPS) + 1))
    for axis, stride in enumerate((1, values.shape[2], values[0].size)):
        first, side = faces.min(axis=1)[np.abs(faces[:, 0] - faces[:, 1]) == stride], values.shape[2 - axis]
        shifts, along = np.rint(STEPS * unit_nm / voxel_nm[axis]).astype(int), first // stride % side
        first = first[(along + shifts[0] >= 0) & (along + shifts[-1] + 1 < side)]
        places = first[:, None] + stride * shifts
        rows = np.column_stack([(values.take(places) + values.take(places + stride)) / 2, np.ones(len(first))])
        is_seen = ~np.isnan(rows).any(axis=1)
        for step, column in enumerate(rows[is_seen].T):
            sums[:, axis, step] = np.bincount(first[is_seen] // values[0].size, column, len(values))
    return sums


@dataclass(frozen=True)
class Membranes:
    sums: Floats
    """As `profile_sums` gives them, for each slab."""

    @classmethod
    def of(cls, slices: Sequence[Whole], sums: Sequence[Floats]) -> "Membranes":
        heights, slabs = np.concatenate(slices), np.zeros((SLABS, *sums[0].shape[1:]))
        np.add.at(slabs, (heights - heights.min()) * SLABS // (np.ptp(heights) + 1), np.concatenate(sums))
        return cls(slabs)

    @property
    def depths(self) -> Point:
        """Along each axis, how much lighter a contact is than its two sides. Membranes in EM give less than 0."""
        profiles = _profiles(self.sums.sum(axis=0))
        return as_point(profiles[:, MIDDLE] - profiles[:, [0, -1]].mean(axis=1))

    def misfit(self, trained: Point) -> str:
        if self._fits(np.array(trained)):
            return ""
        return (
            "is inverted" if self._fits(-np.array(trained)) else "is shifted against its labels, or shows no membranes"
        )

    def _fits(self, trained: Floats) -> bool:
        sums = np.concatenate([self.sums, self.sums.sum(axis=0, keepdims=True)])
        profiles = _profiles(sums) * np.sign(trained)[:, None]
        depths, greatest = profiles[..., MIDDLE] - profiles.min(axis=-1), np.ptp(profiles, axis=-1)
        is_judged = (np.abs(trained) >= LEAST_DEPTH) & (
            sums[..., -1] >= np.minimum(LEAST_FACES, sums[-1, :, -1].clip(1))
        )
        return bool((depths >= np.maximum(OFF_CENTRE * greatest, FAINT * np.abs(trained)))[is_judged].all())


def _profiles(sums: Floats) -> Floats:
    return np.asarray(sums[..., :-1] / sums[..., -1:].clip(1))
