"""Scores in the terminal: a table for each dataset, with a row for each solver."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from connectomebench.core.records import Task
from connectomebench.core.terminal import say, show_table, with_note
from connectomebench.report.contents import Report
from connectomebench.report.pairs import pair
from connectomebench.report.paper.comparison import Compared
from connectomebench.report.paper.figures import TASKS
from connectomebench.report.scored import Scored, marked_name, row_name, unparsed_warning
from connectomebench.scoring.detections import finished, hit_rate
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.scores import Score, headline

LEGEND = (
    "Accuracy, balanced for segment types. ± is the longer side of a 95% interval, and n counts items in a task.\n"
    "A probe sees one cue and no shape: a solver understands shape only as far as it beats the probes."
)


def show_scores(report: Report) -> None:
    scored = report.scored
    show_tables(scored)
    if report.waiting:
        say("Not run, or not finished:", "bold")
    for line in report.waiting:
        whose = f" of {', '.join(line.solvers)}" if line.solvers else ""
        say(f"  {line.amount}{whose}: {line.cause}")
    if (found := scored.results.detections) and (events := finished(found.events)):
        name, count = with_note("NEURD", found.stand_in), len(found.events)
        say(f"{name}: hit rate {hit_rate(events)} on {len(events)} of {count} events")
    if statuses := Counter(cell.status for cell in report.comparison):
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        say(f"comparison.csv has the paper's numbers and rows that we add: {counts}")


def show_tables(scored: Scored, comparison: Sequence[Compared] = (), first: str = "") -> None:
    """With the paper's rows, if `comparison` has them, and with one solver on top."""
    for name, dataset in scored.datasets.items():
        for warning in dataset.warnings:
            say(f"Warning: {name}: {warning}", "bold")
        scores = [score for score in scored.scores if score.sheet.dataset == name and score.n]
        scores.sort(key=lambda score: (score.sheet.solver != first, score.sheet.shortcut))
        if tasks := [task for task in Task if any(score.sheet.task is task for score in scores)]:
            chance = ("Chance", "", *(f"{scored.chance(task, name):.2f}" for task in tasks))
            printed = [cell for cell in comparison if cell.dataset == scored.study.dataset(name).name_in_paper]
            rows = [*_solver_rows(scores, tasks), chance, *_paper_rows(printed, tasks)]
            show_table(scored.title(name), ("Solver", "n", *tasks), rows)
        for task in tasks:
            if warning := scored.shortcut_warning(task, name):
                say(f"Warning: {scored.title(name)}, {task}: {warning}", "bold")
    if any(score.n for score in scored.scores):
        say(LEGEND)
    for score in filter(unparsed_warning, scored.scores):
        sheet = score.sheet
        say(f"Warning: {row_name(sheet)} on {sheet.dataset}, {sheet.task}: {unparsed_warning(score)}", "bold")


def show_standing(scored: Scored, solver: str) -> None:
    """One solver against each other model and baseline, and what a reader must know of its scores."""
    rows, remarks = [], defaultdict(list)
    for own in (score for score in scored.scores if score.sheet.solver == solver and score.n):
        sheet = own.sheet
        for other in scored.groups[sheet.task, sheet.dataset]:
            if other.sheet.solver != solver and not other.sheet.shortcut and (shared := pair(scored, own, other)):
                lead = f"{shared.change.value:+.2f} ({shared.change.low:+.2f}, {shared.change.high:+.2f})"
                rows.append((shared.first, shared.second, sheet.dataset, sheet.task, str(shared.n), lead))
        for remark in scored.remarks(own):
            remarks[remark].append(f"{sheet.dataset}, {sheet.task}")
    if rows:
        header = ("Solver", "Against", "Dataset", "Task", "n", "Lead (95% interval)")
        show_table("On shared items", header, sorted(rows, key=lambda row: row[:2]))
    for remark, cells in remarks.items():
        say(f"Note: {remark} ({cells[0] if len(cells) == 1 else f'{len(cells)} scores'})")


def _solver_rows(scores: Sequence[Score], tasks: Sequence[Task]) -> Iterator[tuple[str, ...]]:
    by_row: dict[str, dict[Task, Score]] = defaultdict(dict)
    for score in scores:
        by_row[with_note(marked_name(score.sheet), "probe" if score.sheet.shortcut else "")][score.sheet.task] = score
    shared: dict[Task, str] = {}
    for name, row in by_row.items():
        own = {task: score.sheet.fingerprint for task, score in row.items()}
        if any(shared.get(task, own[task]) != own[task] for task in own):
            yield _fingerprint_row(shared, tasks)
            shared = {}
        shared |= own
        counts = sorted(score.n for score in row.values())
        figures = (_brief(row[task].metrics[headline(task)]) if task in row else "" for task in tasks)
        yield name, "-".join(map(str, dict.fromkeys((counts[0], counts[-1])))), *figures
    yield _fingerprint_row(shared, tasks)


def _fingerprint_row(fingerprints: dict[Task, str], tasks: Sequence[Task]) -> tuple[str, ...]:
    """One for each run of rows that were scored on the same questions."""
    return "  fingerprint of the above", "", *(fingerprints.get(task, "") for task in tasks)


def _paper_rows(cells: Sequence[Compared], tasks: Sequence[Task]) -> Iterator[tuple[str, ...]]:
    by_row: dict[str, dict[Task, str]] = defaultdict(dict)
    for cell in cells:
        if cell.paper and TASKS.get(cell.table) in tasks:
            by_row[cell.row][TASKS[cell.table]] = _brief(cell.paper.figure)
    return ((f"paper: {name}", "", *(row.get(task, "") for task in tasks)) for name, row in by_row.items())


def _brief(figure: Interval) -> str:
    reach = max(figure.value - figure.low, figure.high - figure.value)
    return f"{figure.value:.2f}" + ("" if math.isnan(reach) else f" ±{reach:.2f}")
