"""Gives each figure of the paper our value and a status. docs/reviewers.md states the rules."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from connectomebench.core.records import NO, NO_PROMPT, SEGMENT_CLASSES, YES, Sheet, Task
from connectomebench.core.terminal import clauses
from connectomebench.core.workspace import Workspace
from connectomebench.report.paper import figures
from connectomebench.report.paper.figures import SETTINGS, TASKS, Printed
from connectomebench.report.scored import Scored, row_name
from connectomebench.report.waiting import Commands, Wait, command_for, waits_of
from connectomebench.scoring.detections import finished, hit_rate
from connectomebench.scoring.intervals import Interval, Z, wilson
from connectomebench.scoring.scores import Score, headline

NEURD_EVENTS = 14
HARMLESS_SETTINGS = {"rater", "revision"}
NO_NEURD = "NEURD has not been run; it needs Docker and a CAVE token"
LEFT_OUT = "this study leaves the cell out, and the study named paper has it"
WIDE = 0.2
"""An interval that is wider tells nothing, even of a figure that is itself at chance."""


class Agreement(StrEnum):
    """From the most telling to the least."""

    DIFFERS = "differs"
    REPRODUCED = "reproduced"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    PARTIAL = "partial"
    STAND_IN = "stand-in"
    RETIRED = "retired"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Compared:
    table: str
    dataset: str
    row: str
    paper: Printed | None
    status: Agreement = Agreement.NOT_RUN
    reason: str = ""
    ours: Interval | None = None
    spread: float = math.nan
    n: int | None = None
    command: str = ""
    waits: tuple[Wait, ...] = ()
    score: Score | None = None

    @property
    def is_rerun(self) -> bool:
        """Whether it has the paper's data, solver and recipe, and about as many items."""
        return self.status in (Agreement.DIFFERS, Agreement.REPRODUCED, Agreement.INCONCLUSIVE)


def agrees(ours: Interval, paper: Interval, spread: float = math.nan) -> bool:
    """Whether the 95% interval of the difference holds zero (Zou and Donner 2008)."""
    below = ours.value < paper.value
    mine = ours.high - ours.value if below else ours.value - ours.low
    theirs = paper.value - paper.low if below else paper.high - paper.value
    if math.isnan(theirs):  # A spread over folds leaves out the sampling of test items, which ours estimates.
        theirs = mine if math.isnan(spread) else max(mine, Z * spread)
    return ours.value == paper.value or abs(ours.value - paper.value) <= math.hypot(mine, theirs)


def is_too_wide(ours: Interval, paper: Printed, chance: float) -> bool:
    """Whether a solver that only guessed could have agreed as well."""
    figure = paper.figure
    lowest = figure.value - Z * paper.spread if math.isnan(figure.low) else figure.low
    return ours.low <= chance and (lowest > chance or ours.high - ours.low > WIDE)


def compare(scored: Scored, workspace: Workspace) -> list[Compared]:
    """Nothing, unless the study has published data."""
    names = {spec.name_in_paper: spec.name for spec in scored.study.datasets if spec.name_in_paper}
    return list(_Comparison(scored, Commands(workspace), names).cells()) if names else []


