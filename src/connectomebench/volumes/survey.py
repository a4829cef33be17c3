"""The tables of a dataset's volumes, made once and shared by all workers."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from connectomebench.core.errors import BenchError
from connectomebench.core.files import replacing
from connectomebench.core.workspace.cached_files import map_table, save_table
from connectomebench.volumes.chunks import HIGHS, LOWS, PAIR
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.overlap import joins, neighbours, segment_table
from connectomebench.volumes.scan import Scanner, scan
from connectomebench.volumes.spec import VolumesSpec

NM3_PER_UM3 = 1e9
ROWS_AT_ONCE = 10**5
TABLES = ("contacts", "filled", "parts", "segments", "bodies", "joins", "neighbours")
NARROW = ["segment", "body", *LOWS, *HIGHS]


@dataclass(frozen=True)
class Survey:
    """Segments and bodies are known by their row, where 0 is no label. Each has its `id` in its table.

    It holds only a folder's name, so it is cheap to send to a worker.
    """

    layout: Layout
    folder: Path

    def make(self, spec: VolumesSpec, scanner: Scanner) -> None:
        """Unless the folder holds it already."""
        if all(map_table(self._path(name)) is not None for name in TABLES):
            return
        for volume in self.layout.volumes.values():
            volume.require_chunks(self.layout.region)
        tables = scan(self.layout, spec.grow_voxels, spec.chunk_voxels, scanner)
        parts, contacts = tables.pop("parts"), tables.pop("contacts")
        segment_ids, body_ids = (np.union1d(parts[name], np.zeros(1, np.uint64)) for name in ("segment", "body"))
        parts["segment"], parts["body"] = segment_ids.searchsorted(parts.segment), body_ids.searchsorted(parts.body)
        for side in PAIR:
            contacts[side] = segment_ids.searchsorted(contacts[side]).astype(np.int32)
        self._keep("contacts", contacts)
        self._keep("filled", tables["filled"])
        self._keep("parts", parts.sort_values("segment").astype(dict.fromkeys(NARROW, np.int32)))
        segments = segment_table(parts, spec.min_piece_um3 * NM3_PER_UM3 / np.prod(self.layout.voxel_nm))
        self._keep("segments", segments.assign(id=segment_ids))
        self._keep("bodies", pd.DataFrame({"id": body_ids}))
        self._keep("joins", joins(contacts, segments))
        self._keep("neighbours", neighbours(contacts, segments))

    def table(self, name: str) -> pd.DataFrame:
        return _table(self._path(name))

    def skeletons(self) -> pd.DataFrame:
        """Of the proofread bodies. They are made when they are first needed."""
        from connectomebench.volumes.skeletons import skeletons

        if map_table(self._path("skeletons")) is None and self.layout.proofread:
            self._keep("skeletons", skeletons(self.layout, self.layout.proofread))
        return self.table("skeletons")

    def write_contacts(self, path: Path) -> None:
        """The contact table as users get it. docs/formats.md describes it."""
        import pyarrow
        from pyarrow.parquet import ParquetWriter

        contacts = _mapped(self._path("contacts"))
        schema = pyarrow.Schema.from_pandas(self._in_nm(contacts[:0]), preserve_index=False)
        with replacing(path) as draft, ParquetWriter(draft, schema) as writer:
            for start in range(0, len(contacts), ROWS_AT_ONCE):
                writer.write(pyarrow.Table.from_pandas(self._in_nm(contacts[start : start + ROWS_AT_ONCE]), schema))

    def _in_nm(self, contacts: pd.DataFrame) -> pd.DataFrame:
        ids = self.table("segments").id.to_numpy()
        x_nm, y_nm, z_nm = self.layout.voxel_nm
        areas_nm2 = contacts.faces_x * y_nm * z_nm + contacts.faces_y * x_nm * z_nm + contacts.faces_z * x_nm * y_nm
        columns = {
            "segment_a": ids[contacts.one],
            "segment_b": ids[contacts.other],
            "faces": contacts.faces_x + contacts.faces_y + contacts.faces_z,
            "area_nm2": areas_nm2,
            **{f"{axis}_nm": (contacts[axis] + 0.5) * nm for axis, nm in zip("xyz", self.layout.voxel_nm, strict=True)},
            **{role: contacts[role] for role in self.layout.greys},
        }
        return pd.DataFrame(columns)

    def _keep(self, name: str, table: pd.DataFrame) -> None:
        save_table(self._path(name), table)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.arrow"


def _mapped(path: Path) -> pd.DataFrame:
    if (table := map_table(path)) is None:
        raise BenchError(f"{path} was damaged or missing; run the same command again to make it anew")
    return table


_table = lru_cache(maxsize=16)(_mapped)
