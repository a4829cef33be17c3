"""How a binary task's errors trade off as the share of yes votes that counts as a yes is lowered."""

from dataclasses import dataclass

import numpy as np

from connectomebench.core.records import YES
from connectomebench.scoring.intervals import Floats
from connectomebench.scoring.scores import Score


@dataclass(frozen=True)
class Curve:
    """The shares of items with and without an error that are flagged, from none to all."""

    coverage: Floats
    false_alarms: Floats

    @classmethod
    def of(cls, score: Score) -> "Curve | None":
        from sklearn.metrics import roc_curve

        shares = [verdict.yes_share for verdict in score.verdicts.values()]
        wanted = [verdict.item.answer == YES for verdict in score.verdicts.values()]
        if len(set(wanted)) < 2:
            return None
        false_alarms, coverage, _ = roc_curve(wanted, shares, drop_intermediate=False)
        return cls(coverage, false_alarms)

    def precision(self, error_rate: float) -> Floats:
        """NaN where nothing is flagged."""
        found = error_rate * self.coverage
        with np.errstate(invalid="ignore"):
            return np.asarray(found / (found + (1 - error_rate) * self.false_alarms))