@dataclass(frozen=True)
class _Comparison:
    scored: Scored
    commands: Commands
    names: dict[str, str]
    """The study's name for each of the paper's datasets."""

    def cells(self) -> Iterator[Compared]:
        printed = figures.printed()
        for paper in printed:
            blank = Compared(paper.table, paper.dataset, paper.row, paper)
            if paper.table == "H.8":
                yield self._neurd(blank, paper)
            elif paper.table in TASKS:
                yield self._best(blank, paper)
            else:
                yield self._count(blank, paper)
        for table, task in TASKS.items():
            for dataset, name in self.names.items():
                rows = [paper.row for paper in printed if (paper.table, paper.dataset) == (table, dataset)]
                for score in self.scored.groups.get((task, name), ()):
                    if not any(_belongs(score.sheet, row) for row in rows):
                        yield self._score(Compared(table, dataset, row_name(score.sheet), None), score)

    @property
    def _other_protocol(self) -> str:
        return "" if self.scored.study.protocol == "paper" else "the protocol is not 'paper'"

    def _count(self, blank: Compared, paper: Printed) -> Compared:
        name = self.names.get(paper.dataset, "")
        dataset = self.scored.datasets.get(name)
        if paper.table == "1":
            task, answer = "segment-type", next(a for a, kind in SEGMENT_CLASSES.items() if kind == paper.row)
        else:
            task, answer = f"{paper.row.split()[0]}-binary", YES if paper.row.endswith("positive") else NO
        if not name or task not in self.scored.study.tasks:
            return self._absent(blank)
        if not dataset or dataset.why_not(Task(task)):
            cause = dataset.why_not(Task(task)) if dataset else f"{name} has not been prepared"
            command = self.commands.make("report", DATASETS=name, TASKS=task)
            return replace(blank, reason=cause, command=command, waits=(Wait(cause),))
        count = sum(item.task == task and item.answer == answer for item in dataset.items)
        cell = replace(blank, ours=Interval(count))
        if departure := dataset.stand_in or self._other_protocol:
            return replace(cell, status=Agreement.STAND_IN, reason=departure)
        if paper.table == "3" and self.scored.study.max_edits:
            return replace(cell, status=Agreement.PARTIAL, reason=f"{count} items: max_edits limits the count")
        return _judged(cell, count == paper.figure.value, "counts must be equal")

    def _best(self, blank: Compared, paper: Printed) -> Compared:
        """Several solvers may stand for one row, as raters or ResNet's recipes do. The choice never looks at scores."""
        group = self.scored.groups.get((TASKS[paper.table], self.names.get(paper.dataset, "")), ())
        cells = [self._score(blank, score) for score in group if _belongs(score.sheet, paper.row)]
        rank = {status: max(place, 2) for place, status in enumerate(Agreement)}
        return min(cells, key=lambda cell: (rank[cell.status], -(cell.n or 0)), default=self._absent(blank))

    def _score(self, blank: Compared, score: Score) -> Compared:
        sheet, paper = score.sheet, blank.paper
        blank = replace(blank, waits=waits_of(sheet))
        if not score.n:
            if sheet.is_retired:
                return replace(blank, status=Agreement.RETIRED, reason=sheet.obstacle)
            return replace(blank, reason=sheet.obstacle, command=self.commands.for_cell(sheet))
        ours, spread = score.metrics[headline(sheet.task)], math.nan
        # Asked once, yet with several votes: each comes from the model of one fold.
        if sheet.settings.get("votes") == 1 and "single_vote_mean" in score.metrics:
            ours, spread = score.metrics["single_vote_mean"], score.metrics["single_vote_spread"].value
        cell = replace(blank, ours=ours, spread=spread, n=score.n, score=score)
        unfinished = f"{score.n} of {sheet.wanted} items are done: {sheet.obstacle}" if sheet.obstacle else ""
        if departures := clauses(*self._departures(sheet, paper)):
            return replace(cell, status=Agreement.STAND_IN, reason=clauses(departures, unfinished))
        if unfinished:
            return replace(cell, status=Agreement.PARTIAL, reason=unfinished, command=self.commands.for_cell(sheet))
        if not paper:
            return replace(cell, status=Agreement.ADDED, reason="the paper has no such row")
        if score.n < figures.FEWEST_ITEMS.get(paper.row.partition("+")[0], figures.FEWEST_MODEL_ITEMS):
            return replace(
                cell, status=Agreement.PARTIAL, reason=f"{score.n} items are done, far fewer than the paper's"
            )
        same, chance = agrees(ours, paper.figure, paper.spread), self.scored.chance(sheet.task, sheet.dataset)
        if same and is_too_wide(ours, paper, chance):
            return replace(cell, status=Agreement.INCONCLUSIVE, reason="our interval fits both the paper and chance")
        return _judged(cell, same, "allowing for the sampling error of both")

    def _departures(self, sheet: Sheet, paper: Printed | None) -> Iterator[str]:
        study = self.scored.study
        yield self.scored.data_mark(sheet.dataset)
        yield sheet.stand_in
        if paper:
            expected = figures.recipe(paper.row.partition("+")[0], sheet.task)
            keys = sorted({*expected, *sheet.settings} - HARMLESS_SETTINGS)
            if changed := [key for key in keys if expected.get(key) != sheet.settings.get(key)]:
                yield f"not the paper's {', '.join(changed)}"
            yield self._other_protocol
            yield "the study has templates of its own" if study.templates and sheet.prompt != NO_PROMPT else ""
            unscored = study.dataset(sheet.dataset).unscored_classes
            if paper.table == "2" and unscored != (("non-neuronal",) if paper.dataset == "MICrONS" else ()):
                yield "not the paper's unscored_classes"

    def _neurd(self, blank: Compared, paper: Printed) -> Compared:
        detections = self.scored.results.detections
        if not detections or not (done := finished(detections.events)):
            cause = f"NEURD finished no event ({detections.events[0].status})" if detections else NO_NEURD
            waits = (Wait(cause, "baseline-neurd"),)
            return replace(blank, reason=cause, command=self.commands.make("baseline-neurd"), waits=waits)
        counts = {
            "events": len(done),
            "segments": len({event.segment for event in done}),
            "events with a suggestion": sum(bool(event.suggestions) for event in done),
        }
        cell = replace(blank, ours=Interval(counts[paper.row]) if paper.row in counts else hit_rate(done), n=len(done))
        if departure := detections.stand_in or ("" if detections.is_papers_cohort else "not the paper's cohort"):
            return replace(cell, status=Agreement.STAND_IN, reason=departure)
        if len(done) < len(detections.events):
            return replace(
                cell, status=Agreement.PARTIAL, reason=f"{len(done)} of {len(detections.events)} events are done"
            )
        mode = (
            "without synapses, as in H.5" if detections.settings.get("geometry_only") else "with synapses, unlike H.5"
        )
        caveat = f"the cohort is inferred, and NEURD ran {mode}"
        if paper.row in counts:
            return _judged(cell, counts[paper.row] == paper.figure.value, f"counts must be equal; {caveat}")
        return _judged(cell, agrees(hit_rate(done), wilson(0, NEURD_EVENTS)), f"by both Wilson intervals; {caveat}")

    def _absent(self, blank: Compared) -> Compared:
        command = command_for("paper", self.commands.workspace.out, "reproduce")
        return replace(blank, reason=LEFT_OUT, command=command, waits=(Wait(LEFT_OUT, ""),))


def _belongs(sheet: Sheet, row: str) -> bool:
    solver, _, prompt = row.partition("+")
    key = "model" if "model" in SETTINGS[solver] else "kind"
    prompts = [prompt.lower()] if prompt else [NO_PROMPT, "description"]
    return sheet.settings.get(key) == SETTINGS[solver][key] and sheet.prompt in prompts


def _judged(cell: Compared, same: bool, rule: str) -> Compared:
    return replace(cell, status=Agreement.REPRODUCED if same else Agreement.DIFFERS, reason=rule)
