"""Turns the trees' log odds into probabilities that hold on tissue that they have not seen."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from connectomebench.proofread.graph.sums import Floats

LEAST_MISTAKES = 30
"""A training box with fewer wrong joins than this cannot show how they depend on size."""


@dataclass(frozen=True)
class Calibration:
    slope: float
    intercept: float
    size_terms: tuple[float, float] = (0.0, 0.0)
    """A parabola in the logarithm of the smaller piece's volume, which is added to the log odds."""
    log_sizes: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The least, the mean and the greatest of those logarithms. Nothing is extrapolated."""

    @classmethod
    def fitted(cls, scores: Floats, is_join: NDArray[np.bool_]) -> "Calibration":
        slope, intercept = _line(scores[:, None], is_join)
        return cls(slope, intercept)

    @classmethod
    def between_and_inside(
        cls, scores: Floats, is_inside: NDArray[np.bool_], is_join: NDArray[np.bool_]
    ) -> tuple["Calibration", "Calibration"]:
        """For contacts between two segments, and inside one. They differ by what the agglomeration's word is worth."""
        slope, inside, intercept = _line(np.column_stack([scores, is_inside]), is_join)
        return cls(slope, intercept), cls(slope, round(intercept + inside, 4))

    def by_size(self, probabilities: Floats, smaller_nm3: Floats, is_join: NDArray[np.bool_]) -> "Calibration":
        """Fitted again to how its probabilities fared in the rounds, where trees understate joins of large pieces."""
        is_likely = probabilities >= 0.5
        if (is_likely & ~is_join).sum() < LEAST_MISTAKES or (is_likely & is_join).sum() < LEAST_MISTAKES:
            return self
        logs = np.log(smaller_nm3[is_likely])
        low, high = np.quantile(logs, (0.01, 0.99)).tolist()
        sized = replace(self, log_sizes=(low, float(logs.mean()), high))
        scores = (logit(probabilities.clip(1e-9, 1 - 1e-9)) - self.intercept) / self.slope
        slope, linear, square, intercept = _line(np.column_stack([scores, sized._powers(smaller_nm3)]), is_join)
        return replace(sized, slope=slope, intercept=intercept, size_terms=(linear, square))

    def __call__(self, scores: Floats, smaller_nm3: Floats) -> Floats:
        return np.asarray(expit(self.slope * scores + self.intercept + self._powers(smaller_nm3) @ self.size_terms))

    def _powers(self, smaller_nm3: Floats) -> Floats:
        low, middle, high = self.log_sizes
        return np.asarray((np.log(smaller_nm3).clip(low, high) - middle)[:, None] ** np.array([1, 2]))


def _line(terms: Floats, is_join: NDArray[np.bool_]) -> list[float]:
    """The slope in each term, and the intercept. They are rounded, since the last digits differ between processors."""
    from sklearn.linear_model import LogisticRegression

    line = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(terms, is_join)
    return [round(float(value), 4) for value in (*line.coef_[0], *line.intercept_)]
