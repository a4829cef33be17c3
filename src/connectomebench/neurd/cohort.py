"""Which merge errors NEURD is tried on, and where their meshes and synapses come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from connectomebench.core.errors import BadInputError
from connectomebench.core.geometry import Mesh, as_point
from connectomebench.core.tables import Row, read_table
from connectomebench.core.workspace import Workspace
from connectomebench.neurd.settings import Neurd
from connectomebench.neurd.synapses import Synapse, fetch_synapses, read_synapses
from connectomebench.sources import source_for
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.events import HasMergeEvents, MergeEvent, exactly_timed
from connectomebench.sources.cave.meshes import fetch_mesh
from connectomebench.sources.mesh_files import read_mesh
from connectomebench.sources.meshes import mesh_path, named_path

PAPER_COHORT = Path(__file__).with_name("paper_cohort.csv")
COLUMNS = ("event_id", "segment_id", "x_nm", "y_nm", "z_nm")
INFERRED = "14 MICrONS merge errors that we infer to be the paper's, which does not list them"


@dataclass(frozen=True)
class Origin:
    key: tuple[object, ...]
    mesh: Callable[[], Mesh]
    synapses: Callable[[Mesh], list[Synapse]]


@dataclass(frozen=True)
class Cohort:
    description: str
    events: Sequence[MergeEvent]
    origins: dict[int, Origin]
    release: str = "local files"
    stand_in: str = ""


def cohort_of(workspace: Workspace, settings: Neurd) -> Cohort:
    if table := settings.table(workspace.study):
        return _local(workspace, settings, table)
    stack = Datastack(settings.cave, workspace.scratch("cave"))
    if settings.dataset:
        stack, events = _recipe(workspace, settings.dataset).merge_events(stack)
        nuclei = stack.place.nucleus_table
        events = [event for event in events if stack.rows_of(event.segment, event.before_ms, nuclei, "pt", ())]
        description = f"the nucleus-backed merge errors of {settings.dataset}"
        if not events:
            raise BadInputError(
                f"{workspace.study.path}: neurd: no merge error of {settings.dataset} has a nucleus in {nuclei}"
            )
    else:
        rows = read_table(PAPER_COHORT, COLUMNS)
        events = exactly_timed(stack, [_event(row, 1000 * row.id("unix_time") - 1) for row in rows])
        description = INFERRED
    origins = {
        event.segment: Origin(
            (stack.place, event.segment, event.before_ms),
            partial(fetch_mesh, stack, event.segment),
            partial(fetch_synapses, stack, event),
        )
        for event in events
    }
    return Cohort(
        description, events, origins, f"{stack.place.datastack}, version {stack.place.version}", stack.stand_in
    )


def _recipe(workspace: Workspace, name: str) -> HasMergeEvents:
    recipe = source_for(workspace, workspace.study.dataset(name))
    if not isinstance(recipe, HasMergeEvents):
        raise BadInputError(f"{recipe.where} must be published data, or from CAVE")
    return recipe


def local_paths(table: Path) -> list[Path]:
    """The table and, once that can be seen, the files that it names."""
    rows = read_table(table, COLUMNS) if table.is_file() else []
    return [
        table,
        *(named_path(row, column) for row in rows for column in ("file", "synapses") if row.cells.get(column)),
    ]


def _event(row: Row, before_ms: int = 0) -> MergeEvent:
    point_nm = as_point([row.number(column) for column in COLUMNS[2:]])
    return MergeEvent(row.name("event_id"), row.id("segment_id"), point_nm, before_ms)


def _local(workspace: Workspace, settings: Neurd, table: Path) -> Cohort:
    events: dict[str, MergeEvent] = {}
    origins: dict[int, Origin] = {}
    for row in read_table(table, (*COLUMNS, "file")):
        event, files = _event(row), [mesh_path(row)]
        if not settings.geometry_only:
            if not row.cells.get("synapses") or not named_path(row, "synapses").is_file():
                raise row.error("synapses names no file; name the segment's synapse table, or set geometry_only")
            files.append(named_path(row, "synapses"))
        key = (event.segment, *map(workspace.file_hash, files), settings.mesh_unit_nm, settings.synapse_unit_nm)
        synapses = partial(read_synapses, files[-1], event.segment, settings.synapse_unit_nm.xyz)
        origin = Origin(key, partial(_scaled, files[0], settings), synapses)
        if events.setdefault(event.id, event) is not event:
            raise row.error(f"the event {event.id} is in an earlier row too; delete one of them")
        if origins.setdefault(event.segment, origin).key != key:
            raise row.error(f"segment {event.segment} has other files in an earlier row; give it the same")
    if not events:
        raise BadInputError(f"{table}: has no rows; add one for each merge error")
    return Cohort(f"the events of {table.name}", list(events.values()), origins)


def _scaled(path: Path, settings: Neurd) -> Mesh:
    mesh = read_mesh(path)
    return Mesh(mesh.vertices_nm * np.array(settings.mesh_unit_nm.xyz, np.float32), mesh.faces)
