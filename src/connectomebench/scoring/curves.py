"""How a binary task's errors trade off as the share of yes votes that counts as a yes is lowered."""

from dataclasses import dataclass

import numpy as np

from connectomebench.core.records import YES
from connectomebench.scoring.intervals import Floats
from connectomebench.scoring.scores import Score


@dataclass(frozen=True)
class Curve:
    """How many items with and without an error are flagged, from none to all."""

    true: Floats
    false: Floats

    @classmethod
    def of(cls, score: Score) -> "Curve | None":
        shares = np.array([verdict.yes_share for verdict in score.verdicts.values()])
        wanted = np.array([verdict.item.answer == YES for verdict in score.verdicts.values()])
        if wanted.all() or not wanted.any():
            return None
        _, level = np.unique(-shares, return_inverse=True)
        return cls(*(np.cumsum([0, *np.bincount(level, side)]) for side in (wanted, ~wanted)))

    @property
    def coverage(self) -> Floats:
        return np.asarray(self.true / self.true[-1])

    @property
    def false_alarms(self) -> Floats:
        return np.asarray(self.false / self.false[-1])

    def precision(self, error_rate: float) -> Floats:
        """NaN where nothing is flagged."""
        found = error_rate * self.coverage
        with np.errstate(invalid="ignore"):
            return np.asarray(found / (found + (1 - error_rate) * self.false_alarms))
