"""Scores as CSV files and in the terminal."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from connectomebench.core.tables import write_table
from connectomebench.core.terminal import clauses, say, show_table, with_note
from connectomebench.report.paper.comparison import Compared
from connectomebench.report.scored import COUNTED_APART, Scored, marked_name, row_name, unparsed_warning
from connectomebench.scoring.detections import finished, hit_rate
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.scores import Score, headline, outcomes, right_answers
from connectomebench.tasks.answers import answer_name

CELL = ("dataset", "protocol", "task", "solver", "prompt")
EMPTY = dict.fromkeys(("accuracy", "balanced_accuracy"), Interval(math.nan))


def write_scores(folder: Path, scored: Scored) -> None:
    scores, confusions = [], []
    for score in scored.scores:
        sheet = score.sheet
        cell = (sheet.dataset, scored.study.protocol, sheet.task, sheet.solver, sheet.prompt)
        note = clauses(scored.data_mark(sheet.dataset), *scored.remarks(score))
        scores += [(*cell, name, m.value, m.low, m.high, score.n, sheet.failed, note) for name, m in _metrics(score)]
        confusions += [(*cell, *entry, note) for entry in _confusion(score)]
    write_table(folder / "scores.csv", (*CELL, "metric", "value", "ci_low", "ci_high", "n", "n_failed", "note"), scores)
    write_table(folder / "confusion.csv", (*CELL, "right_answer", "verdict", "items", "note"), confusions)


def show_scores(scored: Scored, comparison: Sequence[Compared]) -> None:
    for dataset in scored.datasets:
        rows = [
            (
                task,
                marked_name(score.sheet),
                str(score.n),
                str(score.metrics[headline(task)]),
                f"{scored.chance(task, name):.2f}",
            )
            for (task, name), group in scored.groups.items()
            for score in group
            if name == dataset and score.n
        ]
        for warning in scored.datasets[dataset].warnings:
            say(f"Warning: {dataset}: {warning}", "bold")
        for task in (task for task, name in scored.groups if name == dataset):
            if warning := scored.shortcut_warning(task, dataset):
                say(f"Warning: {scored.title(dataset)}, {task}: {warning}", "bold")
        if rows:
            show_table(scored.title(dataset), ("Task", "Solver", "n", "Accuracy* (95% interval)", "Chance"), rows)
    if any(score.n for score in scored.scores):
        say("* balanced, for segment types")
    for score in filter(unparsed_warning, scored.scores):
        sheet = score.sheet
        say(f"Warning: {row_name(sheet)} on {sheet.dataset}, {sheet.task}: {unparsed_warning(score)}", "bold")
    stuck: dict[str, dict[str, None]] = defaultdict(dict)
    for sheet in (score.sheet for score in scored.scores if score.sheet.obstacle):
        stuck[sheet.obstacle][sheet.solver] = None
    if stuck:
        say("Not run, or not finished:", "bold")
    for cause, solvers in stuck.items():
        say(f"  {', '.join(solvers)}: {cause}")
    if (found := scored.results.detections) and (events := finished(found.events)):
        name, count = with_note("NEURD", found.stand_in), len(found.events)
        say(f"{name}: hit rate {hit_rate(events)} on {len(events)} of {count} events")
    if statuses := Counter(cell.status for cell in comparison if cell.paper):
        say("The paper's figures: " + ", ".join(f"{count} {status}" for status, count in statuses.most_common()))


def _metrics(score: Score) -> Iterator[tuple[str, Interval]]:
    yield from (score.metrics or EMPTY).items()
    for status in filter(score.statuses.get, COUNTED_APART):
        yield f"{status}_share", Interval(score.statuses[status] / score.statuses.total())


def _confusion(score: Score) -> Iterator[tuple[str, str, float]]:
    task = score.sheet.task
    for right, row in zip(right_answers(task), () if score.confusion is None else score.confusion, strict=False):
        for verdict, count in zip(outcomes(task), row, strict=True):
            if count:
                yield answer_name(task, right), answer_name(task, verdict), float(count)
