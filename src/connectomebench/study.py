"""The study file: everything that can change a number. docs/own-data.md lists its keys."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from connectomebench.errors import BadInputError, suggest
from connectomebench.files import digest, read_text
from connectomebench.protocol import PROTOCOLS, Protocol
from connectomebench.records import SEGMENT_CLASSES, Task

SHIPPED = Path(__file__).parent / "studies"
MAX_STUDY_BYTES = 10**6
MAX_VOTES = 1000

SAMPLING = 2
"""Raise this when the same inputs would give other items or questions, or a paid solver's version rises."""


def _plain_name(name: object) -> object:
    if isinstance(name, str) and not re.fullmatch(r"\w[\w.+-]{0,79}", name):
        raise ValueError("it names a folder, so use up to 80 letters, digits and . _ + -")
    return name


def whole_id(value: object) -> str:
    """An id as text. A float has lost digits already."""
    if not isinstance(value, int | str) or not re.fullmatch(r"[0-9]{1,20}", str(value)):
        raise ValueError(f"expected a whole id in digits, found {value!r}")
    return str(value)


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
SourceInAnyCase = BeforeValidator(
    lambda entry: entry | {"source": str(entry.get("source")).strip().lower()} if isinstance(entry, dict) else entry
)
Name = Annotated[str, BeforeValidator(_plain_name)]
Word = Annotated[str, AnyCase]
Count = Annotated[int, Field(gt=0, strict=True)]
Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Tasks = Annotated[tuple[Annotated[Task, AnyCase], ...], Field(min_length=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class VoxelSize(Settings):
    x: Length
    y: Length
    z: Length

    @property
    def xyz(self) -> tuple[float, float, float]:
        return (self.x, self.y, self.z)


class _DatasetSpec(Settings):
    name: Name
    species: str = Field(min_length=1)
    synthetic: bool = False
    files_from: Literal["fib25", "phantom"] | None = None
    """Downloads or generates the files, and looks for them there instead of beside the study."""
    unscored_classes: tuple[Word, ...] = ()
    subjects: ClassVar[tuple[str, ...]] = ("segment", "split", "merge")

    @model_validator(mode="after")
    def _known_classes(self) -> Self:
        for name in set(self.unscored_classes) - set(SEGMENT_CLASSES.values()):
            raise ValueError(f"unscored_classes has '{name}'; {suggest(name, SEGMENT_CLASSES.values())}")
        return self


class VolumesSpec(_DatasetSpec):
    source: Literal["volumes"]
    automatic: str
    proofread: str
    axes: Annotated[Literal["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"], AnyCase]
    voxel_nm: VoxelSize
    min_piece_um3: Length = 0.005
    grow_voxels: int = Field(default=1, ge=0, le=20)
    subjects = ("split", "merge")


class MeshesSpec(_DatasetSpec):
    source: Literal["meshes"]
    labels: str
    nm_per_unit: Length = 1.0
    subjects = ("segment",)


class Publication(Settings):
    """Where the paper's dataset is: on Hugging Face, or in a folder that holds a copy."""

    repository: str = Field(default="jeffbbrown2/ConnectomeBench", pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    revision: str | None = None
    folder: str | None = None


class PublishedSpec(_DatasetSpec, Publication):
    source: Literal["published"]
    species: Annotated[Literal["fly", "mouse"], AnyCase]


class CavePlace(Settings):
    datastack: Name
    server: str = Field(default="https://global.daf-apis.com", pattern=r"^https?://[^@\s]+$")
    version: Count | None = None
    timestamp: AwareDatetime | None = None
    nucleus_table: str = "nucleus_detection_v0"


class CaveSpec(_DatasetSpec, CavePlace):
    source: Literal["cave"]
    neuron_table: str | None = None
    neuron_column: str = "pt_root_id"
    neurons: Count = Field(default=200, le=200_000)
    root_ids: tuple[Annotated[str, BeforeValidator(whole_id)], ...] = ()
    published_edits: Publication | None = None
    labels: str | None = None
    max_segments: Count | None = None
    min_vertices: Count = 1000

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if sum(map(bool, (self.neuron_table, self.root_ids, self.published_edits))) != 1:
            raise ValueError("give exactly one of neuron_table, root_ids and published_edits")
        if not self.version and (self.neuron_table or not self.timestamp):
            raise ValueError("pin the data: give version, or with root_ids or published_edits a timestamp")
        if self.published_edits and self.species not in ("fly", "mouse"):
            raise ValueError("published_edits has the species fly and mouse only")
        return self


DatasetSpec = VolumesSpec | MeshesSpec | PublishedSpec | CaveSpec
SOURCES: dict[str, type[DatasetSpec]] = {
    "volumes": VolumesSpec,
    "meshes": MeshesSpec,
    "published": PublishedSpec,
    "cave": CaveSpec,
}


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
    datasets: tuple[Annotated[DatasetSpec, Field(discriminator="source"), SourceInAnyCase], ...] = ()
    solvers: tuple[SolverSpec, ...] = ()
    neurd: dict[str, Any] = Field(default={})
    """The NEURD baseline checks these itself."""
    path: Path = Field(default=Path("study.toml"), exclude=True)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.datasets and not self.neurd:
            raise ValueError("datasets is missing; add a [[datasets]] entry")
        names = [dataset.name for dataset in self.datasets]
        for dataset in self.datasets:
            if [name.lower() for name in names].count(dataset.name.lower()) > 1:
                raise ValueError(f"two datasets are named '{dataset.name}'; rename one")
            if not self.tasks_of(dataset):
                raise ValueError(f"tasks has none that the {dataset.source} dataset '{dataset.name}' can give")
        for solver in self.solvers:
            for name in set(solver.datasets or ()) - set(names):
                raise ValueError(f"solver '{solver.label}' has the dataset '{name}'; {suggest(name, names)}")
            for task in set(solver.tasks or ()) - set(self.tasks):
                raise ValueError(f"solver '{solver.label}' has the task '{task}'; add it to the study's tasks")
        return self

    @property
    def rules(self) -> Protocol:
        return PROTOCOLS[self.protocol]

    @property
    def folder(self) -> Path:
        return self.path.parent

    def with_all_edits(self) -> "Study":
        solvers = tuple(solver.model_copy(update={"max_edits": None}) for solver in self.solvers)
        return self.model_copy(update={"solvers": solvers})

    def tasks_of(self, dataset: DatasetSpec) -> tuple[Task, ...]:
        return tuple(task for task in Task if task in self.tasks and task.subject in dataset.subjects)

    def settings_of(self, dataset: DatasetSpec) -> str:
        """The key of all that shapes a dataset's items, apart from the content of its files."""
        spec = dataset.model_dump(exclude={"unscored_classes"})
        return digest(self.format, spec, self.protocol, self.seed, self.max_edits, self.tasks_of(dataset))


def load_study(name_or_path: str | Path) -> Study:
    """Reads a study file, or the shipped study of that name."""
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.toml"))}
        if str(name_or_path) not in shipped:
            raise BadInputError(f"{path}: no such study file; the shipped studies are {', '.join(shipped)}")
        path = shipped[str(name_or_path)]
    try:
        fields = tomllib.loads(read_text(path, MAX_STUDY_BYTES))
    except tomllib.TOMLDecodeError as error:
        hint = 'text needs straight "quotes", and paths forward slashes'
        raise BadInputError(f"{path}: not valid TOML: {error}; {hint}") from None
    return validated(Study, fields | {"path": path.absolute()}, where=str(path))


S = TypeVar("S", bound=BaseModel)


def validated(model: type[S], fields: dict[str, Any], where: str) -> S:
    """Builds settings from what a user wrote, or says in one message what is wrong with it."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise BadInputError(f"{where}: {_explain(first, model)}") from None


def _explain(problem: ErrorDetails, model: type[BaseModel]) -> str:
    place = "".join(_steps(problem["loc"])).lstrip(".")
    match problem["type"]:
        case "extra_forbidden":
            owners = {**SOURCES, "voxel_nm": VoxelSize, "published_edits": Publication}
            *parents, key = map(str, problem["loc"])
            owner = owners.get(parents[-1], model) if parents else model
            known = [name for name in owner.model_fields if name != "path"]
            if model is not Study:
                known += SolverSpec.model_fields
            return f"{place} is not a known key; {suggest(key, known)}"
        case "missing":
            return f"{place} is missing; add it"
        case "union_tag_not_found" | "union_tag_invalid":
            return f"{place}.source must be one of: {', '.join(SOURCES)}"
        case "value_error":
            return f"{place}: {problem['ctx']['error']}".removeprefix(": ")
        case "tuple_type":
            return f"{place} must be a list; put it in square brackets"
        case "model_type":
            example = "x = 4, y = 4, z = 40" if place.endswith("voxel_nm") else "key = value, ..."
            return f"{place} is {problem['input']!r}; write a table, as in {{ {example} }}"
    return f"{place} is {problem['input']!r}: {problem['msg'].replace('Input', 'it', 1)}"


def _steps(location: tuple[int | str, ...]) -> Iterator[str]:
    for before, step in zip((None, *location), location, strict=False):
        if isinstance(step, int):
            yield f"[{step + 1}]"
        elif not (isinstance(before, int) and step in SOURCES):
            yield f".{step}"
