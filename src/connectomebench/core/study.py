"""The study file: everything that can change a number. docs/own-data.md lists its keys."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from connectomebench.core.errors import BadInputError, first_unknown
from connectomebench.core.files import digest
from connectomebench.core.proofreading import ProofreadSpec
from connectomebench.core.protocol import PROTOCOLS, Protocol
from connectomebench.core.records import SEGMENT_CLASSES, Task
from connectomebench.core.settings import AnyCase, Count, Name, Settings, Word

SHIPPED = Path(__file__).parents[1] / "studies"
MAX_VOTES = 1000
GUESSED_EDITS = 100

SAMPLING = 4
"""Raise this when the same inputs would give other items or questions, or a paid solver's version rises."""


Tasks = Annotated[tuple[Annotated[Task, AnyCase], ...], Field(min_length=1)]


class DatasetSpec(Settings):
    """The keys that every dataset takes. Each source adds its own."""

    name: Name
    source: str
    species: str = Field(min_length=1)
    synthetic: bool = False
    files_from: Literal["fib25", "phantom", "second-phantom"] | None = None
    """Downloads or generates the files, and looks for them there instead of beside the study."""
    unscored_classes: tuple[Word, ...] = ()
    subjects: ClassVar[tuple[str, ...]] = ("segment", "split", "merge")

    @model_validator(mode="after")
    def _known_classes(self) -> Self:
        if unknown := first_unknown(self.unscored_classes, SEGMENT_CLASSES.values()):
            raise ValueError(f"unscored_classes has {unknown}")
        return self

    @property
    def gives_items(self) -> bool:
        return True

    @property
    def volumes(self) -> dict[str, str]:
        """What the study names for each role, if the dataset is one of volumes."""
        return {}

    @property
    def name_in_paper(self) -> str:
        """Only of the paper's own pictures, whose scores are set beside its tables."""
        return ""

    def known_count(self, subject: str) -> int | None:
        """How many edits or segments it has, if that is known before prep."""
        return None


class SolverSpec(Settings):
    """The keys that every solver takes. The others are its own, and it checks them itself."""

    model_config = ConfigDict(extra="allow")

    kind: Word
    name: str | None = Field(default=None, pattern=r"^[^,\n]+$")
    prompts: tuple[Annotated[Name, AnyCase], ...] = Field(default=("description",), min_length=1)
    votes: Count = Field(default=1, le=MAX_VOTES)
    max_items: Count | None = None
    max_edits: Count | None = None
    tasks: Tasks | None = None
    datasets: tuple[str, ...] | None = None

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def label(self) -> str:
        return str(self.name or self.options.get("model") or self.kind)


class Study(Settings):
    format: Literal[1] = 1
    name: Name
    protocol: Annotated[Literal["paper", "strict"], AnyCase] = "strict"
    seed: int = Field(default=42, ge=0, strict=True)
    tasks: Tasks = tuple(Task)
    max_edits: Count | None = None
    templates: str | None = None
    audit: bool = True
    datasets: tuple[DatasetSpec, ...] = ()
    solvers: tuple[SolverSpec, ...] = ()
    neurd: dict[str, Any] = Field(default={})
    """The NEURD baseline checks these itself."""
    proofread: ProofreadSpec | None = None
    path: Path = Field(default=Path("study.toml"), exclude=True)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.datasets and not self.neurd:
            raise ValueError("datasets is missing; add a [[datasets]] entry")
        names = [dataset.name for dataset in self.datasets]
        for dataset in self.datasets:
            if [name.lower() for name in names].count(dataset.name.lower()) > 1:
                raise ValueError(f"two datasets are named '{dataset.name}'; rename one")
            if dataset.gives_items and not self.tasks_of(dataset):
                raise ValueError(f"tasks has none that the {dataset.source} dataset '{dataset.name}' can give")
        for solver in self.solvers:
            if unknown := first_unknown(solver.datasets or (), names):
                raise ValueError(f"solver '{solver.label}' has the dataset {unknown}")
            if absent := sorted(set(solver.tasks or ()) - set(self.tasks)):
                raise ValueError(f"solver '{solver.label}' has the task '{absent[0]}'; add it to the study's tasks")
        return self

    @model_validator(mode="after")
    def _can_be_proofread(self) -> Self:
        if not (wanted := self.proofread):
            return self
        specs = {dataset.name: dataset for dataset in self.datasets}
        if unknown := first_unknown((*wanted.train_on, *wanted.datasets), specs):
            raise ValueError(f"proofread has the dataset {unknown}")
        for name in (*wanted.train_on, *wanted.datasets):
            if "automatic" not in specs[name].volumes:
                raise ValueError(f"proofread needs label volumes, and '{name}' is from {specs[name].source}")
            if name in wanted.train_on and "proofread" not in specs[name].volumes:
                raise ValueError(f"proofread.train_on has '{name}', which has no proofread volume to learn from")
        if unknown := first_unknown(wanted.second_opinion, [s.label for s in self.solvers if s.kind != "human"]):
            raise ValueError(f"proofread.second_opinion has the solver {unknown}")
        return self

    @property
    def rules(self) -> Protocol:
        return PROTOCOLS[self.protocol]

    @property
    def folder(self) -> Path:
        return self.path.parent

    def dataset(self, name: str) -> DatasetSpec:
        specs = {spec.name: spec for spec in self.datasets}
        if unknown := first_unknown([name], specs):
            raise BadInputError(f"{self.path}: has no dataset {unknown}")
        return specs[name]

    def with_all_edits(self) -> "Study":
        solvers = tuple(solver.model_copy(update={"max_edits": None}) for solver in self.solvers)
        return self.model_copy(update={"solvers": solvers})

    def tasks_of(self, dataset: DatasetSpec) -> tuple[Task, ...]:
        subjects = dataset.subjects if dataset.gives_items else ()
        return tuple(task for task in Task if task in self.tasks and task.subject in subjects)

    def guessed_edits(self, dataset: DatasetSpec, subject: str, most: int | None = None) -> int:
        """For planning a dataset that has not been prepared. No limit applies to segments."""
        limits = () if subject == "segment" else (self.max_edits, most)
        return min(filter(None, (dataset.known_count(subject), *limits)), default=GUESSED_EDITS)

    def settings_of(self, dataset: DatasetSpec) -> str:
        """The key of all that shapes a dataset's items, apart from the content of its files."""
        spec = dataset.model_dump(exclude={"unscored_classes"})
        return digest(self.format, spec, self.protocol, self.seed, self.max_edits, self.tasks_of(dataset))
