"""One datastack at a pinned time. Every answer is kept on disk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, UnavailableError, first_unknown
from connectomebench.core.files import digest
from connectomebench.core.geometry import Box
from connectomebench.core.workspace.cached_files import FileCache
from connectomebench.sources.cave.batches import Batcher
from connectomebench.sources.cave.clients import Clients, clients_of
from connectomebench.sources.cave.spec import CavePlace
from connectomebench.sources.cave.transport import ask
from connectomebench.sources.segmentation import DamagedError, LeftOutError

ROOTS_AT_ONCE, OPERATIONS_AT_ONCE = 50, 100
MAX_TABLE_ROWS = 200_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Whatever names a proofreader is not among these.
LOG_COLUMNS = ("operation_id", "timestamp", "before_root_ids", "after_root_ids", "is_merge", "in_neuron", "is_relevant")
DETAILS = (
    "roots",
    "timestamp",
    "operation_ts",
    "operation_status",
    "source_coords",
    "sink_coords",
    "added_edges",
    "removed_edges",
    "undo_operation_id",
    "redo_operation_id",
)

Json = dict[str, Any]


def to_ms(time: datetime) -> int:
    return (time.replace(tzinfo=time.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)


def to_time(time_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=time_ms)


@dataclass(frozen=True)
class Datastack:
    """It holds only settings and a folder's name, so it is cheap to send to a worker."""

    place: CavePlace
    scratch: Path

    @property
    def clients(self) -> Clients:
        return clients_of(self.place.server, self.place.datastack, self.scratch)

    @cached_property
    def downloads(self) -> FileCache:
        return FileCache(self.scratch / digest(self.place.server, self.place.datastack))

    @property
    def stand_in(self) -> str:
        return "a stand-in for CAVE" if machine.is_loopback(self.place.server) else ""

    @cached_property
    def info(self) -> Json:
        def fetch() -> Json:
            client = self.clients.graph
            stack = ask(self.clients.cave.info.get_datastack_info)
            graph = ask(lambda: client.segmentation_info)
            scale = graph["scales"][0]
            return {
                "voxel_nm": scale["resolution"],
                "low": scale["voxel_offset"],
                "high": np.add(scale["voxel_offset"], scale["size"]).tolist(),
                "root_layer": graph["graph"]["n_layers"],
                "segmentation": stack["segmentation_source"],
                "image": stack["aligned_volume"].get("image_source"),
                "synapse_table": stack.get("synapse_table"),
            }

        return self.downloads.remember(fetch, "info")

    @cached_property
    def version_ms(self) -> int:
        def fetch() -> int:
            tables, version = self.clients.tables, self.place.version
            if version not in (versions := sorted(ask(tables.get_versions))):
                raise BadInputError(
                    f"version {version} of {self.place.datastack} has expired or never existed. Choose one of "
                    f"{', '.join(map(str, versions))}; or give root_ids with a timestamp, which never expires"
                )
            return to_ms(datetime.fromisoformat(self.clients.version_record(version)["time_stamp"]))

        return self.downloads.remember(fetch, "version", self.place.version)

    @property
    def pinned_ms(self) -> int:
        return to_ms(self.place.timestamp) if self.place.timestamp else self.version_ms

    def voxels(self, box: Box) -> tuple[list[int], list[int]]:
        """The corners of a box, in the whole voxels inside the volume that the server demands."""
        info = self.info
        corners = (np.floor(np.divide(box.low_nm, info["voxel_nm"])), np.ceil(np.divide(box.high_nm, info["voxel_nm"])))
        low, high = (np.clip(corner, info["low"], info["high"]).astype(int) for corner in corners)
        if (low >= high).any():
            raise LeftOutError("the site lies outside the volume")
        return low.tolist(), high.tolist()

    def supervoxels(self, box: Box) -> list[int]:
        def fetch() -> list[int]:
            volume = self.clients.volume
            from cloudvolume import Bbox
            from cloudvolume.exceptions import EmptyVolumeException

            try:
                cutout = ask(partial(volume.download, Bbox(*corners), mip=0, agglomerate=False))
            except EmptyVolumeException:
                raise DamagedError(f"a chunk of the segmentation at {corners} is missing or forbidden") from None
            return [found for found in np.unique(cutout).tolist() if found]

        corners = self.voxels(box)
        return self.downloads.remember(fetch, "supervoxels", corners)

    def roots(self, supervoxels: Sequence[int], time_ms: int) -> list[int | None]:
        """Through caveclient, since cloud-volume rounds times up to whole seconds."""

        def fetch() -> list[int]:
            return list(ask(partial(self.clients.graph.get_roots, supervoxels, timestamp=to_time(time_ms))).tolist())

        found = self.downloads.remember(fetch, "roots", supervoxels, time_ms) if supervoxels else []
        # What the server does not know, it hands back unchanged.
        return [root if root >> 56 == self.info["root_layer"] else None for root in found]

    def logs(self, roots: Iterable[int]) -> dict[int, list[Json]]:
        """Each neuron's edits, unfiltered. An id that the server rejects is absent."""

        def fetch(ids: list[int]) -> dict[int, list[Json]]:
            frames = self.clients.graph.get_tabular_change_log(ids, filtered=False)
            return {root: _records(frame, LOG_COLUMNS) if len(frame) else [] for root, frame in frames.items()}

        return Batcher("log", fetch, ROOTS_AT_ONCE, self.downloads).get(roots, lambda: self.clients.graph)

    def details(self, operations: Iterable[int]) -> dict[int, Json]:
        def fetch(ids: list[int]) -> dict[int, Json]:
            found = self.clients.graph.get_operation_details(ids)
            return {int(name): {key: row[key] for key in DETAILS if key in row} for name, row in found.items()}

        return Batcher("record", fetch, OPERATIONS_AT_ONCE, self.downloads).get(operations, lambda: self.clients.graph)

    def rows(self, table: str, columns: Sequence[str], among: dict[str, list[int]] | None = None) -> list[Json]:
        """A table at the pinned version, with positions in nm."""

        def fetch() -> list[Json]:
            _ = self.version_ms
            options = {
                "split_positions": True,
                "desired_resolution": [1, 1, 1],
                "metadata": False,
                "filter_in_dict": among,
            }
            frame = ask(
                partial(self.clients.tables.query_table, table, materialization_version=self.place.version, **options)
            )
            if unknown := first_unknown(columns, frame.columns):
                raise BadInputError(f"the table {table} has no column {unknown}")
            if len(frame) == MAX_TABLE_ROWS:
                raise UnavailableError(f"the server cut the table {table} at {MAX_TABLE_ROWS:,} rows; give root_ids")
            return _records(frame, columns)

        return self.downloads.remember(fetch, "table", table, self.place.version, columns, among)

    def rows_of(self, root: int, time_ms: int, table: str, point: str, columns: Sequence[str]) -> list[Json]:
        """The rows whose point lay on a root at that time. Tables know only the roots of their own version."""

        def heirs() -> list[int]:
            graph, when = self.clients.graph, to_time(self.version_ms)
            return sorted(ask(partial(graph.get_latest_roots, root, timestamp=when)).tolist())

        among = {f"{point}_root_id": self.downloads.remember(heirs, "heirs", root, self.version_ms)}
        supervoxel = f"{point}_supervoxel_id"
        found = [row for row in self.rows(table, [*columns, supervoxel], among) if row[supervoxel]]
        then = self.roots([row[supervoxel] for row in found], time_ms)
        return [row for row, owner in zip(found, then, strict=True) if owner == root]


def _records(frame: Any, columns: Sequence[str]) -> list[Json]:
    """Column by column, since a row of mixed types would turn ids into floats."""
    cells = (frame[name].astype(object).where(frame[name].notna(), None).tolist() for name in columns)
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
