"""The comparison in the paper's shape: as CSV, Markdown and LaTeX."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.files import write
from connectomebench.core.tables import write_table
from connectomebench.report.paper.comparison import Compared
from connectomebench.report.paper.figures import TITLES
from connectomebench.scoring.intervals import Interval
from connectomebench.sources.published.spec import PAPER_NAMES

HEADER = ("table", "dataset", "row", "paper_value", "value", "status", "reason")
FURTHER = ("paper_ci_low", "paper_ci_high", "paper_spread", "ci_low", "ci_high", "spread", "n", "command")
NOTHING = Interval(math.nan)
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


@dataclass(frozen=True)
class Table:
    title: str
    datasets: list[str]
    rows: dict[str, dict[str, Compared]]

    @property
    def notes(self) -> list[str]:
        """Each reason once, for cells to point at."""
        return list(dict.fromkeys(cell.reason for cells in self.filled.values() for cell in cells.values()))

    @property
    def filled(self) -> dict[str, dict[str, Compared]]:
        """The rows that have a figure of ours."""
        return {row: cells for row, cells in self.rows.items() if any(cell.ours for cell in cells.values())}

    @property
    def empty(self) -> dict[str, dict[str, Compared]]:
        """The rest of the paper's rows."""
        rest = ((row, cells) for row, cells in self.rows.items() if row not in self.filled)
        return {row: cells for row, cells in rest if any(cell.paper for cell in cells.values())}

    def texts(self, cell: Compared | None) -> tuple[str, str, str]:
        """The paper's figure, ours and the status."""
        if not cell:
            return "", "", ""
        paper = _figure(cell, cell.paper.figure, cell.paper.spread) if cell.paper else ""
        return paper, _figure(cell, cell.ours, cell.spread) if cell.ours else "", cell.status

    def grid(self) -> Iterator[list[str]]:
        yield ["", *(f"{dataset}: {column}" for dataset in self.datasets for column in ("paper", "ours", "status"))]
        for row, cells in self.rows.items():
            yield [row, *(text for dataset in self.datasets for text in self.texts(cells.get(dataset)))]


def paper_tables(comparison: Sequence[Compared]) -> list[Table]:
    tables = []
    for number, title in TITLES.items():
        rows: dict[str, dict[str, Compared]] = {}
        for cell in (cell for cell in comparison if cell.table == number):
            rows.setdefault(cell.row, {})[cell.dataset] = cell
        datasets = [name for name in PAPER_NAMES.values() if any(name in cells for cells in rows.values())]
        if rows:
            tables.append(Table(f"{'Table' if number.isdigit() else 'Appendix'} {number}: {title}", datasets, rows))
    return tables


def write_comparison(folder: Path, comparison: Sequence[Compared]) -> None:
    if tables := paper_tables(comparison):
        ordered = (cell for table in tables for cells in table.rows.values() for cell in cells.values())
        write_table(folder / "comparison.csv", HEADER + FURTHER, map(_csv_row, ordered))
        write(folder / "comparison.md", "\n".join(map(_markdown, tables)))
        write(folder / "comparison.tex", "\n".join(map(_latex, tables)))


def _is_count(cell: Compared) -> bool:
    return cell.table in ("1", "3", "H.8") and cell.row != "hit rate"


def _figure(cell: Compared, figure: Interval, spread: float) -> str:
    if _is_count(cell):
        return f"{figure.value:.0f}"
    return str(figure) if math.isnan(spread) else f"{figure.value:.3f} ± {spread:.3f}"


def _csv_row(cell: Compared) -> tuple[object, ...]:
    paper, ours = cell.paper.figure if cell.paper else NOTHING, cell.ours or NOTHING
    values = (round(v) if _is_count(cell) and not math.isnan(v) else v for v in (paper.value, ours.value))
    reason = f"{cell.reason}. To run it: {cell.command}" if cell.command else cell.reason
    further = (paper.low, paper.high, cell.paper.spread if cell.paper else None, ours.low, ours.high, cell.spread)
    return (cell.table, cell.dataset, cell.row, *values, cell.status, reason, *further, cell.n, cell.command)


def _markdown(table: Table) -> str:
    header, *rows = ([re.sub(r"[\\|*_`<>\[\]]", r"\\\g<0>", text) for text in row] for row in table.grid())
    lines = ("| " + " | ".join(row) + " |\n" for row in [header, ["---"] * len(header), *rows])
    return f"## {table.title}\n\n{''.join(lines)}"


def _latex(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\~^±&%$#_{}]", lambda match: LATEX.get(match[0], "\\" + match[0]), text)

    header, *rows = ("{}" + " & ".join(map(escaped, row)) + " \\\\\n" for row in table.grid())
    return (
        f"\\begin{{table}}\n\\caption{{{table.title}}}\n\\scriptsize\n"
        f"\\begin{{tabular}}{{l{'lll' * len(table.datasets)}}}\n"
        f"\\hline\n{header}\\hline\n{''.join(rows)}\\hline\n\\end{{tabular}}\n\\end{{table}}\n"
    )
