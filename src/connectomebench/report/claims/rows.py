"""Scores of any origin as rows of one kind, so that one rule judges them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache

from connectomebench.core.records import SEGMENT_CLASSES, Category, Task
from connectomebench.core.study import PORTION
from connectomebench.core.terminal import marked
from connectomebench.report.pairs import lead
from connectomebench.report.paper.comparison import Compared
from connectomebench.report.paper.figures import TASKS, printed
from connectomebench.report.scored import FEW_ITEMS, Scored
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.scores import Score
from connectomebench.scoring.table import ResultsTable

STANDARD_SET = "the standard set's"
"""Begins the name of the data that the committed answers are about."""


class Basis(StrEnum):
    """What a figure rests on, from the strongest to the weakest. The last two are no evidence."""

    RERUN = "rerun"
    ELSEWHERE = "elsewhere"
    PRINTED = "printed"
    STAND_IN = "stand-in"
    SYNTHETIC = "synthetic"

    def weaker(self, other: "Basis") -> "Basis":
        return max(self, other, key=list(Basis).index)


@dataclass(frozen=True)
class Measurement:
    """One solver's figure, with one prompt, on one task of one dataset."""

    basis: Basis
    solver: str
    category: Category
    prompt: str
    data: str
    task: Task
    figure: Interval
    chance: float
    protocol: str = "paper"
    is_probe: bool = False
    scored: Scored | None = field(default=None, compare=False)
    score: Score | None = field(default=None, compare=False)
    """The paper's own figures have neither."""

    def less(self, other: "Measurement") -> Interval:
        if self.scored and self.score and other.score:
            return lead(self.scored, self.score, other.score)
        return self.figure.less(other.figure)


def measurements_of(scored: Scored, comparison: Sequence[Compared]) -> Iterator[Measurement]:
    """Without those that have too few items to judge by."""
    reruns = {id(cell.score) for cell in comparison if cell.is_rerun}
    for score in (score for score in scored.scores if score.n >= FEW_ITEMS):
        sheet = score.sheet
        yield Measurement(
            basis=_basis(scored, score, id(score) in reruns),
            solver=marked(sheet.solver, sheet.stand_in),
            category=sheet.category,
            prompt=sheet.prompt,
            data=scored.title(sheet.dataset),
            task=sheet.task,
            figure=score.figure,
            chance=scored.chance(sheet.task, sheet.dataset),
            protocol=scored.study.protocol,
            is_probe=sheet.shortcut,
            scored=scored,
            score=score,
        )


@cache
def committed_measurements() -> tuple[Measurement, ...]:
    """Of the table of results: the first portion, which every row has answered, and no probe."""
    results = ResultsTable.read().results(PORTION)
    scored = Scored.of(replace(results, sheets=tuple(sheet for sheet in results.sheets if not sheet.shortcut)))
    return tuple(replace(row, data=f"{STANDARD_SET} {row.data}") for row in measurements_of(scored, ()))


def printed_measurements() -> Iterator[Measurement]:
    """Those that have an interval, which leaves out the ResNet's."""
    for cell in (cell for cell in printed() if cell.table in TASKS and cell.figure.low < cell.figure.high):
        task, (solver, _, prompt) = TASKS[cell.table], cell.row.partition("+")
        category = Category.PERSON if solver == "Human" else Category.LANGUAGE_MODEL
        classes = len(SEGMENT_CLASSES) - (cell.dataset == "MICrONS")  # Its one non-neuronal segment is not scored.
        chance = 1 / classes if task is Task.SEGMENT_TYPE else 0.5
        yield Measurement(Basis.PRINTED, solver, category, prompt.lower(), cell.dataset, task, cell.figure, chance)


def _basis(scored: Scored, score: Score, is_rerun: bool) -> Basis:
    sheet = score.sheet
    spec = scored.study.dataset(sheet.dataset)
    if spec.synthetic and not spec.name_in_paper:
        return Basis.SYNTHETIC
    if scored.data_mark(sheet.dataset) or sheet.stand_in:
        return Basis.STAND_IN
    # The paper has a ResNet too, but its claims are not about it.
    return Basis.RERUN if is_rerun and sheet.category is not Category.OTHER else Basis.ELSEWHERE
