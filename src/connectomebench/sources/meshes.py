"""The `meshes` source: whole segments as mesh files, with a table of their types."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from connectomebench.core.errors import BadInputError, suggest
from connectomebench.core.files import digest, sha256
from connectomebench.core.geometry import Mesh
from connectomebench.core.records import Subject
from connectomebench.core.settings import Length
from connectomebench.core.study import DatasetSpec
from connectomebench.core.tables import Row, read_table
from connectomebench.sources.labels import ALL_LABELS, label_letter
from connectomebench.sources.mesh_files import check_mesh_file, read_mesh
from connectomebench.sources.source import Offer, Source

LEAST_SIZE_NM, LEAST_FACE_NM2 = 100, 1
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?")
"""How R, pandas, spreadsheets and people write that a value is not known."""


class MeshesSpec(DatasetSpec):
    source: Literal["meshes"]
    labels: str
    nm_per_unit: Length = 1.0
    subjects = (Subject.SEGMENT,)


@dataclass(frozen=True)
class LabelledMesh:
    id: str
    neuron: str
    letter: str
    path: Path
    nm_per_unit: float
    row: Row

    @property
    def content(self) -> str:
        return digest(sha256(self.path), float(self.nm_per_unit))

    def link(self, mesh: Mesh) -> str:
        return ""

    def mesh(self) -> Mesh:
        try:
            mesh = read_mesh(self.path, self.nm_per_unit)
        except BadInputError as error:
            raise self.row.error(str(error)) from None
        if mesh.bounds.diagonal_nm < LEAST_SIZE_NM or mesh.area_nm2 / len(mesh.faces) < LEAST_FACE_NM2:
            raise self.row.error(
                f"the mesh {self.path} is {max(mesh.bounds.size_nm):.3g} nm long, and finer than any microscope; "
                "set nm_per_unit in the study or in a column of that name: 1000 if it is in micrometres"
            )
        return mesh


def read_letter(row: Row) -> str:
    if not (label := row.cells.get("label")):
        raise row.error("label is empty; fill it in, or write unlabelled to label the segment later")
    if label.lower() in ("unlabelled", "unlabeled"):
        return ""
    if letter := label_letter(label):
        return letter
    raise row.error(f"the label '{label}' is unknown; {suggest(label.lower(), [*ALL_LABELS.values(), 'unlabelled'])}")


def mesh_path(row: Row) -> Path:
    """The row's `file`, which starts at the table's folder."""
    path = named_path(row)
    try:
        check_mesh_file(path)
    except BadInputError as error:
        raise row.error(str(error)) from None
    return path


def table_paths(table: Path) -> list[Path]:
    """The table and, once that can be seen, the meshes that it names."""
    return [table, *(map(named_path, read_table(table, ("file",))) if table.is_file() else ())]


def named_path(row: Row, column: str = "file") -> Path:
    return row.path.parent / Path(row.text(column).replace("\\", "/")).expanduser()


def labelled_meshes(table: Path, nm_per_unit: float) -> list[LabelledMesh]:
    segments: dict[str, LabelledMesh] = {}
    for row in read_table(table, ("segment_id", "file", "label")):
        name = row.name("segment_id")
        if name in segments:
            raise row.error(f"segment {name} is in row {segments[name].row.line} too; delete one of them")
        neuron = row.name("neuron_id") if _has(row, "neuron_id") else name
        if (scale := row.number("nm_per_unit") if _has(row, "nm_per_unit") else nm_per_unit) <= 0:
            raise row.error(f"nm_per_unit is {scale:g}; give a length above 0")
        segments[name] = LabelledMesh(name, neuron, read_letter(row), mesh_path(row), scale, row)
    if not segments:
        raise BadInputError(f"{table}: has no rows; add one for each segment")
    return list(segments.values())


def _has(row: Row, column: str) -> bool:
    return row.cells.get(column, "").lower() not in MISSING


class FromMeshes(Source[MeshesSpec]):
    @cached_property
    def segments(self) -> list[LabelledMesh]:
        return labelled_meshes(self._path(self.spec.labels), self.spec.nm_per_unit)

    def paths(self) -> list[Path]:
        return table_paths(self._path(self.spec.labels))

    def inputs(self) -> dict[str, str]:
        rows = [(row.id, row.neuron, row.letter, self.workspace.file_hash(row.path)) for row in self.segments]
        scales = {row.id: row.nm_per_unit for row in self.segments if row.nm_per_unit != self.spec.nm_per_unit}
        return {"labels and meshes": digest(sorted(rows))} | ({"nm_per_unit": digest(scales)} if scales else {})

    def offer(self, subject: Subject) -> Offer:
        return Offer(self.segments)
