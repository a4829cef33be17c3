"""The keys of a `connectomebench2` dataset, and what was published on it."""

from typing import Annotated, Literal

from pydantic import Field, PrivateAttr

from connectomebench.core.records import Part, Subject, Task
from connectomebench.core.settings import AnyCase
from connectomebench.core.study import DatasetSpec
from connectomebench.sources.published.spec import Publication

REPOSITORY = "jeffbbrown2/ConnectomeBench2"
ORIGINS = {"mouse": "MICrONS", "fly": "FlyWire (non-commercial)", "human": "H01", "zebrafish": "Fish1"}
PUBLISHED = {
    "ViT-B": (0.970, 0.930),
    "ViT-B, EM only": (0.942, 0.911),
    "experts": (0.930, 0.841),
    "Qwen3.5-9B, EM only": (0.500, 0.529),
    "Qwen3.5-9B, EM only, 4 shots": (0.587, 0.573),
    "Qwen3.5-9B, EM only, LoRA": (0.946, 0.902),
}
"""Balanced accuracy on split and on merge errors. docs/connectomebench2.md has their sources."""

Rows = Annotated[int, Field(ge=2, multiple_of=2, strict=True)]


class ConnectomeBench2Spec(DatasetSpec, Publication):
    source: Literal["connectomebench2"]
    species: Annotated[Literal["mouse", "fly", "human", "zebrafish"], AnyCase]
    repository: str = Field(default=REPOSITORY, pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    revision: str | None = "v2"
    rows: Rows = 200
    """Of each task, half with each answer."""
    train_rows: Rows = 1000
    subjects = (Subject.SPLIT, Subject.MERGE)
    has_meshes = False
    _part: Part = PrivateAttr(Part.TEST)

    @property
    def part(self) -> Part:
        return self._part

    def training_parts(self) -> dict[Part, DatasetSpec]:
        rows = {Part.TRAIN: self.train_rows, Part.VALIDATION: self.rows} if self.part is Part.TEST else {}
        return {part: self._for_training(part, count) for part, count in rows.items()}

    def _for_training(self, part: Part, rows: int) -> DatasetSpec:
        spec = self.model_copy(update={"name": f"{self.name}.{part}", "rows": rows})
        spec._part = part
        return spec

    @property
    def has_em(self) -> bool:
        return True

    @property
    def has_choices(self) -> bool:
        return False

    @property
    def terms(self) -> str:
        return self.licence or f"pictures by ConnectomeBench2's authors, on the terms of {ORIGINS[self.species]}"

    @property
    def published_scores(self) -> dict[str, dict[Task, float]]:
        tasks = (Task.SPLIT_BINARY, Task.MERGE_BINARY)
        return {name: dict(zip(tasks, figures, strict=True)) for name, figures in PUBLISHED.items()}

    def known_count(self, subject: Subject) -> int:
        return self.rows // 2
