"""What each stage used, from the telemetry."""

from dataclasses import MISSING, fields
from pathlib import Path

import pandas as pd

from connectomebench.telemetry.log import FILES, Sample, StageRecord


def main_runs(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The record and samples of each stage's run that did the most work, since a rerun says nothing about cost."""
    records, samples = _read(folder, StageRecord), _read(folder, Sample)
    most = records.sort_values(["done", "start"]).drop_duplicates("stage", keep="last")
    stages = records[["stage"]].drop_duplicates().merge(most)
    return stages, samples.merge(stages[["run", "stage"]])


def _read(folder: Path, kind: type[Sample | StageRecord]) -> pd.DataFrame:
    """Without the rows that a kill or a full disk has cut short."""
    path, columns = folder / FILES[kind], fields(kind)
    if not path.exists() or not path.stat().st_size:
        return pd.DataFrame(columns=[column.name for column in columns])
    table = pd.read_csv(path, dtype=str, on_bad_lines="skip", encoding_errors="replace")
    numbers = {c.name: pd.to_numeric(table[c.name], errors="coerce") for c in columns if c.type is not str}
    return table.assign(**numbers).dropna(subset=[column.name for column in columns if column.default is MISSING])
