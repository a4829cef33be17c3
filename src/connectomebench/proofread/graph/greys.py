"""The EM or boundary map as the scorer reads it: in standard deviations from its mean, and NaN where it is blank."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter

from connectomebench.core.geometry import Point
from connectomebench.proofread.graph.patchwork import Patchwork
from connectomebench.volumes.blocks import Block

BLURS = (1, 2.5)
"""In mean voxel sides."""
SHARP = "sharp"
BLANK_SIDES = {"image": 9, "boundary": 41}
"""A square of a slice with one value is blank from this side on. A boundary map is flat inside a cell too."""
SAMPLE_REACH, SAMPLE_PLACES = 16, (0.17, 0.5, 0.83)

Values = NDArray[np.float32]


@dataclass(frozen=True)
class Grey:
    role: str
    volume: Patchwork
    mean: float
    spread: float

    @classmethod
    def sampled(cls, role: str, volume: Patchwork, regions: Sequence[Block]) -> "Grey":
        """From small cubes all over it, so that neither brightness nor type matters."""
        cubes = (cube for region in regions for cube in _cubes(region))
        values = np.concatenate([_without_blank(role, volume.read(cube)).ravel() for cube in cubes]).astype(float)
        values = values[~np.isnan(values)]
        return (
            cls(role, volume, float(values.mean()), float(values.std()) or 1)
            if len(values)
            else cls(role, volume, 0, 1)
        )

    def blurred(self, voxels: NDArray[Any], voxel_nm: Point, unit_nm: float) -> Iterator[tuple[str, Values]]:
        """Sharp, and then with each blur, under the names of their features."""
        values = (_without_blank(self.role, voxels) - self.mean) / self.spread
        yield f"grey {self.role} {SHARP}", values
        is_blank = np.isnan(values)
        for blur in BLURS:
            sigmas = np.divide(blur * unit_nm, voxel_nm[::-1])
            blurred = gaussian_filter(np.nan_to_num(values), sigmas, truncate=3)
            if is_blank.any():
                blurred /= np.where(
                    is_blank, np.nan, gaussian_filter((~is_blank).astype(np.float32), sigmas, truncate=3)
                )
            yield f"grey {self.role} {blur}", blurred


def _cubes(region: Block) -> Iterator[Block]:
    for at in product(SAMPLE_PLACES, repeat=3):
        middle = np.floor(np.add(region.low, np.multiply(region.shape, at)))
        yield Block.of(middle, middle).grown(SAMPLE_REACH) & region


def _without_blank(role: str, voxels: NDArray[Any]) -> Values:
    values, square = voxels.astype(np.float32), (1, BLANK_SIDES[role], BLANK_SIDES[role])
    values[~np.isfinite(values)] = np.nan
    known = np.nan_to_num(values)
    is_middle = minimum_filter(known, square) == maximum_filter(known, square)
    if is_middle.any():
        values[maximum_filter(is_middle, square)] = np.nan
    return values
