"""Scores as CSV files and in the terminal."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from connectomebench.report.paper.comparison import Compared
from connectomebench.report.scored import COUNTED_APART, Scored, marked_name, row_name, unparsed_warning
from connectomebench.scoring.detections import finished, hit_rate
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.scores import Score, headline, outcomes, right_answers
from connectomebench.tables import write_table
from connectomebench.tasks.answers import answer_name
from connectomebench.terminal import say, show_table

CELL = ("dataset", "protocol", "task", "solver", "prompt")
EMPTY = dict.fromkeys(("accuracy", "balanced_accuracy"), Interval(math.nan))


def write_scores(folder: Path, scored: Scored) -> None:
    scores, confusions = [], []
    for own in scored.scores:
        sheet = own.sheet
        cell = (sheet.dataset, scored.study.protocol, sheet.task, sheet.solver, sheet.prompt)
        note = "; ".join(filter(None, [scored.data_mark(sheet.dataset), *scored.remarks(own)]))
        scores += [(*cell, name, m.value, m.low, m.high, own.n, sheet.failed, note) for name, m in _metrics(own)]
        confusions += [(*cell, *entry, note) for entry in _confusion(own)]
    write_table(folder / "scores.csv", (*CELL, "metric", "value", "ci_low", "ci_high", "n", "n_failed", "note"), scores)
    write_table(folder / "confusion.csv", (*CELL, "right_answer", "verdict", "items", "note"), confusions)


def show_scores(scored: Scored, comparison: Sequence[Compared]) -> None:
    for dataset in scored.datasets:
        rows = [
            (
                task,
                marked_name(own.sheet),
                str(own.n),
                str(own.metrics[headline(task)]),
                f"{scored.chance(task, name):.2f}",
            )
            for (task, name), group in scored.groups.items()
            for own in group
            if name == dataset and own.n
        ]
        if rows:
            show_table(scored.title(dataset), ("Task", "Solver", "n", "Accuracy* (95% interval)", "Chance"), rows)
    if any(own.n for own in scored.scores):
        say("* balanced, for segment types")
    for own in filter(unparsed_warning, scored.scores):
        say(f"Warning: {row_name(own.sheet)} on {own.sheet.dataset}, {own.sheet.task}: {unparsed_warning(own)}", "bold")
    stuck: dict[str, dict[str, None]] = defaultdict(dict)
    for sheet in (own.sheet for own in scored.scores if own.sheet.obstacle):
        stuck[sheet.obstacle][sheet.solver] = None
    if stuck:
        say("Not run, or not finished:", "bold")
    for cause, solvers in stuck.items():
        say(f"  {', '.join(solvers)}: {cause}")
    if (found := scored.results.detections) and (events := finished(found.events)):
        mark = f" ({found.stand_in})" * bool(found.stand_in)
        say(f"NEURD{mark}: hit rate {hit_rate(events)} on {len(events)} of {len(found.events)} events")
    if statuses := Counter(cell.status for cell in comparison if cell.paper):
        say("The paper's figures: " + ", ".join(f"{count} {status}" for status, count in statuses.most_common()))


def _metrics(own: Score) -> Iterator[tuple[str, Interval]]:
    yield from (own.metrics or EMPTY).items()
    for status in filter(own.statuses.get, COUNTED_APART):
        yield f"{status}_share", Interval(own.statuses[status] / own.statuses.total())


def _confusion(own: Score) -> Iterator[tuple[str, str, float]]:
    task = own.sheet.task
    for right, row in zip(right_answers(task), () if own.confusion is None else own.confusion, strict=False):
        for verdict, count in zip(outcomes(task), row, strict=True):
            if count:
                yield answer_name(task, right), answer_name(task, verdict), float(count)
