"""One person's way through the queue of edits: a piece that they flag, disagreements, the check, the rest."""

from collections import Counter
from collections.abc import Sequence
from typing import IO, Any

import pandas as pd

from connectomebench.core.workspace.claims import claim
from connectomebench.proofread.decisions.effort import forecast
from connectomebench.proofread.decisions.result import UNRANKED
from connectomebench.proofread.decisions.votes import DISPUTED, MERGED, Decision, Decisions, Verdict
from connectomebench.proofread.edits.pairs import Pair, pair_of
from connectomebench.proofread.export.handover import Handover
from connectomebench.proofread.review.flags import MOST_OFFERED, likeliest_cuts, open_flag
from connectomebench.proofread.review.neuron import FollowedNeuron, anchor_of
from connectomebench.telemetry.log import now
from connectomebench.volumes.blocks import Block


class Review:
    def __init__(
        self, handover: Handover, reviewer: str, datasets: Sequence[str], region: Block, segment: str = ""
    ) -> None:
        """It offers the edits of these boxes, and those of the check wherever they can be shown: in `region`.

        With a `segment`, it offers only the likely edits of that one's neuron.
        """
        self._anchor = anchor_of(handover.result(), segment) if segment else ""
        self.neuron: FollowedNeuron | None = None
        self.handover, self.reviewer, self._datasets, self._region = handover, reviewer, datasets, region
        self.edit: Any = None
        self._claim: IO[str] | None = None
        self._undone: Pair | None = None
        self.move_on()

    def decide(self, verdict: Verdict) -> None:
        self._add(self.edit.pair, verdict)

    def flag(self, end: str) -> None:
        """Says that the piece at this end of the edit holds several neurons. Its likeliest cuts come next."""
        one, other = self.edit.pair
        self._add((one, other) if end == one else (other, one), MERGED)

    def undo(self) -> None:
        if own := [made for made in self.handover.result().decisions if made.reviewer == self.reviewer]:
            Decisions(self.handover.workspace).undo(own[-1])
            self._undone = pair_of(*own[-1].pair)

    def move_on(self) -> None:
        """To the edit that was just undone, or else the first that is open and that nobody else has."""
        self._take_first(self._undone)
        self._undone = None

    def refresh(self) -> None:
        """Takes in what others did. The edit stays while it is open."""
        if not self.edit or self.handover.result() is not self._result:
            self._take_first(self.edit and self.edit.pair)

    def close(self) -> None:
        if self._claim:
            self._claim.close()
        self.edit = self._claim = None

    @property
    def pieces(self) -> tuple[set[str], set[str]]:
        """The segments on each side of the edit, as they are joined so far."""
        one, other, neurons = str(self.edit.segment_a), str(self.edit.segment_b), self._result.neurons
        return neurons.piece(one, without=other), neurons.piece(other, without=one)

    @property
    def status(self) -> list[str]:
        counts = Counter(votes.verdict for votes in self._result.votes.values())
        tally = ", ".join(f"{counts[kind]} {kind}" for kind in (*Verdict, *[DISPUTED] * bool(counts[DISPUTED])))
        progress = f"{counts.total():,} reviewed ({tally}), and {len(self._open):,} left; you are {self.reviewer}."
        if self.neuron:
            return [self._heading, progress, self.outlook, *self._flag_note]
        checks = [f"So far, {check}." for check in (self._result.cut_check, self._result.check) if check.size]
        return [self._heading, progress, *checks, self.outlook, *self._flag_note]

    @property
    def outlook(self) -> str:
        """How far the neuron has come, or what more decisions should gain."""
        return self.neuron.state(len(self._open)) if self.neuron else str(self._forecast)

    @property
    def _flag_note(self) -> list[str]:
        if not self._has_just_flagged or len(self._offered):
            return []
        smallest = "supervoxel" if self._result.ranked.agglomeration else "segment"
        return [f"Your flag is saved, but the piece has no cut left to offer: one {smallest} cannot be cut."]

    @property
    def _heading(self) -> str:
        if not (edit := self.edit):
            others = f" but {len(self._open)} that others have open" if len(self._open) else ""
            return f"Nothing is left to review{others}. The result is in {self.handover.folder}"
        names = f"{edit.segment_a} and {edit.segment_b}"
        if (votes := self._result.votes.get(edit.pair)) and votes.disagree:
            return f"Disputed: {names} ({votes.reviewers}). They stay apart until most agree."
        if edit.Index in self._offered:
            return f"In the piece that you flagged: {names}. N cuts it here, and Y goes on to the next likeliest place."
        segment = self._result.ranked.segments_of([edit.segment_a])[0]
        cut = f" N cuts segment {segment} here, and Y keeps it whole." if edit.is_cut else ""
        if edit.Index in self._result.sample.index:
            return f"Check: {names}, drawn at random. Its probability is hidden, so that it cannot sway you.{cut}"
        state = f"probability {edit.probability:.2f}, {'' if edit.accepted else 'not '}applied"
        title = "New" if edit.rank == UNRANKED else f"{'Cut' if edit.is_cut else 'Rank'} {edit.rank}"
        return f"{title}: {names}, {state}.{cut}"

    def _add(self, pair: Pair, verdict: str) -> None:
        outcome = self.handover.outcome
        decision = Decision(outcome.dataset, *pair, verdict, self.reviewer, now(), outcome.volume)
        Decisions(self.handover.workspace).add(decision)

    def _take_first(self, preferred: Pair | None) -> None:
        # Under the lock, so that nobody decides and lets go of an edit between our reading and our claim.
        with self.handover.workspace.handing_over():
            self._result = self.handover.latest()
            self.neuron = FollowedNeuron(self._result, self._anchor) if self._anchor else None
            self._forecast = None if self.neuron else forecast(self._result, self.reviewer)
            self._open = self._open_edits()
            self.close()
            first = self._open.iloc[(self._open.pair.map(lambda pair: pair != preferred)).argsort(kind="stable")]
            self.edit = next((edit for edit in first.itertuples() if self._claims(edit.pair)), None)

    def _open_edits(self) -> pd.DataFrame:
        result, own = self._result, [made for made in self._result.decisions if made.reviewer == self.reviewer]
        disputed = {pair for pair, votes in result.votes.items() if votes.verdict == DISPUTED}
        looks = Counter(made.pair for made in own if made.verdict != MERGED)
        # Those who dispute an edit are asked once more. Others are still asked what one was unsure of.
        closed = result.verdicts.keys() | {pair for pair, count in looks.items() if count > (pair in disputed)}
        flagged = self._askable(likeliest_cuts(result, open_flag(own)), closed)[:MOST_OFFERED]
        self._offered, self._has_just_flagged = flagged.index, bool(own) and own[-1].verdict == MERGED
        if self.neuron:
            return pd.concat([flagged, self._askable(self.neuron.edits, closed).drop(self._offered, errors="ignore")])
        queue = self._askable(result.queue, closed).drop(self._offered, errors="ignore")
        is_urgent = queue.pair.isin(disputed) | queue.index.isin(result.sample.index)
        rest = queue[
            ~is_urgent & queue.box.isin([n for n, name in enumerate(result.outcome.boxes) if name in self._datasets])
        ]
        # Cuts are checked first, so that joins are judged between the pieces that they will be applied to.
        urgent = queue.assign(later=~queue.pair.isin(disputed))[is_urgent]
        urgent = urgent.sort_values(["later", "is_cut", "draw"], ascending=[True, False, True])
        return pd.concat([flagged, urgent.drop(columns="later"), rest[~rest.is_implied]])

    def _askable(self, edits: pd.DataFrame, closed: set[Pair]) -> pd.DataFrame:
        return edits[self._region.holds(edits[["x_a", "y_a", "z_a"]].to_numpy()) & ~edits.pair.isin(closed)]

    def _claims(self, pair: Pair) -> bool:
        self._claim = claim(self.handover.workspace, self._result.outcome.boxes[0], pair)
        return bool(self._claim)
