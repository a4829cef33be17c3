"""Where datasets come from. To add one kind, write its spec and its `Source` in a folder, and pair them in SOURCES."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Union

from pydantic import BeforeValidator, Field

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import read_text, whole_path
from connectomebench.core.settings import validated
from connectomebench.core.study import SHIPPED, DatasetSpec, Study
from connectomebench.core.workspace import Workspace
from connectomebench.sources.cave.source import FromCave
from connectomebench.sources.cave.spec import CaveSpec
from connectomebench.sources.connectomebench2.source import FromConnectomeBench2
from connectomebench.sources.connectomebench2.spec import ConnectomeBench2Spec
from connectomebench.sources.meshes import FromMeshes, MeshesSpec
from connectomebench.sources.published.source import FromPublished
from connectomebench.sources.published.spec import PublishedSpec
from connectomebench.sources.source import Source
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.spec import VolumesSpec

MAX_STUDY_BYTES = 10**6
SOURCES: dict[type[DatasetSpec], type[Source[Any]]] = {
    VolumesSpec: FromVolumes,
    MeshesSpec: FromMeshes,
    PublishedSpec: FromPublished,
    CaveSpec: FromCave,
    ConnectomeBench2Spec: FromConnectomeBench2,
}
SourceInAnyCase = BeforeValidator(
    lambda entry: entry | {"source": str(entry.get("source")).strip().lower()} if isinstance(entry, dict) else entry
)
AnySpec = Annotated[Union[*SOURCES], Field(discriminator="source"), SourceInAnyCase]  # type: ignore[valid-type]


class SourcedStudy(Study):
    """A study in which each dataset has the keys of its source."""

    datasets: tuple[AnySpec, ...] = ()


def source_for(workspace: Workspace, spec: DatasetSpec) -> Source[Any]:
    return SOURCES[type(spec)](workspace, spec)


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
    return validated(SourcedStudy, fields | {"path": whole_path(path)}, where=str(path))
