"""The comparisons that bear on each claim. A study's are stored with its findings."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import permutations

from connectomebench.core.records import Category, Detections, Subject, Task
from connectomebench.core.terminal import marked
from connectomebench.report.claims.rows import Basis, Measurement
from connectomebench.report.pairs import adds_em
from connectomebench.report.paper.comparison import NEURD_EVENTS, Compared
from connectomebench.scoring.detections import finished, hit_rate
from connectomebench.scoring.intervals import Interval

SMALLEST_EFFECT = 0.05
"""An interval that rules out even so small a difference speaks against a claim."""
GIVEN_AWAY = 2 / 3
STAGING_PROBE = "staging-only"


class Topic(StrEnum):
    SEGMENTS = "segments"
    SPLITS = "splits"
    CHOOSING = "choosing"
    MERGES = "merges"
    HEURISTICS = "heuristics"
    PEOPLE = "people"
    NEURD = "neurd"
    PAPER_STAGING = "paper-staging"
    STRICT_STAGING = "strict-staging"
    EM = "em"


class Lean(StrEnum):
    FOR = "for"
    AGAINST = "against"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Contrast:
    """Two figures, of which the claim says that the first is the higher."""

    topic: Topic
    basis: Basis
    lean: Lean
    first: float
    second: float
    solver: str
    data: str
    case: str = ""
    """What tells it from the others of its solver and data, so that a study and its export count once."""
    is_by_model: bool = True
    """False where a solver that is no vision-language model takes the place of the paper's."""


PRINTED_NEURD = Contrast(Topic.NEURD, Basis.PRINTED, Lean.FOR, 0, 0, f"NEURD, {NEURD_EVENTS} merge errors", "MICrONS")


def contrasts_of(rows: Sequence[Measurement]) -> Iterator[Contrast]:
    """The rows are those of one study, or the paper's."""
    solvers = [row for row in rows if not row.is_probe and row.category is not Category.PERSON]
    for row in solvers:
        if row.task.subject is not Subject.MERGE:
            yield _over_chance(Topic.SEGMENTS if row.task is Task.SEGMENT_TYPE else Topic.SPLITS, row)
    for one, other in permutations(solvers, 2):
        if one.data == other.data:
            yield from (_between(topic, one, other) for topic, matches in PAIRINGS.items() if matches(one, other))
    yield from _people([row for row in rows if row.category is Category.PERSON], solvers)
    yield from map(_staging, filter(is_staging, rows))


def neurd_contrasts(detections: Detections | None, comparison: Sequence[Compared]) -> Iterator[Contrast]:
    if not detections or not (events := finished(detections.events)):
        return
    is_rerun = any(cell.table == "H.8" and cell.is_rerun for cell in comparison)
    basis = Basis.STAND_IN if detections.stand_in else Basis.RERUN if is_rerun else Basis.ELSEWHERE
    found = hit_rate(events).value
    lean = Lean.AGAINST if found else Lean.FOR if len(events) >= NEURD_EVENTS else Lean.UNCLEAR
    solver = f"{marked('NEURD', detections.stand_in)}, {len(events)} merge errors"
    yield Contrast(Topic.NEURD, basis, lean, found, 0, solver, "the paper's" if is_rerun else "its cohort")


def is_staging(row: Measurement) -> bool:
    return row.is_probe and row.solver == STAGING_PROBE and row.task is Task.SPLIT_BINARY


def _tasks(*pairs: tuple[Task, Task]) -> Callable[[Measurement, Measurement], bool]:
    return lambda a, b: (a.solver, a.prompt) == (b.solver, b.prompt) and (a.task, b.task) in pairs


def _adds_heuristics(one: Measurement, other: Measurement) -> bool:
    is_same = (one.solver, one.task) == (other.solver, other.task)
    return is_same and (one.prompt, other.prompt) == ("heuristics", "description")


def _adds_em(one: Measurement, other: Measurement) -> bool:
    return bool(one.score and other.score and adds_em(one.score.sheet, other.score.sheet))


PAIRINGS = {
    Topic.CHOOSING: _tasks((Task.SPLIT_CHOICE, Task.SPLIT_BINARY)),
    Topic.MERGES: _tasks((Task.SPLIT_BINARY, Task.MERGE_BINARY), (Task.SPLIT_CHOICE, Task.MERGE_CHOICE)),
    Topic.HEURISTICS: _adds_heuristics,
    Topic.EM: _adds_em,
}
"""Whether the claim says that one row is over another, of the same dataset."""


def _people(people: Sequence[Measurement], solvers: Sequence[Measurement]) -> Iterator[Contrast]:
    """Each person against the best model of each basis, as the paper's claim is about the best."""
    for person in people:
        rivals = defaultdict(list)
        for row in solvers:
            if (row.data, row.task) == (person.data, person.task):
                rivals[row.basis.weaker(person.basis), row.category is Category.LANGUAGE_MODEL].append(row)
        for group in rivals.values():
            best = max(group, key=lambda row: row.figure.value)
            yield replace(_between(Topic.PEOPLE, person, best), solver=best.solver, case=f"{person.solver} {best.task}")


def _staging(row: Measurement) -> Contrast:
    if row.protocol == "paper":
        return replace(_over_chance(Topic.PAPER_STAGING, row), is_by_model=True)
    margin = Interval(GIVEN_AWAY).less(row.figure)
    return Contrast(Topic.STRICT_STAGING, row.basis, _lean(margin), GIVEN_AWAY, row.figure.value, row.solver, row.data)


def _over_chance(topic: Topic, row: Measurement) -> Contrast:
    return _contrast(topic, row, row.basis, row.figure.less(Interval(row.chance)), row.figure.value, row.chance)


def _between(topic: Topic, one: Measurement, other: Measurement) -> Contrast:
    basis = one.basis.weaker(other.basis)
    contrast = _contrast(topic, other, basis, one.less(other), one.figure.value, other.figure.value)
    return replace(contrast, solver=one.solver, is_by_model=contrast.is_by_model or topic is Topic.EM)


def _contrast(topic: Topic, row: Measurement, basis: Basis, change: Interval, first: float, second: float) -> Contrast:
    case, is_by_model = f"{row.task} {row.prompt}", row.category is Category.LANGUAGE_MODEL
    return Contrast(topic, basis, _lean(change), first, second, row.solver, row.data, case, is_by_model)


def _lean(change: Interval) -> Lean:
    return Lean.FOR if change.low > 0 else Lean.AGAINST if change.high < SMALLEST_EFFECT else Lean.UNCLEAR
