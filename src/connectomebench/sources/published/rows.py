"""The rows of the dataset's plain files. Any surprise is named with its file and row."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, ValidationError

from connectomebench.core.records import Subject
from connectomebench.core.settings import whole_id
from connectomebench.core.terminal import say
from connectomebench.sources.published.files import AbsentError, Files
from connectomebench.sources.segmentation import DamagedError

Id = Annotated[str, BeforeValidator(whole_id)]
Place = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class PublishedRow(BaseModel):
    model_config = ConfigDict(defer_build=True)


class SegmentRow(PublishedRow):
    proofread_root_id: Id
    current_root_id: Id
    xmin: FiniteFloat
    ymin: FiniteFloat
    zmin: FiniteFloat
    xmax: FiniteFloat
    ymax: FiniteFloat
    zmax: FiniteFloat
    unit: str = Field(pattern="^nm$")
    front_path: str
    side_path: str
    top_path: str
    label: str = Field(alias="class")


class MergeErrorRow(PublishedRow):
    operation_id: Id
    split_coords: Place
    neuron_with_merge_error: Id
    option_1_neuron_id: Id
    option_1_front_path: str
    option_1_side_path: str
    option_1_top_path: str
    option_2_neuron_id: Id
    option_2_front_path: str
    option_2_side_path: str
    option_2_top_path: str


class PublishedEdit(PublishedRow):
    neuron_id: Id
    operation_id: Id
    timestamp: int
    is_merge: bool
    interface_point: Place | None = None
    before_root_ids: list[Id]


class Views(PublishedRow):
    front: str
    side: str
    top: str


class Zoomed(PublishedRow):
    zoomed: Views


class ImagePaths(PublishedRow):
    options: dict[Id, Zoomed]


class FolderNote(PublishedRow):
    """A split-error folder's generation_metadata.json."""

    image_paths: ImagePaths


R = TypeVar("R", bound=PublishedRow)


def edit_records(files: Files, species: str, subject: Subject) -> Iterator[PublishedEdit]:
    """Joins, which repair split errors, or cuts. The file of one kind holds a few of the other."""
    name = f"{species}_256nm" if subject == Subject.SPLIT else f"merge_error_only_{species}"
    for where, line in lines(files, f"training_data/{name}.jsonl"):
        try:
            edit = parsed(line, PublishedEdit, where)
        except DamagedError as fault:
            say(f"  an edit record is left out: {fault}")
            continue
        if edit.is_merge == (subject == Subject.SPLIT):
            yield edit


def lines(files: Files, name: str) -> Iterator[tuple[str, bytes]]:
    """Each row, with where it is."""
    for number, line in enumerate(files.read(name).removeprefix(BOM_UTF8).splitlines(), 1):
        if line.strip():
            yield f"{files.where(name)}, row {number}", line


def record(files: Files, name: str, kind: type[R]) -> R:
    try:
        return parsed(files.read(name).removeprefix(BOM_UTF8), kind, files.where(name))
    except AbsentError as error:
        raise DamagedError(str(error)) from None


def parsed(text: bytes, kind: type[R], where: str) -> R:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
    field, found = ".".join(map(str, problem["loc"])), problem["input"]
    if problem["type"] == "missing" and isinstance(found, dict):
        raise DamagedError(f"{where}: expected the field {field}, found only {', '.join(found)}")
    if problem["type"] == "value_error":
        raise DamagedError(f"{where}: {field}: {problem['ctx']['error']}")
    raise DamagedError(f"{where}: {field or 'the row'}: expected otherwise ({problem['msg']}), found {_short(found)}")


def _short(value: Any) -> str:
    return repr(value)[:80]
