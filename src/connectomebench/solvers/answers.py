"""The `answers` solver: replies that were made elsewhere, in a file."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import read_text, require_file
from connectomebench.core.records import NO, YES, Reply, Task
from connectomebench.core.tables import MAX_TABLE_BYTES, Row, column_name, read_table
from connectomebench.solvers.base import Answerer

REPLY_COLUMNS = ("reply", "verdict", "prediction")
BESIDE_ANSWER = {"id", "answer", "probability", "task", "dataset", ""}
"""The exported dataset has the right answers under `answer`, so that column counts only among these."""
MOST_NAMED = 5


class Answers(Answerer):
    service: ClassVar[str] = "elsewhere"
    reads_prompts: ClassVar[bool] = False
    sees_both_orders: ClassVar[bool] = False

    file: str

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
        # The larger is that of the verdict, whether the file gives that or the probability of yes.
        sureness = None if probability is None else max(probability, 1 - probability)
        return Reply({"true": YES, "false": NO, "0": NO}.get(text.lower(), text), confidence=sureness)


def read_answers(path: Path) -> dict[str, Given]:
    """By id. A row with an empty reply is an id all the same."""
    rows = list(_rows(path))
    column, given, repeated = _reply_column(path, {name for row in rows for name in row.cells}), {}, []
    for row in rows:
        name = row.text("id").lower()
        if name in given:
            repeated.append(name)
        given[name] = Given(row.cells.get(column, ""), _probability(row))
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


def _probability(row: Row) -> float | None:
    if not row.cells.get("probability"):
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
            yield from read_table(path, ["id"])
            return
    for line, record in records:
        cells = {column_name(name): "" if value is None else str(value).strip() for name, value in record.items()}
        yield Row(path, line, {name: "" if text == "nan" else text for name, text in cells.items()}, ",")


def _json_records(path: Path) -> Iterator[tuple[int, Mapping[str, object]]]:
    for number, line in enumerate(read_text(path, MAX_TABLE_BYTES).split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            example = '{"id": "...", "reply": "..."}'
            raise BadInputError(f"{path}, row {number}: not a JSON object; write one on each line, as in {example}")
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
