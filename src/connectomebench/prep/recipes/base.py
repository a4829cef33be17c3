"""What every recipe does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from connectomebench.files import digest
from connectomebench.prep.merge_errors import merge_shots
from connectomebench.prep.sampling import Sampling
from connectomebench.prep.scenes import Sampler
from connectomebench.prep.split_errors import split_shots
from connectomebench.records import Item
from connectomebench.sources.segmentation import Edit, Edits, Segmentation
from connectomebench.study import SAMPLING, DatasetSpec
from connectomebench.workspace import Workspace

Spec = TypeVar("Spec", bound=DatasetSpec)


@dataclass
class Recipe(ABC, Generic[Spec]):
    workspace: Workspace
    spec: Spec

    @abstractmethod
    def inputs(self) -> dict[str, str]:
        """The hash or revision of each input. Quick, since every run asks."""

    def check(self) -> None:
        """Refuses bad input before any dataset is worked on."""

    @abstractmethod
    def sampling(self, subject: str) -> Sampling[Any]: ...

    def notes(self, items: list[Item]) -> Iterator[str]:
        return iter(())

    def paths(self) -> list[Path]:
        """The user's files and folders that it reads, for a container to mount."""
        return []

    @property
    def lacking(self) -> dict[str, str]:
        return {}

    @property
    def stand_in(self) -> str:
        return "synthetic data" if self.spec.synthetic else ""

    @property
    def where(self) -> str:
        return f"{self.workspace.study.path}: dataset '{self.spec.name}'"

    @cached_property
    def content(self) -> str:
        """The key of the inputs and of how they are read."""
        return digest(SAMPLING, self.spec.model_dump(exclude={"name", "species", "unscored_classes"}), self.inputs())

    def _path(self, name: str) -> Path:
        return self.workspace.inputs(self.spec) / Path(name).expanduser()

    def _key(self, subject: str) -> str:
        return digest(self.content, subject, self.workspace.study.protocol, self.workspace.study.seed)

    def _edit_sampling(self, subject: str, source: Segmentation, edits: Edits) -> Sampling[Edit]:
        study = self.workspace.study
        sampler = Sampler(source, self.workspace.meshes, study.rules, study.seed)
        make_items = partial(_edit_items, sampler, subject)
        label = f"{self.spec.name}, {subject} errors"
        return Sampling(label, self._key(subject), edits.usable, make_items, study.max_edits, edits.left_out)


def _edit_items(sampler: Sampler, subject: str, edit: Edit) -> tuple[Item, ...]:
    shots = split_shots if subject == "split" else merge_shots
    return sampler.items(subject, edit, shots(sampler, edit))
