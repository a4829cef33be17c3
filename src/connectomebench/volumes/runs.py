"""Stretches of equal voxels along x. A segmentation has far fewer of them than voxels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Runs:
    starts: NDArray[np.int64]
    """In the flattened array."""
    lengths: NDArray[np.int64]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, *arrays: NDArray[Any]) -> Self:
        """A run ends where any of the arrays changes, and with its row."""
        shape = arrays[0].shape
        first, *others = (np.broadcast_to(array, shape).ravel() for array in arrays)
        is_first = np.empty(first.size, bool)
        np.not_equal(first[1:], first[:-1], out=is_first[1:])
        for array in others:
            is_first[1:] |= array[1:] != array[:-1]
        is_first.reshape(shape)[..., :1] = True
        starts = np.flatnonzero(is_first)
        return cls(starts, np.diff(starts, append=is_first.size), shape)

    @property
    def first_voxels(self) -> tuple[NDArray[np.int64], ...]:
        """Their x, y and z."""
        return unravelled(self.starts, self.shape)


def unravelled(places: NDArray[np.int64], shape: tuple[int, ...]) -> tuple[NDArray[np.int64], ...]:
    """The x, y and z of places in a flattened array, in a third of the time that np.unravel_index takes."""
    rows = places // shape[2]
    z = rows // shape[1]
    return places - rows * shape[2], rows - z * shape[1], z
