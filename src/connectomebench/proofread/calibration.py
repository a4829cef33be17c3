"""Turns the trees' log odds into probabilities that hold on tissue that they have not seen."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from connectomebench.proofread.graph import Floats

PRIOR_SPREADS = (0.3, 0.1, 0.03)
"""Of the three size terms. A small training box has too few mistakes to set them, and so leaves them near 0."""


@dataclass(frozen=True)
class Calibration:
    slope: float
    intercept: float
    size_terms: tuple[float, float, float] = (0, 0, 0)
    """A parabola in the logarithm of the smaller piece's volume, which is added to the log odds."""
    log_sizes: tuple[float, float, float] = (0, 0, 0)
    """The least, the mean and the greatest of those logarithms. Nothing is extrapolated."""

    @classmethod
    def fitted(cls, scores: Floats, is_join: NDArray[np.bool_]) -> "Calibration":
        from sklearn.linear_model import LogisticRegression

        line = LogisticRegression().fit(scores[:, None], is_join)
        return cls(float(line.coef_[0, 0]), float(line.intercept_[0]))

    def by_size(self, probabilities: Floats, smaller_nm3: Floats, is_join: NDArray[np.bool_]) -> "Calibration":
        """Corrected by how its probabilities fared in the rounds, where trees understate the joins of large pieces."""
        if not is_join.any():
            return self
        logs = np.log(smaller_nm3[is_join])
        low, high = np.quantile(logs, (0.01, 0.99)).tolist()
        sized = replace(self, log_sizes=(low, float(logs.mean()), high))
        powers, odds, signs = sized._powers(smaller_nm3), logit(probabilities.clip(1e-9, 1 - 1e-9)), 2.0 * is_join - 1

        def surprise(terms: Floats) -> float:
            return float(np.square(terms / PRIOR_SPREADS).sum() / 2 - log_expit(signs * (odds + powers @ terms)).sum())

        # Rounded, since the last digits differ between processors.
        constant, linear, square = minimize(surprise, np.zeros(3), jac="3-point").x.round(3).tolist()
        return replace(sized, size_terms=(constant, linear, square))

    def __call__(self, scores: Floats, smaller_nm3: Floats) -> Floats:
        return np.asarray(expit(self.slope * scores + self.intercept + self._powers(smaller_nm3) @ self.size_terms))

    def _powers(self, smaller_nm3: Floats) -> Floats:
        low, middle, high = self.log_sizes
        return np.asarray((np.log(smaller_nm3).clip(low, high) - middle)[:, None] ** np.arange(3))
