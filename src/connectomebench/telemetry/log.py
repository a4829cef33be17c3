"""The two logs, appended a row at a time so that a kill loses at most that row."""

import csv
from dataclasses import astuple, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path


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


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def append(folder: Path, entry: Sample | StageRecord) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / FILES[type(entry)]).open("a", encoding="utf-8", newline="") as file:
        header = [] if file.tell() else [[column.name for column in fields(entry)]]
        csv.writer(file).writerows([*header, astuple(entry)])
