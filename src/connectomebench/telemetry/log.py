"""The two logs, appended a row at a time so that a kill loses at most that row."""

import csv
import io
from dataclasses import astuple, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from connectomebench.tables import csv_lines


@dataclass(frozen=True)
class Sample:
    time: str
    run: str
    stage: str
    cpu_percent: float
    memory_mb: float
    processes: int
    gpu_percent: float | None = None
    gpu_memory_mb: float | None = None


@dataclass(frozen=True)
class StageRecord:
    start: str
    run: str
    stage: str
    wall_s: float
    cpu_s: float
    peak_memory_mb: float
    done: int
    reused: int
    failed: int
    outcome: str


FILES = {Sample: "samples.csv", StageRecord: "stages.csv"}
Entry = TypeVar("Entry", Sample, StageRecord)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def append(folder: Path, entry: Sample | StageRecord) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / FILES[type(entry)]).open("a", encoding="utf-8", newline="") as file:
        header = [] if file.tell() else [[column.name for column in fields(entry)]]
        file.write(csv_lines([*header, astuple(entry)]))


def read(folder: Path, kind: type[Entry]) -> list[Entry]:
    path, adapter, entries = folder / FILES[kind], TypeAdapter(kind), []
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    for row in csv.DictReader(io.StringIO(text)):
        try:
            entries.append(adapter.validate_python({name: value for name, value in row.items() if value}))
        except ValidationError:
            continue  # Cut short by a kill or a full disk.
    return entries
