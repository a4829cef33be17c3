"""The `answers` solver: replies that were made elsewhere, in a file."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import read_text, require_file
from connectomebench.core.records import NO, YES, Category, Reply, Task
from connectomebench.core.tables import MAX_TABLE_BYTES, Row, column_name, read_table
from connectomebench.solvers.base import Answerer
from connectomebench.tasks.parser import parse_answer
from connectomebench.tasks.splits import PUBLIC_ID

REPLY_COLUMNS = ("reply", "verdict", "prediction")
BESIDE_ANSWER = {"id", "answer", "probability", "task", "dataset", ""}
"""The exported dataset has the right answers under `answer`, so that column counts only among these."""
MOST_NAMED = 5
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}
"""As R, spreadsheets and pandas write an empty cell."""
FENCE = r"```\w*"
"""Markdown's, around a file that was copied from a chat."""
BLANK = re.compile(rf"\s*({FENCE}\s*)?")


class Answers(Answerer):
    described_as: ClassVar[str] = "answers that were made elsewhere"
    category: ClassVar[Category] = Category.FILE
    service: ClassVar[str] = "elsewhere"
    reads_prompts: ClassVar[bool] = False
    sees_both_orders: ClassVar[bool] = False

    file: str

    @property
    def answers_file(self) -> str:
        return self.file

    def paths(self) -> list[str]:
        return [self.file]

    def obstacle(self) -> str:
        return f"add the missing answers to {Path(self.file).name}"


@dataclass(frozen=True, slots=True)
class Given:
    text: str
    probability: float | None

    def reply(self, task: Task) -> Reply:
        text, probability = re.sub(r"^(-?\d)[.,]0+$", r"\1", self.text), self.probability
        if not task.is_binary:
            return Reply(text, confidence=probability)
        text = {"true": YES, "false": NO, "0": NO}.get(text.lower(), text)
        if probability is not None and parse_answer(text, (YES, NO)) != YES:
            probability = 1 - probability  # The file gives that of yes, and a reply holds that of its verdict.
        return Reply(text, confidence=probability)


def read_answers(path: Path) -> dict[str, Given]:
    """By id. A row with an empty reply is an id all the same."""
    rows = list(_rows(path))
    column, given, repeated = _reply_column(path, {name for row in rows for name in row.cells}), {}, []
    for row in rows:
        name = row.text("id").lower()
        if name in given:
            repeated.append(name)
        given[name] = Given(_reply(row, column), _probability(row))
    if repeated:
        raise BadInputError(f"{path}: has more than one row for {some_of(repeated)}; keep one reply for each id")
    return given


def some_of(ids: list[str]) -> str:
    names = list(dict.fromkeys(ids))
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(name[:60] for name in names[:MOST_NAMED]) + more


def _reply_column(path: Path, columns: set[str]) -> str:
    if not columns:
        raise BadInputError(f"{path}: has no rows")
    if named := [name for name in REPLY_COLUMNS if name in columns]:
        return named[0]
    if "answer" in columns and columns <= BESIDE_ANSWER:
        return "answer"
    raise BadInputError(f"{path}: has no column reply, verdict or prediction; give your model's answers that name")


def _reply(row: Row, column: str) -> str:
    """Generation gives a list of texts for each prompt, which a table holds as Python prints it."""
    text = row.cells.get(column, "")
    if not text.startswith("["):
        return "" if text.lower() in MISSING else text
    replies: object = text
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        replies = ast.literal_eval(text)
    if not isinstance(replies, list):
        return text
    if len(replies) > 1 or not all(isinstance(reply, str | int | float) for reply in replies):
        raise row.error(f"{column} is a list, and not of one text; keep one reply for each id")
    return str(replies[0]).strip() if replies else ""


def _probability(row: Row) -> float | None:
    if row.cells.get("probability", "").lower() in {*MISSING, "none"}:
        return None
    if not 0 <= (probability := row.number("probability")) <= 1:
        raise row.error(f"probability is {probability:g}; give a number from 0 to 1")
    return probability


def _rows(path: Path) -> Iterator[Row]:
    match path.suffix.lower():
        case ".parquet":
            records = _parquet_records(path)
        case ".jsonl" | ".ndjson" | ".json":
            records = _json_records(path)
        case _:
            rows = read_table(path, ["id"], PUBLIC_ID)
            yield from (row for row in rows if not re.fullmatch(FENCE, "".join(row.cells.values())))
            return
    for line, record in records:
        cells = {column_name(name): "" if value is None else str(value).strip() for name, value in record.items()}
        yield Row(path, line, cells, ",")


def _json_records(path: Path) -> Iterator[tuple[int, Mapping[str, object]]]:
    """Objects one after another, or an array of them."""
    text, values, end = read_text(path, MAX_TABLE_BYTES), [], 0
    advice = 'write an array of objects, or one on each line, as in {"id": "...", "reply": "..."}'
    while (start := next(BLANK.finditer(text, end)).end()) < len(text):
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise BadInputError(f"{path}: not JSON ({error}); {advice}") from None
        values += value if isinstance(value, list) else [value]
    for number, record in enumerate(values, 1):
        if not isinstance(record, dict):
            raise BadInputError(f"{path}, row {number}: not a JSON object; {advice}")
        yield number, record


def _parquet_records(path: Path) -> Iterator[tuple[int, Mapping[str, object]]]:
    """The file may be the exported one with a column added, so other columns are named but not read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    require_file(path, 100 * MAX_TABLE_BYTES)
    try:
        file = pq.ParquetFile(path)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index")]
        records = file.read([name for name in names if column_name(name) in {*REPLY_COLUMNS, *BESIDE_ANSWER}])
    except (pa.ArrowException, OSError) as error:
        raise BadInputError(f"{path}: cannot be read as Parquet ({error}); write it again") from None
    return enumerate((dict.fromkeys(names) | record for record in records.to_pylist()), 1)
