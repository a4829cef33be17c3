"""What every source does: it reads its inputs, and offers prep the things to make items of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.geometry import Mesh
from connectomebench.core.parallel import Workers
from connectomebench.core.records import Item, Subject
from connectomebench.core.study import DatasetSpec
from connectomebench.core.terminal import Tally, detail
from connectomebench.core.workspace import Workspace
from connectomebench.sources import fib25, snemi3d
from connectomebench.sources.segmentation import Omissions, Segmentation

Spec = TypeVar("Spec", bound=DatasetSpec)
DOWNLOADS = {"fib25": (fib25.LABELS, fib25.EM), "snemi3d": (snemi3d.LABELS, snemi3d.EM)}
"""By the name in `files_from`."""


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
    """Whether the edits are touching pairs of any truth, each of which gives one item."""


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
        return self.workspace.inputs(maker if maker in DOWNLOADS else f"{maker}-{study.seed}")

    @property
    def is_provided(self) -> bool:
        """Whether `provide_files` has nothing left to do."""
        return self.folder.exists() and not (self.spec.files_from in DOWNLOADS and self._missing())

    def provide_files(self) -> None:
        if self.spec.files_from in DOWNLOADS:
            self._download(self.spec.files_from)
        elif self.spec.files_from and not (self.folder / "em.npy").exists():
            from connectomebench.sources.phantom import PHANTOMS, write_phantom

            detail(f"  generating the synthetic {self.spec.files_from.replace('-', ' ')}")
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

    def _download(self, maker: str) -> None:
        """Only the files that the dataset names."""
        offered = {self.folder / download.name: download for download in DOWNLOADS[maker]}
        if unknown := [path for path in self._missing() if path not in offered]:
            names = " and ".join(path.name for path in offered)
            raise BadInputError(f'{self.where} names {unknown[0].name}, but files_from = "{maker}" gives {names}')
        for path in self._missing():
            offered[path].provide(self.folder)

    def _missing(self) -> list[Path]:
        return [path for path in self.paths() if path.parent == self.folder and not path.exists()]

    def _path(self, name: str) -> Path:
        return self.folder / Path(name).expanduser()
