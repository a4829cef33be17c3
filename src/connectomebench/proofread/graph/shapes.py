"""The spread and direction of a cloud of points, from its moments."""

from dataclasses import dataclass

import numpy as np

from connectomebench.proofread.graph.sums import Floats, Whole

FIRST, SECOND = np.triu_indices(3)
TINY = 1e-6
TIE_BREAKER = TINY * np.array([1, 2, 4])
"""A round cloud has no axes of its own. Without this, each kind of processor would pick others."""
SWEEPS, AT_ONCE = 4, 8192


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
    def of(cls, moments: Floats, with_axes: bool = True) -> "Shape":
        means = np.ascontiguousarray(moments.T) / np.maximum(moments[:, 0], TINY)
        centre, covariance = means[1:4], np.empty((3, 3, len(moments)))
        covariance[FIRST, SECOND] = covariance[SECOND, FIRST] = means[4:] - centre[FIRST] * centre[SECOND]
        covariance[range(3), range(3)] += TIE_BREAKER[:, None] * (1 + covariance.trace())
        variances, axes = np.empty((len(moments), 3)), np.empty((len(moments), 3 * with_axes, 3))
        for start in range(0, len(moments), AT_ONCE):
            rows = slice(start, start + AT_ONCE)
            variances[rows], axes[rows] = _eigen(covariance[..., rows], with_axes)
        return cls(centre.T, np.sqrt(variances.clip(0)), axes)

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


def _eigen(matrix: Floats, with_vectors: bool) -> tuple[Floats, Floats]:
    """As np.linalg.eigh, which is slow on many small matrices. These lie along the last axis, and are overwritten.

    Jacobi's method: each rotation clears the entry that couples two axes (Golub and Van Loan, section 8.5).
    """
    vectors = np.eye(3, 3 * with_vectors)[..., None].repeat(matrix.shape[2], axis=2)
    for p, q, r in ((0, 1, 2), (0, 2, 1), (1, 2, 0)) * SWEEPS:
        coupling, half = matrix[p, q], (matrix[q, q] - matrix[p, p]) / 2
        tan = coupling / (half + np.copysign(np.sqrt(half * half + coupling * coupling) + 1e-150, half))
        cos = 1 / np.sqrt(1 + tan * tan)
        sin = tan * cos
        matrix[p, p] -= tan * coupling
        matrix[q, q] += tan * coupling
        matrix[p, q] = matrix[q, p] = 0
        matrix[p, r], matrix[q, r] = cos * matrix[r, p] - sin * matrix[r, q], sin * matrix[r, p] + cos * matrix[r, q]
        matrix[r, p], matrix[r, q] = matrix[p, r], matrix[q, r]
        vectors[p], vectors[q] = cos * vectors[p] - sin * vectors[q], sin * vectors[p] + cos * vectors[q]
    values = matrix.diagonal()
    order, rows = values.argsort(axis=1), np.arange(len(values))[:, None]
    return values[rows, order], vectors[order, :, rows].swapaxes(1, 2)


def length(vectors: Floats) -> Floats:
    return np.sqrt(_dot(vectors, vectors))


def unit(vectors: Floats) -> Floats:
    return vectors / (length(vectors)[..., None] + TINY)


def cosine(one: Floats, other: Floats) -> Floats:
    return _dot(one, other) / ((length(one) + TINY) * (length(other) + TINY))


def _dot(one: Floats, other: Floats) -> Floats:
    return np.asarray(one[..., 0] * other[..., 0] + one[..., 1] * other[..., 1] + one[..., 2] * other[..., 2])
