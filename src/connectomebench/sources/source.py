"""What every source does: it reads its inputs, and offers prep the things to make items of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from connectomebench.core.files import digest
from connectomebench.core.geometry import Mesh
from connectomebench.core.parallel import Workers
from connectomebench.core.records import Item, Subject
from connectomebench.core.study import DatasetSpec
from connectomebench.core.terminal import Tally, say
from connectomebench.core.workspace import Workspace
from connectomebench.sources.fib25 import write_fib25
from connectomebench.sources.segmentation import Omissions, Segmentation

Spec = TypeVar("Spec", bound=DatasetSpec)


class LackingError(Exception):
    """A source lacks one subject, which costs only that subject's cells."""


class WholeSegment(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def neuron(self) -> str: ...
    @property
    def letter(self) -> str: ...
    @property
    def content(self) -> str: ...
    def link(self, mesh: Mesh) -> str: ...
    def mesh(self) -> Mesh: ...


@dataclass(frozen=True)
class Offer:
    """A subject's candidates: whole segments, edits with their `segmentation`, or entries with their `importer`."""

    candidates: Sequence[Any]
    left_out: Omissions = field(default_factory=Omissions)
    """What the source has set aside itself."""
    segmentation: Segmentation | None = None
    importer: Callable[[Any], tuple[Item, ...]] | None = None
    """Makes the items of an entry that comes as finished pictures."""
    threads: int = 1
    """In each worker, for work that waits on a server."""
    most_workers: int | None = None
    most_faulty: float = 1
    """The share of all entries that may be faulty. One always may."""
    is_for_training: bool = False
    """Whether the edits are all touching pairs, each of which gives one item."""


@dataclass
class Source(ABC, Generic[Spec]):
    workspace: Workspace
    spec: Spec
    OPENING_S: ClassVar[float] = 0
    EDIT_S: ClassVar[float] = 0.05
    """Core-seconds. Those of downloads are guesses."""
    SCENES_PER_EDIT: ClassVar[int] = 2
    """That render must draw."""
    IS_OPTIONAL: ClassVar[bool] = False
    """Whether a study goes on where the dataset cannot be had, with the cause in each cell."""

    @property
    def folder(self) -> Path:
        """Where the dataset's relative paths start."""
        study, maker = self.workspace.study, self.spec.files_from
        if not maker:
            return study.folder
        return self.workspace.inputs(maker if maker == "fib25" else f"{maker}-{study.seed}")

    def provide_files(self) -> None:
        if self.spec.files_from == "fib25":
            write_fib25(self.folder)
        elif self.spec.files_from and not (self.folder / "em.npy").exists():
            from connectomebench.sources.phantom import PHANTOMS, write_phantom

            say(f"  generating the synthetic {self.spec.files_from.replace('-', ' ')}")
            phantom = PHANTOMS[self.spec.files_from]
            write_phantom(
                self.folder, self.workspace.study.seed + phantom.seed_offset, phantom.shape_zyx, phantom.per_class
            )

    @abstractmethod
    def inputs(self) -> dict[str, str]:
        """The hash or revision of each input. Quick, since every run asks."""

    def check(self) -> None:
        """Refuses bad input before any dataset is worked on."""

    def read(self, workers: Workers, tally: Tally) -> None:
        """Does what all subjects need first."""

    @abstractmethod
    def offer(self, subject: Subject) -> Offer:
        """Raises LackingError if the source has nothing on the subject."""

    def notes(self, items: list[Item]) -> Iterator[str]:
        return iter(())

    def warnings(self) -> Iterator[str]:
        """Reasons to doubt its items."""
        return iter(())

    def seconds(self, edits: Mapping[Subject, int], cores: int) -> float:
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
        return self.folder / Path(name).expanduser()
