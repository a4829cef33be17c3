"""Whether and where an image fits its labels: the contacts of a real segmentation lie on membranes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.core.geometry import Point, as_point
from connectomebench.proofread.graph.sums import Floats, Whole
from connectomebench.volumes.blocks import Block

STEPS = np.arange(-4, 5)
"""Across a contact, in mean voxel sides."""
MIDDLE = len(STEPS) // 2
SLAB_SIDES, LEAST_FACES = (16, 16, 1), 600
"""Slabs across x, y and z are judged apart, since a stack may slip part of the way, or lose a section."""
LEAST_DEPTH = 0.1
"""In standard deviations. Where less is usual, nothing is expected."""
FAINT, OFF_CENTRE = 0.25, 0.75
"""The least share, at the contact itself, of the usual depth, and of the greatest depth nearby."""


def membrane_sums(
    values: NDArray[np.float32], faces: Whole, places: Sequence[Whole], voxel_nm: Point, unit_nm: float
) -> tuple[Floats, Floats]:
    """One chunk's part of the two fields of Membranes. `places` count its x, y and z from the region's corner."""
    profiles, slabs = np.zeros((3, len(STEPS) + 1)), []
    for axis, stride in enumerate((1, values.shape[2], values[0].size)):
        first, side = faces.min(axis=1)[np.abs(faces[:, 0] - faces[:, 1]) == stride], values.shape[2 - axis]
        shifts, along = np.rint(STEPS * unit_nm / voxel_nm[axis]).astype(int), first // stride % side
        first = first[(along + shifts[0] >= 0) & (along + shifts[-1] + 1 < side)]
        across = (
            values.take(first[:, None] + stride * shifts) + values.take(first[:, None] + stride * (shifts + 1))
        ) / 2
        is_seen = ~np.isnan(across).any(axis=1)
        profiles[axis] = *across[is_seen].sum(axis=0, dtype=float), is_seen.sum()
        if axis < 2:  # Sections may be too thick to show a membrane that lies between them.
            for normal, index in enumerate(np.unravel_index(first[is_seen], values.shape)[::-1]):
                numbers, rows = np.unique(places[normal][index] // SLAB_SIDES[normal], return_inverse=True)
                sums = np.bincount(rows, _depths(across[is_seen])), np.bincount(rows)
                slabs.append(np.column_stack([np.full(len(numbers), normal), numbers, *sums]))
    return profiles, np.concatenate(slabs)


@dataclass(frozen=True)
class Membranes:
    profiles: Floats
    """For each axis: the sum of the values at each step across the faces, and last, the number of faces."""
    slabs: Floats
    """Rows of an axis, the number of a slab across it, and the summed depths and the number of some of its faces."""

    @property
    def depths(self) -> Point:
        """Along each axis, how much lighter a contact is than its two sides. Membranes in EM give less than 0."""
        return as_point(_depths(self._means))

    def misfit(self, trained: Point) -> str:
        if self._fits(np.array(trained)):
            return ""
        return (
            "is inverted" if self._fits(-np.array(trained)) else "is shifted against its labels, or shows no membranes"
        )

    def faint_slabs(self, region: Block) -> Iterator[Block]:
        """Those in which contacts lie on no membrane, though in the volume as a whole they do."""
        usual = np.mean(self.depths[:2])
        if abs(usual) < LEAST_DEPTH or not self._fits(np.array(self.depths)):
            return
        slabs = (
            pd.DataFrame(self.slabs, columns=["axis", "number", "depths", "faces"]).groupby(["axis", "number"]).sum()
        )
        for axis, number in slabs.index[(slabs.faces >= LEAST_FACES) & (slabs.depths / slabs.faces / usual < FAINT)]:
            low, high, along = list(region.low), list(region.high), int(axis)
            low[along] += int(number) * SLAB_SIDES[along]
            high[along] = low[along] + SLAB_SIDES[along]
            yield Block.of(low, high)

    @property
    def _means(self) -> Floats:
        return np.asarray(self.profiles[:, :-1] / self.profiles[:, -1:].clip(1))

    def _fits(self, usual: Floats) -> bool:
        means = self._means * np.sign(usual)[:, None]
        is_deep = means[:, MIDDLE] - means.min(axis=1) >= np.maximum(
            OFF_CENTRE * np.ptp(means, axis=1), FAINT * abs(usual)
        )
        return bool(is_deep[(abs(usual) >= LEAST_DEPTH) & (self.profiles[:, -1] > 0)].all())


def _depths(across: NDArray[np.floating]) -> Floats:
    return np.asarray(across[:, MIDDLE] - across[:, [0, -1]].mean(axis=1))
