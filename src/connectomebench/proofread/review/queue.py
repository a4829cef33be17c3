"""One person's way through the queue of joins: first disagreements, then the check, then the rest."""

import fcntl
from collections import Counter
from collections.abc import Sequence
from typing import IO, Any

import pandas as pd

from connectomebench.proofread.decisions.votes import DISPUTED, Decision, Decisions, Verdict
from connectomebench.proofread.edits.pairs import Pair
from connectomebench.proofread.export.handover import Handover
from connectomebench.telemetry.log import now
from connectomebench.volumes.blocks import Block


class Review:
    def __init__(self, handover: Handover, reviewer: str, datasets: Sequence[str], region: Block) -> None:
        """It offers the joins of these boxes, and those of the check wherever they can be shown: in `region`."""
        self.handover, self.reviewer, self._datasets, self._region = handover, reviewer, datasets, region
        self.join: Any = None
        self._claim: IO[str] | None = None
        self._undone: Pair | None = None
        self.move_on()

    def decide(self, verdict: Verdict) -> None:
        outcome = self.handover.outcome
        one, other = self.join.pair
        decision = Decision(outcome.dataset, one, other, verdict, self.reviewer, now(), outcome.volume)
        Decisions(self.handover.workspace).add(decision)

    def undo(self) -> None:
        if own := [made for made in self.handover.result().decisions if made.reviewer == self.reviewer]:
            Decisions(self.handover.workspace).undo(own[-1])
            self._undone = own[-1].pair

    def move_on(self) -> None:
        """To the join that was just undone, or else the first that is open and that nobody else has."""
        self._take_first(self._undone)
        self._undone = None

    def refresh(self) -> None:
        """Takes in what others did. The join stays while it is open."""
        if not self.join or self.handover.result() is not self._result:
            self._take_first(self.join and self.join.pair)

    def close(self) -> None:
        if self._claim:
            self._claim.close()
        self.join = self._claim = None

    @property
    def pieces(self) -> tuple[set[str], set[str]]:
        """The segments on each side of the join, as they are joined so far."""
        one, other, neurons = str(self.join.segment_a), str(self.join.segment_b), self._result.neurons
        return neurons.piece(one, without=other), neurons.piece(other, without=one)

    @property
    def status(self) -> list[str]:
        counts = Counter(votes.verdict for votes in self._result.votes.values())
        tally = ", ".join(f"{counts[kind]} {kind}" for kind in (*Verdict, *[DISPUTED] * bool(counts[DISPUTED])))
        progress = f"{counts.total():,} reviewed ({tally}), and {len(self._open):,} left; you are {self.reviewer}."
        check = [f"So far, {self._result.check}."] if self._result.check.size else []
        return [self._heading, progress, *check]

    @property
    def _heading(self) -> str:
        if not (join := self.join):
            others = f" but {len(self._open)} that others have open" if len(self._open) else ""
            return f"Nothing is left to review{others}. The result is in {self.handover.folder}"
        names = f"{join.segment_a} and {join.segment_b}"
        if (votes := self._result.votes.get(join.pair)) and votes.disagree:
            return f"Disputed: {names} ({votes.reviewers}). They stay apart until most agree."
        if join.Index in self._result.sample.index:
            return f"Check: {names}, drawn at random. Its probability is hidden, so that it cannot sway you."
        return (
            f"Rank {join.rank}: {names}, probability {join.probability:.2f}, {'' if join.accepted else 'not '}applied."
        )

    def _take_first(self, preferred: Pair | None) -> None:
        # Under the lock, so that nobody decides and lets go of a join between our reading and our claim.
        with self.handover.workspace.handing_over():
            self._result = self.handover.latest()
            self._open = self._open_joins()
            self.close()
            first = self._open.iloc[(self._open.pair.map(lambda pair: pair != preferred)).argsort(kind="stable")]
            self.join = next((join for join in first.itertuples() if self._claims(join.pair)), None)

    def _open_joins(self) -> pd.DataFrame:
        result, neurons = self._result, self._result.neurons
        queue = result.queue[self._region.holds(result.queue[["x_a", "y_a", "z_a"]].to_numpy())]
        disputed = {pair for pair, votes in result.votes.items() if votes.verdict == DISPUTED}
        looks = Counter(made.pair for made in result.decisions if made.reviewer == self.reviewer)
        # Those who dispute a join are asked once more. Others are still asked what one was unsure of.
        closed = result.verdicts.keys() | {pair for pair, count in looks.items() if count > (pair in disputed)}
        queue = queue[~queue.pair.isin(closed)]
        is_urgent = queue.pair.isin(disputed) | queue.index.isin(result.sample.index)
        rest = queue[
            ~is_urgent & queue.box.isin([n for n, name in enumerate(result.outcome.boxes) if name in self._datasets])
        ]
        is_implied = [
            neurons.are_apart(pair) or (not accepted and neurons.are_one(pair))
            for pair, accepted in zip(rest.pair, rest.accepted, strict=True)
        ]
        urgent = queue.assign(later=~queue.pair.isin(disputed))[is_urgent].sort_values(["later", "draw"])
        return pd.concat([urgent.drop(columns="later"), rest[~pd.Series(is_implied, rest.index, bool)]])

    def _claims(self, pair: Pair) -> bool:
        """The system lifts a claim when its process ends, however it ends."""
        folder = self.handover.workspace.scratch("claims", self._result.outcome.boxes[0])
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / "-".join(pair)).open("a")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return False
        self._claim = file
        return True
