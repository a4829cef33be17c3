"""What each reviewer's decisions are worth, where a box has a truth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from connectomebench.proofread.decisions.model_log import ModelAction
from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.decisions.votes import MERGED, Decision, Verdict
from connectomebench.proofread.edits.pairs import Pair
from connectomebench.scoring.proofreading import ReviewerScore, ReviewPoint

CURVE_POINTS = 21


def reviewer_scores(result: Result) -> Iterator[ReviewerScore]:
    reviewers: dict[tuple[str, bool], dict[Pair, Decision]] = defaultdict(dict)
    for made in (*result.decisions, *result.model_decisions):
        if made.verdict != MERGED:
            reviewers[made.reviewer, isinstance(made, ModelAction)][made.pair] = made
    if not reviewers:
        return
    boxes = dict(zip(result.edits.pair, result.edits.box, strict=True))
    for box, truth in result.ranked.truths.by_box.items():
        for own in reviewers.values():
            # A join that arose from decisions is not ranked, and counts where the truth can judge it.
            places = dict.fromkeys(truth.are_one(list(own)), box) | boxes
            if decisions := [made for pair, made in own.items() if places.get(pair) == box]:
                yield _score(result, box, decisions)


def _score(result: Result, box: int, decisions: Sequence[Decision]) -> ReviewerScore:
    truth, pairs = result.ranked.truths.by_box[box], [made.pair for made in decisions]
    said = {made.pair: made.verdict == Verdict.YES for made in decisions if made.verdict != Verdict.UNSURE}
    right, by_model = truth.are_one(pairs), [made for made in decisions if isinstance(made, ModelAction)]
    judged = said.keys() & right.keys()

    def error_left(verdicts: dict[Pair, bool], count: int) -> float:
        latest_first = {pair: verdicts[pair] for pair in reversed(pairs[:count]) if pair in verdicts}
        return truth.variation(result.neurons_after(latest_first))

    counts = np.unique(np.linspace(0, len(pairs), CURVE_POINTS).round().astype(int)).tolist()
    return ReviewerScore(
        dataset=result.outcome.boxes[box],
        reviewer=decisions[0].reviewer,
        is_model=bool(by_model),
        is_stand_in=any(made.stand_in for made in by_model),
        unsure=len(pairs) - len(said),
        judged=len(judged),
        right=sum(said[pair] == right[pair] for pair in judged),
        scorer_right=sum(result.guesses.get(pair, False) == right[pair] for pair in judged),
        curve=tuple(
            ReviewPoint(n, sum(made.dollars for made in by_model[:n]), error_left(said, n), error_left(right, n))
            for n in counts
        ),
    )
