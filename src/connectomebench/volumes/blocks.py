"""Boxes of whole voxels, in x, y, z order. Arrays of voxels are indexed z, y, x."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from connectomebench.core.geometry import Box, Point, as_point

Voxel = tuple[int, int, int]


def as_voxel(values: ArrayLike) -> Voxel:
    x, y, z = np.asarray(values).astype(np.int64).tolist()
    return (x, y, z)


@dataclass(frozen=True, slots=True)
class Block:
    """It includes `low`, and ends before `high`."""

    low: Voxel
    high: Voxel

    @classmethod
    def of(cls, low: ArrayLike, high: ArrayLike) -> Self:
        return cls(as_voxel(low), as_voxel(high))

    @classmethod
    def covering(cls, box: Box, voxel_nm: Point) -> Self:
        return cls.of(np.floor(np.divide(box.low_nm, voxel_nm)), np.ceil(np.divide(box.high_nm, voxel_nm)))

    @property
    def shape(self) -> Voxel:
        return as_voxel(np.subtract(self.high, self.low).clip(0))

    @property
    def voxels(self) -> int:
        return math.prod(self.shape)

    def in_nm(self, voxel_nm: Point) -> Box:
        return Box(as_point(np.multiply(self.low, voxel_nm)), as_point(np.multiply(self.high, voxel_nm)))

    def grown(self, margin: ArrayLike) -> "Block":
        return Block.of(np.subtract(self.low, margin), np.add(self.high, margin))

    def __and__(self, other: "Block") -> "Block":
        return Block.of(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def __or__(self, other: "Block") -> "Block":
        """The least block that holds both."""
        return Block.of(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def holds(self, voxels: ArrayLike) -> NDArray[np.bool_]:
        return np.asarray((np.greater_equal(voxels, self.low) & np.less(voxels, self.high)).all(axis=-1))

    def within(self, outer: "Block") -> tuple[slice, ...]:
        """Where it lies in an array of the outer block."""
        spans = zip(self.low, self.high, outer.low, strict=True)
        return tuple(slice(low - start, high - start) for low, high, start in spans)[::-1]

    def chunks(self, side: int, shift: int = 0) -> Iterator["Block"]:
        """Cubes that fill it. The first along each axis is longer by `shift`."""
        cuts = (
            [low, *range(low + shift + side, high, side), high] for low, high in zip(self.low, self.high, strict=True)
        )
        for z, y, x in product(*(list(pairwise(axis)) for axis in reversed(list(cuts)))):
            yield Block((x[0], y[0], z[0]), (x[1], y[1], z[1]))

    def __str__(self) -> str:
        return ", ".join(f"{axis} {low} to {high}" for axis, low, high in zip("xyz", self.low, self.high, strict=True))
