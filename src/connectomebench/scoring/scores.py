"""A sheet's metrics."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from connectomebench.core.protocol import Protocol
from connectomebench.core.records import SEGMENT_CLASSES, Item, Sheet, Status, Task
from connectomebench.scoring.intervals import Floats, Interval, as_share, bootstrap
from connectomebench.scoring.votes import NO_ANSWER, Ballot, ItemResult, decide, read_vote
from connectomebench.tasks.answers import allowed_answers

FIRST_PLACE = "first_place_share"


@dataclass(frozen=True)
class Score:
    sheet: Sheet
    verdicts: dict[str, ItemResult] = field(default_factory=dict)
    metrics: dict[str, Interval] = field(default_factory=dict)
    confusion: Floats | None = None
    """Items by right answer (rows) and verdict (columns), both in the order of `outcomes`."""
    statuses: Counter[Status] = field(default_factory=Counter)

    @property
    def n(self) -> int:
        return len(self.verdicts)

    @property
    def figure(self) -> Interval:
        return self.metrics[headline(self.sheet.task)]

    @property
    def mistakes(self) -> int:
        """A tie that includes the right answer is none."""
        return sum(not verdict.credit for verdict in self.verdicts.values())

    @property
    def ties(self) -> int:
        return sum(0 < verdict.credit < 1 for verdict in self.verdicts.values())

    @property
    def neurons(self) -> int:
        return len({verdict.item.neuron for verdict in self.verdicts.values()})


def outcomes(task: Task) -> tuple[str, ...]:
    return (*allowed_answers(task, 2), NO_ANSWER)


def right_answers(task: Task) -> tuple[str, ...]:
    """Those outcomes that can be right. They come first."""
    return outcomes(task)[: len(SEGMENT_CLASSES) if task is Task.SEGMENT_TYPE else 2]


def headline(task: Task) -> str:
    """The metric that the paper reports for the task."""
    return "balanced_accuracy" if task is Task.SEGMENT_TYPE else "accuracy"


def class_metric(metric: str, letter: str) -> str:
    return f"{metric}_{SEGMENT_CLASSES[letter].replace(' ', '_').replace('-', '_')}"


def score_sheet(
    sheet: Sheet, items: Mapping[str, Item], protocol: Protocol, seed: int, unscored: Sequence[str] = ()
) -> Score:
    """`unscored` names segment classes to leave out of balanced accuracy."""
    ballots = defaultdict(list)
    for vote in sheet.votes:
        ballots[vote.item].append(read_vote(items[vote.item], vote))
    if not ballots:
        return Score(sheet)
    verdicts = {name: decide(items[name], cast, protocol) for name, cast in sorted(ballots.items())}
    measure = partial(_metrics, sheet.task, unscored)
    rows = _rows(sheet.task, list(verdicts.values()))
    neurons = [verdict.item.neuron for verdict in verdicts.values()]
    counts = _counts(sheet.task, unscored, rows.sum(axis=0))

    def intervals(rows: Floats) -> dict[str, Interval]:
        found = bootstrap(rows, neurons, measure, seed).items()
        return {name: as_share(interval, counts[name], len(set(neurons))) for name, interval in found}

    metrics = intervals(rows)
    if first := metrics.pop(FIRST_PLACE, None):
        metrics["position_bias"] = Interval(first.value - 0.5, first.low - 0.5, first.high - 0.5)
    if len(numbers := {vote.number for vote in sheet.votes}) > 1:
        singles, pooled = [], np.zeros_like(rows)
        for number in numbers:
            alone = _rows(
                sheet.task, [decide(v.item, _numbered(v.ballots, number), protocol) for v in verdicts.values()]
            )
            pooled += alone
            with np.errstate(invalid="ignore"):
                singles.append(measure(alone.sum(axis=0, keepdims=True))[headline(sheet.task)][0])
        metrics["single_vote_mean"] = intervals(pooled)[headline(sheet.task)]
        metrics["single_vote_spread"] = Interval(float(np.std(singles)))
    statuses = Counter(ballot.status for cast in ballots.values() for ballot in cast)
    return Score(sheet, verdicts, metrics, _confusion(sheet.task, rows.sum(axis=0)), statuses)


def difference(
    one: Sequence[ItemResult], other: Sequence[ItemResult], seed: int, classes: Sequence[str] = ()
) -> Interval:
    """The first's accuracy less the second's, from their verdicts on the same items. It is balanced over `classes`."""
    changes = np.array([[mine.credit - theirs.credit] for mine, theirs in zip(one, other, strict=True)])
    members = np.array([[verdict.item.answer == name for name in classes] or [True] for verdict in one])

    def mean_change(sums: Floats) -> dict[str, Floats]:
        return {"change": np.nanmean(np.divide(*np.hsplit(sums, 2)), axis=1)}

    neurons = [verdict.item.neuron for verdict in one]
    change = bootstrap(np.hstack([changes * members, members]), neurons, mean_change, seed)["change"]
    # They may differ on so large a share of all items, yet on none of these.
    unseen = as_share(Interval(0), len(one), len(set(neurons))).high
    return change.widened(max(-1, change.value - unseen), min(1, change.value + unseen))


def agreement(one: Sequence[ItemResult], other: Sequence[ItemResult]) -> tuple[float, float]:
    """The share of items on which two solvers agree, and Cohen's kappa."""
    from sklearn.metrics import cohen_kappa_score

    mine, theirs = ([verdict.answer for verdict in side] for side in (one, other))
    kappa = cohen_kappa_score(mine, theirs) if len({*mine, *theirs}) > 1 else math.nan
    return sum(map(operator.eq, mine, theirs)) / len(mine), kappa


