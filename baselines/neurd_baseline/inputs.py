"""Prep for NEURD: a folder for each segment, with its mesh and synapses."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from connectomebench.bundled import (
    FORMAT,
    LeftOutError,
    MergeEvent,
    Tally,
    Workspace,
    digest,
    progress,
    read_record,
    write_json,
    write_mesh,
)
from connectomebench.public import BadInputError, Mesh, UnavailableError, machine, say
from neurd_baseline.cohort import INFERRED, Origin, cohort_of
from neurd_baseline.settings import Neurd
from neurd_baseline.synapses import write_synapses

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


def home(workspace: Workspace) -> Path:
    return workspace.detections.parent


def folder_of(workspace: Workspace, key: str) -> Path:
    return home(workspace) / "inputs" / key


def prepare(workspace: Workspace, settings: Neurd, tally: Tally) -> None:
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
    write_json(home(workspace) / "inputs.json", Inputs(cohort.description, cohort.release, cohort.stand_in, segments))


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
    say(f"  {name}: {len(mesh.faces)} faces" + f", decimated to {len(smaller.faces)}" * (smaller is not mesh))
    faces = np.random.default_rng(seed).choice(mesh.faces, RANDOM_POINTS, p=mesh.face_areas_nm2 / mesh.area_nm2)
    points = tuple(map(tuple, mesh.vertices_nm[faces].mean(axis=1).round().tolist()))
    segment = Segment(str(name), events, folder.name, len(smaller.faces), points, _sizes(folder))
    write_json(folder / "segment.json", segment)
    return segment


def _sizes(folder: Path) -> tuple[int, ...]:
    return tuple(path.stat().st_size for path in (folder / MESH, folder / SYNAPSES) if path.exists())
