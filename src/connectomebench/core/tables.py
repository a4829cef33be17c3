"""Tables: read as people and spreadsheets save them, written so that no cell can act as a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import read_text, replacing, require_file

MAX_TABLE_BYTES, MAX_WORKBOOK_BYTES = 500 * 10**6, 50 * 10**6
SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
SPREADSHEET_DIGITS = 15
UNREADABLE = "\N{REPLACEMENT CHARACTER}"
SAVE_AGAIN = "save the table as CSV UTF-8"
OPEN_QUOTE = 'opens a quotation mark that takes in the next rows; close it, and write "" for one within'


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    separator: str

    def error(self, problem: str) -> BadInputError:
        return BadInputError(f"{self.path}, row {self.line}: {problem}")

    def text(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.error(f"{column} is empty; fill it in or delete the row")
        if UNREADABLE in self.cells[column]:
            raise self.error(f"{column} is not UTF-8 text; {SAVE_AGAIN}")
        return self.cells[column]

    def name(self, column: str) -> str:
        """An id that may be any text, but not a long number that a spreadsheet has rounded."""
        value = self.text(column).removeprefix("'")
        if re.fullmatch(rf"\d([.,]\d+)?e\+\d+|\d{{{SPREADSHEET_DIGITS + 1},}}[.,]0+", value, re.IGNORECASE):
            raise self.error(
                f"{column} is {value}: a spreadsheet has rounded this id. "
                "Take the ids from the original again, with the column formatted as text"
            )
        return re.sub(rf"^(\d{{1,{SPREADSHEET_DIGITS}}})[.,]0+$", r"\1", value)

    def id(self, column: str) -> int:
        value = self.name(column)
        if not re.fullmatch(r"[0-9]{1,20}", value):
            raise self.error(f"{column} is '{value}'; write the whole id in digits only")
        return int(value)

    def number(self, column: str) -> float:
        value = self.text(column)
        # 1,234 could be a thousand or a fraction, and so could 1.234 where semicolons hint at a decimal comma.
        marks = ",." if self.separator == ";" else ","
        ambiguous = re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}", value)
        try:
            number = math.nan if ambiguous else float(value.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error(f"{column} is '{value}'; write a plain number, without thousands separators")
        return number


def read_table(path: Path, columns: Sequence[str], id_pattern: str = "") -> list[Row]:
    """The rows below the first line that names all these columns, in any case, order and separator.

    With the pattern of the column `id`, rows are noticed even between two stray quotation marks that make valid CSV.
    """
    # What is not UTF-8 matters only in a cell that is used.
    text = _sheet_as_csv(path) if path.suffix.lower() == ".xlsx" else read_text(path, MAX_TABLE_BYTES, "replace")
    lines = io.StringIO(text).readlines()
    best: list[str] = []
    for start, line in enumerate(lines[:MAX_LINES_ABOVE_HEADER]):
        for separator in SEPARATORS:
            header = [column_name(cell) for cell in line.split(separator)]
            if set(columns) <= set(header):
                return list(_rows(path, lines, start, separator, id_pattern))
            best = max(best, [name for name in columns if name in header], key=len)
    if UNREADABLE in text and not best:
        raise BadInputError(f"{path}: not UTF-8 text; {SAVE_AGAIN}")
    missing = ", ".join(name for name in columns if name not in best)
    raise BadInputError(f"{path}: no column {missing}; the header must name {', '.join(columns)}")


def _sheet_as_csv(path: Path) -> str:
    """Of a workbook's first sheet."""
    import pandas as pd

    def exact(cell: object) -> object:
        """A number that is too long to have been kept whole is shown as what it is."""
        return f"{cell:.5E}" if isinstance(cell, int | float) and abs(cell) >= 10**SPREADSHEET_DIGITS else cell

    require_file(path, MAX_WORKBOOK_BYTES)
    try:
        sheet = pd.read_excel(path, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except Exception as error:  # It has many kinds of error for a damaged file.
        raise BadInputError(f"{path}: cannot be read as a workbook ({error}); {SAVE_AGAIN}") from None
    return str(sheet.map(exact).to_csv(index=False, header=False, sep="\t"))


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().strip('"').strip().lower())


def _rows(path: Path, lines: list[str], start: int, separator: str, id_pattern: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_TABLE_BYTES)  # A cell may hold a model's whole reply.
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        header = [column_name(cell) for cell in next(reader)]
        end = start + reader.line_num
        if not _is_closed(lines[start:end], separator):
            raise BadInputError(f"{path}, row {start + 1}: the header {OPEN_QUOTE}")
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise BadInputError(f"{path}: two columns are named {twice[0]}; rename or delete one")
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            first, end = end, start + reader.line_num
            row = Row(path, end, dict(zip(header, cells, strict=False)), separator)
            if not _is_closed(lines[first:end], separator) or (id_pattern and _holds_another_id(row, id_pattern)):
                column = next((name for name, text in row.cells.items() if "\n" in text), "a cell")
                raise BadInputError(f"{path}, row {first + 1}: {column} {OPEN_QUOTE}")
            if any(cells[len(header) :]):
                raise row.error(f"has more cells than the header; put quotes around text with '{separator}'")
            if any(cells) and list(map(column_name, cells)) != header:
                yield row
    except csv.Error as error:
        raise BadInputError(f"{path}, row {start + reader.line_num}: not CSV: {error}") from None


def _is_closed(record: list[str], separator: str) -> bool:
    """After a quotation mark that is left open, CSV takes the next lines for part of the cell."""
    if not any(line.strip() for line in record[1:]):
        return True
    try:
        list(csv.reader([*record[:-1], record[-1].rstrip()], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _holds_another_id(row: Row, id_pattern: str) -> bool:
    further_row = rf'(?im)\n(?:.*[{SEPARATORS}])?[ "]*({id_pattern})[ "]*(?:[{SEPARATORS}]|$)'
    return any(name != row.cells.get("id") for text in row.cells.values() for name in re.findall(further_row, text))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, 6)
    if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value) and not re.fullmatch(r"-\d+", value):
        return "'" + value
    return value
