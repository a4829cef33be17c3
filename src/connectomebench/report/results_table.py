"""The table of results: in the terminal, as CSV, and in the docs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from connectomebench.core.files import write
from connectomebench.core.records import Category
from connectomebench.core.study import PORTION
from connectomebench.core.tables import write_table
from connectomebench.core.terminal import say, show_table
from connectomebench.report.markdown import plain
from connectomebench.report.scored import Scored, row_name
from connectomebench.scoring.scores import Score
from connectomebench.scoring.table import ResultsTable

PAGE, CSV = Path("docs/results.md"), Path("results/table.csv")
START, END = "<!-- `make table` writes from here. -->", "<!-- And up to here. -->"
COLUMNS = ("dataset", "task", "solver", "views", "n", "accuracy", "ci_low", "ci_high", "fingerprint", "note", "looks")

Block = tuple[str, list[str], list[list[str]]]
"""A title, a header and rows."""


def show_results(table: ResultsTable) -> None:
    for title, header, rows in _blocks(table):
        show_table(title, header, rows)
    for row in table.rows:
        say(f"{row.solver}: {row.note}")


def update_results(table: ResultsTable) -> None:
    """In a checkout."""
    before, _, rest = PAGE.read_text().partition(START)
    write(PAGE, before + START + markdown(table) + END + rest.partition(END)[2])
    scores = (score for portion in (PORTION, None) for score in _scores(table, portion))
    write_table(CSV, COLUMNS, dict.fromkeys(map(_csv_row, scores)))


def markdown(table: ResultsTable) -> str:
    lines = [""]
    for title, header, rows in _blocks(table):
        cells = (header, ["---"] * len(header), *([plain(cell) for cell in row] for row in rows))
        lines += ["", f"**{title}**", "", *(f"| {' | '.join(row)} |" for row in cells)]
    notes = (f"- **{plain(row.solver)}**: {plain(row.note)}." for row in table.rows if not row.is_probe)
    return "\n".join([*lines, "", *notes, "", ""])


def _blocks(table: ResultsTable) -> Iterator[Block]:
    """The second has only the rows that go beyond the first."""
    name, cells = f"{table.study.name}, version {table.study.version}", list(table.questions)
    header = ["Solver", "Views", *(f"{dataset}, {task}" for dataset, task in cells)]
    for title, portion in ((f"the first {PORTION} questions", PORTION), ("all test questions", None)):
        by_row: dict[str, list[Score]] = {}
        for score in _scores(table, portion):
            by_row.setdefault(row_name(score.sheet) + " (probe)" * score.sheet.shortcut, []).append(score)
        shown = {row: own for row, own in by_row.items() if portion or any(score.n > PORTION for score in own)}
        fullest = [max(_scores_in(shown, cell), key=lambda s: s.n, default=None) for cell in cells]
        rows = [_row(row, own, cells, fullest) for row, own in shown.items()]
        last = ["n and fingerprint", "", *(f"{s.n}, {s.sheet.fingerprint}" if s else "" for s in fullest)]
        yield f"{name}: {title}", header, [*rows, last]


def _scores(table: ResultsTable, portion: int | None) -> list[Score]:
    """Models first, and probes last."""
    scores = Scored.of(table.results(portion)).scores
    return sorted(scores, key=lambda s: (s.sheet.shortcut, s.sheet.category is Category.OTHER, s.sheet.solver.lower()))


def _scores_in(rows: dict[str, list[Score]], cell: tuple[str, str]) -> list[Score]:
    return [score for own in rows.values() for score in own if (score.sheet.dataset, score.sheet.task) == cell]


def _row(name: str, own: list[Score], cells: Sequence[tuple[str, str]], fullest: Sequence[Score | None]) -> list[str]:
    """A score on other questions than its column's names them itself."""
    found: dict[tuple[str, str], Score] = {(score.sheet.dataset, score.sheet.task): score for score in own}
    texts = []
    for cell, most in zip(cells, fullest, strict=True):
        if not (score := found.get(cell)):
            texts.append("")
            continue
        figure, is_same = score.metrics["accuracy"], most and most.sheet.fingerprint == score.sheet.fingerprint
        questions = "" if is_same else f"; n {score.n}, {score.sheet.fingerprint}"
        looks = "" if score.sheet.mean_looks is None else f"; {score.sheet.mean_looks:.1f} looks"
        texts.append(f"{figure.value:.2f} ({figure.low:.2f}, {figure.high:.2f}){looks}{questions}")
    return [name, _views(own[0]), *texts]


def _csv_row(score: Score) -> tuple[object, ...]:
    sheet, figure = score.sheet, score.metrics["accuracy"]
    named = (sheet.dataset, sheet.task, row_name(sheet), _views(score), score.n)
    return (*named, figure.value, figure.low, figure.high, sheet.fingerprint, sheet.note, sheet.mean_looks)


def _views(score: Score) -> str:
    return " + ".join(score.sheet.settings.get("views", ["shape"]))
