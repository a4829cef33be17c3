"""A volume's joins and neurons, once the decisions so far are laid over its ranking."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from connectomebench.proofread.decisions.ranked import Ranked
from connectomebench.proofread.decisions.votes import Decision, Verdict, Votes, settled, votes_by_pair
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import Pair
from connectomebench.proofread.learn import check
from connectomebench.scoring.proofreading import NEVER, Applied, Check, Outcome, Proofreading


@dataclass(frozen=True)
class Result:
    done: Proofreading
    outcome: Outcome
    ranked: Ranked
    stored: list[Decision]
    """On any volume."""
    _checks: dict[object, Check] = field(default_factory=dict)
    """By their answers. Later results of this ranking share it, since most decisions leave the check as it is."""

    @cached_property
    def decisions(self) -> list[Decision]:
        return self.ranked.identity.own(self.stored)

    @cached_property
    def votes(self) -> dict[Pair, Votes]:
        return votes_by_pair(self.decisions)

    @cached_property
    def verdicts(self) -> dict[Pair, bool]:
        return settled(self.votes)

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The joins of the check."""
        return check.sample(self._eligible, self._eligible.pair.isin(self.votes.keys() - self.verdicts.keys()))

    @cached_property
    def check(self) -> Check:
        answers = {row: self.verdicts[pair] for row, pair in self.sample.pair.items() if pair in self.verdicts}
        if (key := (len(self.sample), *answers.items())) not in self._checks:
            self._checks[key] = check.checked(self._eligible, len(self.sample), answers, self.done.wanted)
        return self._checks[key]

    @property
    def threshold(self) -> float:
        if self.check.precision:
            return self.check.threshold
        return NEVER if self.outcome.held else self.done.threshold

    @cached_property
    def joins(self) -> pd.DataFrame:
        """By `rank`: those that the scorer applies, and then the rest."""
        joins = self.ranked.joins.assign(accepted=self.ranked.joins.level >= self.threshold)
        return joins.sort_values("accepted", ascending=False, kind="stable").assign(rank=np.arange(len(joins)) + 1)

    @cached_property
    def neurons(self) -> Neurons:
        """A pair that is disputed stays apart."""
        said = {pair: votes.verdict == Verdict.YES for pair, votes in self.votes.items() if votes.standing}
        return Neurons(self.joins.pair[self.joins.accepted], said, self.ranked.tracing)

    @cached_property
    def queue(self) -> pd.DataFrame:
        """In the order of review. A look is worth most where the mapping is likely wrong about a large piece."""
        joins = self.joins
        if self.done.wanted.review == "rank":
            return joins
        priority = (joins.accepted - joins.probability).abs() * np.sqrt(joins.smaller_nm3)
        return joins.loc[priority.sort_values(ascending=False, kind="stable").index]

    def applied(self, dataset: str) -> Applied:
        is_own = self.joins.box == self.outcome.boxes.index(dataset)
        return Applied(self.threshold, int((self.joins.accepted & is_own).sum()), self.check)

    @cached_property
    def _eligible(self) -> pd.DataFrame:
        return self.ranked.joins[self.ranked.joins.draw != check.NOT_DRAWN]
