"""The spread and direction of a cloud of points, from its moments."""

from dataclasses import dataclass

import numpy as np

from connectomebench.proofread.graph.sums import Floats, Whole

FIRST, SECOND = np.triu_indices(3)
TINY = 1e-6
TIE_BREAKER = TINY * np.diag([1, 2, 4])
"""A round cloud has no axes of its own. Without this, each kind of processor would pick others."""


def monomials(points: Floats) -> Floats:
    """1, x, y, z and their six products. Summed over a cloud, they are its moments."""
    return np.column_stack([np.ones(len(points)), points, points[:, FIRST] * points[:, SECOND]])


@dataclass(frozen=True)
class Shape:
    centre: Floats
    spreads: Floats
    """Standard deviations along its axes, the least first."""
    axes: Floats

    @classmethod
    def of(cls, moments: Floats) -> "Shape":
        means = moments / np.maximum(moments[:, :1], TINY)
        centre, covariance = means[:, 1:4], np.zeros((len(means), 3, 3))
        covariance[:, SECOND, FIRST] = means[:, 4:] - centre[:, FIRST] * centre[:, SECOND]
        covariance += TIE_BREAKER * (1 + covariance.trace(axis1=1, axis2=2))[:, None, None]
        variances, axes = np.linalg.eigh(covariance)
        return cls(centre, np.sqrt(variances.clip(0)), axes)

    def __getitem__(self, rows: Whole) -> "Shape":
        return Shape(self.centre[rows], self.spreads[rows], self.axes[rows])

    @property
    def longest(self) -> Floats:
        return self.axes[:, :, 2]

    @property
    def shortest(self) -> Floats:
        return self.axes[:, :, 0]

    def spread_along(self, direction: Floats) -> Floats:
        return length(np.einsum("nij,ni->nj", self.axes, unit(direction)) * self.spreads)


def length(vectors: Floats) -> Floats:
    return np.asarray(np.linalg.norm(vectors, axis=-1))


def unit(vectors: Floats) -> Floats:
    return vectors / (length(vectors)[..., None] + TINY)


def cosine(one: Floats, other: Floats) -> Floats:
    return np.asarray((unit(one) * unit(other)).sum(axis=-1))
