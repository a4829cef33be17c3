"""One person's way through the queue of joins."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from connectomebench.proofread.decisions import Decision, Pair, Verdict
from connectomebench.proofread.handover import Handover
from connectomebench.telemetry.log import now


@dataclass
class Review:
    handover: Handover
    reviewer: str

    def __post_init__(self) -> None:
        self._queue = self.handover.job.queue(self.handover.ranked)
        self._undone: Pair | None = None
        self.move_on()

    def decide(self, verdict: Verdict) -> None:
        if self.join:
            (one, other), volume = self.join.pair, self.handover.outcome.volume
            self.handover.decisions.add(Decision(one, other, verdict, self.reviewer, now(), volume))
        self._undone = None

    def undo(self) -> None:
        self._undone = self.handover.decisions.undo(self.reviewer)

    def refresh(self) -> bool:
        return False

    @property
    def pieces(self) -> tuple[set[str], set[str]]:
        """The segments on each side of the join, as they are joined so far."""
        assert self.join
        one, other = str(self.join.segment_a), str(self.join.segment_b)
        return self._neurons.piece(one, without=other), self._neurons.piece(other, without=one)

    @property
    def status(self) -> list[str]:
        counts = Counter(decision.verdict for decision in self._standing.values())
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)
        progress = f"{counts.total():,} of {len(self._queue):,} reviewed ({tally}); you are {self.reviewer}."
        if not (join := self.join):
            return [f"Nothing is left to review. The result is in {self.handover.folder}", progress]
        return [
            f"Rank {join.rank}: {join.segment_a} and {join.segment_b}, probability {join.probability:.2f}",
            progress,
        ]

    def move_on(self) -> None:
        """To the first join that is open. Those that someone else was unsure of are."""
        self._neurons, self._standing = self.handover.neurons(), self.handover.decisions.standing()
        seen = {made.pair for made in self.handover.decisions.all() if made.reviewer == self.reviewer}
        seen |= self.handover.decisions.verdicts().keys()

        def is_open(join: Any) -> bool:
            is_settled = self._neurons.are_apart(join.pair) or (not join.accepted and self._neurons.are_one(join.pair))
            return join.pair not in seen and not is_settled

        again = (join for join in self._queue.itertuples() if join.pair == self._undone)
        self.join = next(again, None) or next(filter(is_open, self._queue.itertuples()), None)
