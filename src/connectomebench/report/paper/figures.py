"""What the paper printed, and how it ran each row."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from connectomebench.core.records import Task
from connectomebench.scoring.intervals import Interval
from connectomebench.solvers.registry import solver_class

TITLES = {
    "1": "Segments of each type",
    "2": "Segment type, balanced accuracy",
    "3": "Examples of split and merge errors",
    "4": "Split errors, binary",
    "5": "Split errors, multiple choice",
    "6": "Merge errors, binary",
    "7": "Merge errors, multiple choice",
    "H.8": "NEURD",
}
TASKS = dict(zip("24567", Task, strict=True))
SEGMENT_VOTES, OTHER_VOTES = 5, 10
FEWEST_ITEMS = {"Human": 45, "ResNet-50": 20}
FEWEST_MODEL_ITEMS = 95
"""A run on fewer items than about the paper's is partial: its wide interval would agree with anything."""

SETTINGS: dict[str, dict[str, Any]] = {
    "Claude Sonnet 4": {"kind": "anthropic", "model": "claude-sonnet-4-20250514"},
    "Claude Sonnet 3.7": {"kind": "anthropic", "model": "claude-3-7-sonnet-20250219"},
    "o4-mini": {"kind": "openai", "model": "o4-mini"},
    "GPT-4.1": {"kind": "openai", "model": "gpt-4.1"},
    "GPT-4o": {"kind": "openai", "model": "gpt-4o"},
    "InternVL-3": {"kind": "transformers", "model": "OpenGVLab/InternVL3-78B-hf", "tiling": False},
    "InternVL-3-8B": {"kind": "transformers", "model": "OpenGVLab/InternVL3-8B-hf"},
    "NVLM": {"kind": "vllm", "model": "nvidia/NVLM-D-72B", "trust_remote_code": True},
    "ResNet-50": {"kind": "resnet"},
    "Human": {"kind": "human"},
}


@dataclass(frozen=True)
class Printed:
    table: str
    dataset: str
    row: str
    figure: Interval
    spread: float
    """The standard deviation over folds, which ResNet rows have in place of an interval."""


def printed() -> list[Printed]:
    """Table 5 prints FlyWire's ResNet spread as 0.62; the file has 0.062."""
    import pandas as pd

    rows = pd.read_csv(Path(__file__).with_suffix(".csv"), dtype={"table": str}).itertuples(index=False)
    return [Printed(table, dataset, row, Interval(*figure), spread) for table, dataset, row, *figure, spread in rows]


def recipe(solver: str, task: Task) -> dict[str, Any]:
    """A sheet's settings when it was run as the paper ran that solver."""
    is_sampled = solver_class(SETTINGS[solver]["kind"]).is_random
    votes = SEGMENT_VOTES if task is Task.SEGMENT_TYPE else OTHER_VOTES
    return SETTINGS[solver] | {"votes": votes if is_sampled else 1}
