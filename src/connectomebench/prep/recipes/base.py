"""What every recipe does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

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


class LackingError(Exception):
    """A source lacks one subject, which costs only that subject's cells."""


@dataclass
class Recipe(ABC, Generic[Spec]):
    workspace: Workspace
    spec: Spec
    OPENING_S: ClassVar[float] = 0
    EDIT_S: ClassVar[float] = 0.05
    """Core-seconds. Those of downloads are guesses."""

    @abstractmethod
    def inputs(self) -> dict[str, str]:
        """The hash or revision of each input. Quick, since every run asks."""

    def check(self) -> None:
        """Refuses bad input before any dataset is worked on."""

    @abstractmethod
    def sampling(self, subject: str) -> Sampling[Any]:
        """Raises LackingError if the source has nothing on the subject."""

    def notes(self, items: list[Item]) -> Iterator[str]:
        return iter(())

    def seconds(self, edits: Mapping[str, int], cores: int) -> float:
        """For the plan: how long prep takes for so many of each subject."""
        return (self.OPENING_S + self.EDIT_S * sum(edits.values())) / min(cores, 2)

    def extras(self) -> list[str]:
        """Those that Make must install for it."""
        return []

    def paths(self) -> list[Path]:
        """The user's files and folders that it reads, for a container to mount."""
        return []

    @property
    def stand_in(self) -> str:
        return "synthetic data" if self.spec.synthetic else ""

    @property
    def where(self) -> str:
        return f"{self.workspace.study.path}: dataset '{self.spec.name}'"

    @cached_property
    def content(self) -> str:
        """The key of the inputs and of how they are read."""
        settings = self.spec.model_dump(exclude={"name", "species", "unscored_classes"})
        return digest(self.workspace.study.format, settings, self.inputs())

    def _path(self, name: str) -> Path:
        return self.workspace.inputs(self.spec) / Path(name).expanduser()

    def _key(self, subject: str) -> str:
        return digest(SAMPLING, self.content, subject, self.workspace.study.protocol, self.workspace.study.seed)

    def _edit_sampling(self, subject: str, source: Segmentation, edits: Edits) -> Sampling[Edit]:
        study = self.workspace.study
        sampler = Sampler(source, self.workspace.meshes, study.rules, study.seed)
        make_items = partial(_edit_items, sampler, subject)
        label = f"{self.spec.name}, {subject} errors"
        return Sampling(label, self._key(subject), edits.usable, make_items, study.max_edits, edits.left_out)


def _edit_items(sampler: Sampler, subject: str, edit: Edit) -> tuple[Item, ...]:
    shots = split_shots if subject == "split" else merge_shots
    return sampler.items(subject, edit, shots(sampler, edit))
