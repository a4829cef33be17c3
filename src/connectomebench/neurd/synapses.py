"""A segment's synapses: from CAVE or a table, in nm, and out again as NEURD wants them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from connectomebench.core.errors import BadInputError
from connectomebench.core.geometry import Mesh, Point, as_point
from connectomebench.core.tables import read_table, write_table
from connectomebench.neurd.settings import NEURD_VOXEL_NM
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.events import MergeEvent
from connectomebench.sources.segmentation import LeftOutError

PLACE = ("synapse_x", "synapse_y", "synapse_z")
COLUMNS = ("segment_id", "synapse_id", "prepost", *PLACE, "synapse_size")
SIDES = {"pre_pt": "presyn", "post_pt": "postsyn"}
NEAR_NM, NEAR_SHARE = 2000, 0.5


@dataclass(frozen=True)
class Synapse:
    id: int
    side: str
    place_nm: Point
    size: float


def fetch_synapses(stack: Datastack, event: MergeEvent, mesh: Mesh) -> list[Synapse]:
    table, place = stack.info["synapse_table"], [f"ctr_pt_position_{axis}" for axis in "xyz"]
    synapses = [
        Synapse(row["id"], side, as_point([row[column] for column in place]), row["size"])
        for point, side in SIDES.items()
        for row in (
            stack.rows_of(event.segment, event.before_ms, table, point, ["id", "size", *place]) if table else ()
        )
    ]
    if not synapses:
        raise LeftOutError("CAVE has no synapse of this segment, and NEURD's axon stage needs some")
    return synapses


def read_synapses(path: Path, segment: int, unit_nm: Point, mesh: Mesh) -> list[Synapse]:
    """NEURD drops other segments' rows, and synapses far from the mesh, without a word."""
    synapses = []
    for row in read_table(path, COLUMNS):
        if (side := row.text("prepost").lower()) not in SIDES.values():
            raise row.error(f"prepost is '{side}'; write presyn or postsyn")
        if row.id("segment_id") == segment:
            place_nm = as_point(np.multiply([row.number(column) for column in PLACE], unit_nm))
            synapses.append(Synapse(row.id("synapse_id"), side, place_nm, row.number("synapse_size")))
    if not synapses:
        raise BadInputError(f"{path}: no row has the segment_id {segment}; check that a spreadsheet has not rounded it")
    places_nm = np.array([synapse.place_nm for synapse in synapses])
    if not _lie_on(mesh, places_nm):
        in_nm = _lie_on(mesh, places_nm / unit_nm)
        mend = (
            "they are in nm: set synapse_unit_nm = { x = 1, y = 1, z = 1 }"
            if in_nm
            else "check synapse_unit_nm and mesh_unit_nm"
        )
        raise BadInputError(f"{path}: read as voxels of {unit_nm} nm, the synapses lie far from the mesh; {mend}")
    return synapses


def write_synapses(path: Path, segment: int, synapses: Sequence[Synapse]) -> None:
    voxels = (np.rint(np.divide(synapse.place_nm, NEURD_VOXEL_NM.xyz)).astype(int).tolist() for synapse in synapses)
    write_table(path, COLUMNS, ((segment, s.id, s.side, *at, s.size) for s, at in zip(synapses, voxels, strict=True)))


def _lie_on(mesh: Mesh, places_nm: np.ndarray) -> bool:
    from scipy.spatial import KDTree

    distances = KDTree(mesh.vertices_nm).query(places_nm, distance_upper_bound=NEAR_NM)[0]
    return bool(np.isfinite(distances).mean() >= NEAR_SHARE)
