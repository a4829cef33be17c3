"""Prep for NEURD: a folder for each segment, with its mesh and synapses."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import digest, write_json
from connectomebench.core.geometry import Mesh
from connectomebench.core.records import FORMAT
from connectomebench.core.terminal import Tally, progress, say
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.neurd.cohort import INFERRED, Origin, cohort_of
from connectomebench.neurd.settings import Neurd
from connectomebench.neurd.synapses import write_synapses
from connectomebench.sources.cave.events import MergeEvent
from connectomebench.sources.mesh_files import write_mesh
from connectomebench.sources.segmentation import LeftOutError

MESH, SYNAPSES = "mesh.off", "synapses.csv"
RANDOM_POINTS = 500
MAX_EVENT_DISTANCE_NM = 5000


@dataclass(frozen=True)
class Segment:
    id: str
    events: list[MergeEvent]
    key: str = ""
    faces: int = 0
    random_points_nm: tuple[tuple[float, ...], ...] = ()
    sizes: tuple[int, ...] = ()
    """Of its files, to tell that they are whole."""
    problem: str = ""


@dataclass(frozen=True)
class Inputs:
    cohort: str
    release: str
    stand_in: str
    segments: list[Segment]
    format: int = FORMAT

    @property
    def is_papers_cohort(self) -> bool:
        return self.cohort == INFERRED


def folder_of(workspace: Workspace, key: str) -> Path:
    return workspace.neurd_segment(key)


def prepare_inputs(workspace: Workspace, settings: Neurd, tally: Tally) -> None:
    cohort, segments = cohort_of(workspace, settings), []
    with progress("segments", len(cohort.origins)) as advance:
        for name, origin in cohort.origins.items():
            events = [event for event in cohort.events if event.segment == name]
            key = digest(origin.key, settings.faces, settings.geometry_only)
            folder = folder_of(workspace, key)
            segment = read_record(folder / "segment.json", Segment)
            if segment and (segment.events, segment.sizes) == (events, _sizes(folder)):
                tally.reused += 1
            else:
                try:
                    segment = _write(folder, origin, events, settings, workspace.study.seed)
                    tally.done += 1
                except LeftOutError as reason:
                    if settings.events:
                        raise BadInputError(f"{settings.table(workspace.study)}: {reason}") from None
                    say(f"  {name}: {reason}")
                    segment = Segment(str(name), events, problem=str(reason))
                    tally.failed += 1
            segments.append(segment)
            advance(1)
    write_json(workspace.neurd_inputs, Inputs(cohort.description, cohort.release, cohort.stand_in, segments))


def decimated(mesh: Mesh, faces: int) -> Mesh:
    if not faces or len(mesh.faces) <= faces:
        return mesh
    if missing := machine.missing_extra("neurd", "pymeshlab"):
        raise UnavailableError(f"decimation {missing}")
    import pymeshlab

    meshes = pymeshlab.MeshSet()
    meshes.add_mesh(pymeshlab.Mesh(mesh.vertices_nm.astype(float), mesh.faces))
    if not hasattr(meshes, "meshing_decimation_quadric_edge_collapse"):
        raise UnavailableError("pymeshlab cannot load its filters: install libopengl0 and libgl1, or use RUNNER=docker")
    meshes.meshing_remove_null_faces()  # Real meshes have some, and decimation crashes on them.
    meshes.meshing_remove_duplicate_faces()
    meshes.meshing_decimation_quadric_edge_collapse(targetfacenum=faces, preservenormal=True)
    return Mesh.of(meshes.current_mesh().vertex_matrix(), meshes.current_mesh().face_matrix())


def _write(folder: Path, origin: Origin, events: list[MergeEvent], settings: Neurd, seed: int) -> Segment:
    mesh, name = origin.mesh(), events[0].segment
    for event in events:
        if (distance := np.linalg.norm(mesh.vertices_nm - event.point_nm, axis=1).min()) > MAX_EVENT_DISTANCE_NM:
            raise LeftOutError(f"event {event.id} lies {distance:.0f} nm from its mesh; check the units of both")
    write_synapses(folder / SYNAPSES, name, [] if settings.geometry_only else origin.synapses(mesh))
    smaller = decimated(mesh, settings.faces)
    write_mesh(folder / MESH, smaller)
    say(f"  {name}: {len(mesh.faces)} faces" + ("" if smaller is mesh else f", decimated to {len(smaller.faces)}"))
    faces = np.random.default_rng(seed).choice(mesh.faces, RANDOM_POINTS, p=mesh.face_areas_nm2 / mesh.area_nm2)
    points = tuple(map(tuple, mesh.vertices_nm[faces].mean(axis=1).round().tolist()))
    segment = Segment(str(name), events, folder.name, len(smaller.faces), points, _sizes(folder))
    write_json(folder / "segment.json", segment)
    return segment


def _sizes(folder: Path) -> tuple[int, ...]:
    return tuple(path.stat().st_size for path in (folder / MESH, folder / SYNAPSES) if path.exists())