def _numbered(ballots: Sequence[Ballot], number: int) -> list[Ballot]:
    return [ballot for ballot in ballots if ballot.vote.number == number]


def _rows(task: Task, verdicts: Sequence[ItemResult]) -> Floats:
    """For each item: its entries in the confusion matrix, then its votes for the first and second place."""
    index = {outcome: position for position, outcome in enumerate(outcomes(task))}
    rows = np.zeros((len(verdicts), len(right_answers(task)) * len(index) + 2))
    for row, verdict in zip(rows, verdicts, strict=True):
        for answer, share in verdict.shares.items():
            row[index[verdict.item.answer] * len(index) + index[answer]] = share
        if len(verdict.item.scenes) == 2:
            said = [ballot.said for ballot in verdict.ballots]
            row[-2:] = said.count("1"), said.count("2")
    return rows


def _confusion(task: Task, sums: Floats) -> Floats:
    return sums[..., :-2].reshape(*sums.shape[:-1], -1, len(outcomes(task)))


def _metrics(task: Task, unscored: Sequence[str], sums: Floats) -> dict[str, Floats]:
    confusion = _confusion(task, sums)
    hits, present = np.diagonal(confusion, axis1=1, axis2=2), confusion.sum(axis=2)
    total, recall = present.sum(axis=1), hits / present
    counted = _counted(task, unscored)
    metrics = {"accuracy": hits.sum(axis=1) / total, "balanced_accuracy": np.nanmean(recall[:, counted], axis=1)}
    if task.is_binary:
        metrics["true_positive_rate"] = recall[:, 0]
        metrics["false_positive_rate"] = confusion[:, 1, 0] / present[:, 1]
    elif task.is_choice:
        metrics[FIRST_PLACE] = sums[:, -2] / sums[:, -2:].sum(axis=1)
    else:
        called = confusion.sum(axis=1)
        for n, letter in enumerate(SEGMENT_CLASSES):
            metrics[class_metric("accuracy", letter)] = 1 - (present[:, n] + called[:, n] - 2 * hits[:, n]) / total
            metrics[class_metric("precision", letter)] = hits[:, n] / called[:, n]
            metrics[class_metric("recall", letter)] = recall[:, n]
    return metrics


def _counted(task: Task, unscored: Sequence[str]) -> list[bool]:
    return [not (task is Task.SEGMENT_TYPE and SEGMENT_CLASSES[answer] in unscored) for answer in right_answers(task)]


def _counts(task: Task, unscored: Sequence[str], sums: Floats) -> dict[str, float]:
    """How many items each metric rests on. For most, that is all of them."""
    confusion = _confusion(task, sums)
    present, called = confusion.sum(axis=1), confusion.sum(axis=0)
    classes = present[(present > 0) & _counted(task, unscored)]
    counts: dict[str, float] = defaultdict(present.sum, true_positive_rate=present[0], false_positive_rate=present[1])
    counts["balanced_accuracy"] = len(classes) ** 2 / (1 / classes).sum() if len(classes) else 0
    for n, letter in enumerate(SEGMENT_CLASSES if task is Task.SEGMENT_TYPE else ()):
        counts[class_metric("precision", letter)], counts[class_metric("recall", letter)] = called[n], present[n]
    return counts
