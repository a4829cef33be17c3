"""The tables of a dataset's volumes, made once and shared by all workers."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from connectomebench.core.files import replacing, write_json
from connectomebench.core.workspace.stores import read_record
from connectomebench.sources.volumes.layout import Layout
from connectomebench.sources.volumes.overlap import clean_contacts, segment_table
from connectomebench.sources.volumes.scan import Scanner, scan
from connectomebench.sources.volumes.spec import VolumesSpec

NM3_PER_UM3 = 1e9


@dataclass(frozen=True)
class Survey:
    """Segments and bodies are known by their row, where 0 is no label. Each has its `id` in its table.

    It holds only a folder's name, so it is cheap to send to a worker.
    """

    layout: Layout
    folder: Path

    def make(self, spec: VolumesSpec, scanner: Scanner) -> None:
        """Unless the folder holds it already."""
        if read_record(self.folder / "sizes.json", dict[str, int]) == self._file_sizes():
            return
        tables = scan(self.layout, spec.grow_voxels, spec.chunk_voxels, scanner)
        parts, contacts = tables["parts"], tables["contacts"]
        segment_ids, body_ids = (np.union1d(parts[name], np.zeros(1, np.uint64)) for name in ("segment", "body"))
        parts = parts.assign(segment=segment_ids.searchsorted(parts.segment), body=body_ids.searchsorted(parts.body))
        for side in ("one", "other"):
            contacts[side] = segment_ids.searchsorted(contacts[side])
        segments = segment_table(parts, spec.min_piece_um3 * NM3_PER_UM3 / np.prod(self.layout.voxel_nm))
        made = {
            "segments": segments.assign(id=segment_ids),
            "bodies": pd.DataFrame({"id": body_ids}),
            "parts": parts.sort_values("segment", ignore_index=True),
            "contacts": contacts,
            "clean_contacts": clean_contacts(contacts, segments),
        }
        for name, table in made.items():
            with replacing(self.folder / f"{name}.parquet") as draft:
                table.to_parquet(draft)
        write_json(self.folder / "sizes.json", self._file_sizes())

    def table(self, name: str) -> pd.DataFrame:
        return _table(self.folder / f"{name}.parquet")

    def contacts_in_nm(self) -> pd.DataFrame:
        """The contact table as users get it. docs/formats.md describes it."""
        contacts, ids = pd.read_parquet(self.folder / "contacts.parquet"), self.table("segments").id.to_numpy()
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

    def _file_sizes(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in self.folder.glob("[!.]*.parquet")}


@lru_cache(maxsize=8)
def _table(path: Path) -> pd.DataFrame:
    return pd.read_parquet(path)
