"""What the NEURD baseline needs beyond `public`, as it is a pipeline and no solver.

It ships in the same wheel, so these names carry no promise to anyone else.
"""

from connectomebench.cli import run_command
from connectomebench.files import digest, write_json
from connectomebench.geometry import Point, as_point
from connectomebench.prep.merge_events import MergeEvent, exactly_timed, merge_events
from connectomebench.records import FORMAT, Detection, Detections
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.meshes import fetch_mesh
from connectomebench.sources.cave.transport import cave_token
from connectomebench.sources.mesh_files import read_mesh, write_mesh
from connectomebench.sources.meshes import mesh_path, named_path
from connectomebench.sources.segmentation import LeftOutError
from connectomebench.study import CavePlace, Count, Length, Settings, Study, VoxelSize, load_study, validated
from connectomebench.tables import Row, read_table, write_table
from connectomebench.telemetry.probes import container_usage
from connectomebench.telemetry.watch import watching
from connectomebench.terminal import Tally, duration, progress
from connectomebench.workspace import Workspace
from connectomebench.workspace.stores import read_record

__all__ = [
    "FORMAT",
    "CavePlace",
    "Count",
    "Datastack",
    "Detection",
    "Detections",
    "LeftOutError",
    "Length",
    "MergeEvent",
    "Point",
    "Row",
    "Settings",
    "Study",
    "Tally",
    "VoxelSize",
    "Workspace",
    "as_point",
    "cave_token",
    "container_usage",
    "digest",
    "duration",
    "exactly_timed",
    "fetch_mesh",
    "load_study",
    "merge_events",
    "mesh_path",
    "named_path",
    "progress",
    "read_mesh",
    "read_record",
    "read_table",
    "run_command",
    "validated",
    "watching",
    "write_json",
    "write_mesh",
    "write_table",
]
