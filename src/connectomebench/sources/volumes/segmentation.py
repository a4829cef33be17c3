"""A pair of label volumes, as sampling sees it."""

import math
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError
from connectomebench.core.files import write_json
from connectomebench.core.geometry import Box, Mesh, Point, as_point
from connectomebench.core.workspace.stores import read_record
from connectomebench.sites import Shot
from connectomebench.sources.segmentation import Edit, Neighbour
from connectomebench.sources.volumes.files import VolumeFile
from connectomebench.sources.volumes.overlap import SPANS, Numbers, contacts, overlaps, renumber, segment_table, spans
from connectomebench.sources.volumes.spec import VolumesSpec
from connectomebench.sources.volumes.surfaces import Surfaces

NM3_PER_UM3 = 1e9
NEGATIVES_OFFERED = 12
# Measured on SNEMI3D at two resolutions. A wall is where two voxels with different labels meet.
BYTES_PER_VOXEL, BYTES_PER_WALL = 20, 260

# Segments, bodies and the pieces of merged segments are numbered in separate ranges.
LAYERS = ("automatic", "proofread", "pieces")
RANGE = 2**32
BODY, PIECE = RANGE, 2 * RANGE


def _check_memory(file: VolumeFile, walls: int = 0) -> None:
    """Otherwise the system would kill the stage without a word."""
    needed_gb = (math.prod(file.shape()) * BYTES_PER_VOXEL + walls * BYTES_PER_WALL) / 1e9
    if needed_gb > machine.memory_gb():
        raise file.error(
            f"needs at least {needed_gb:.0f} GB of memory and this machine has {machine.memory_gb():.0f} GB; "
            "crop or downsample both volumes"
        )


def _walls(labels: NDArray[np.int32]) -> int:
    views = (np.moveaxis(labels, axis, 0) for axis in range(3))
    return sum(int(np.count_nonzero(view[1:] != view[:-1])) for view in views)


@dataclass(frozen=True)
class Volumes:
    """An analysed pair of volumes. It holds only a folder's name, so it is cheap to send to a worker."""

    folder: Path
    voxel_nm: Point

    @classmethod
    def analyse(cls, spec: VolumesSpec, files: tuple[VolumeFile, VolumeFile], folder: Path) -> "Volumes":
        """Finds the errors and meshes every label, unless `folder` holds all that already."""
        volumes = cls(folder, spec.voxel_nm.xyz)
        if read_record(folder / "sizes.json", dict[str, int]) == volumes._file_sizes():
            return volumes
        _check_memory(files[0])
        (automatic, segment_ids), (proofread, body_ids) = (renumber(file.read_zyx(spec.axes)) for file in files)
        _check_memory(files[0], max(_walls(automatic), _walls(proofread)))
        min_voxels = spec.min_piece_um3 * NM3_PER_UM3 / math.prod(volumes.voxel_nm)
        segments = segment_table(overlaps(automatic, proofread), min_voxels)
        touching = contacts(automatic, segments, spec.grow_voxels)
        if not (touching.body == touching.other_body).any() and not segments.merged.any():
            raise BadInputError(
                f"{files[0].where}: no errors found against the proofread volume. Check that the two differ, "
                f"that voxel_nm is in nm, and that min_piece_um3 ({spec.min_piece_um3}) is not too large"
            )
        shutil.rmtree(folder, ignore_errors=True)
        for layer, labels in zip(LAYERS, (automatic, proofread, _pieces(automatic, proofread, segments)), strict=True):
            Surfaces.of(labels, volumes.voxel_nm).save(folder / layer)
        np.save(folder / "labels.npy", automatic)
        segments.join(spans(automatic)).assign(id=segment_ids).to_parquet(folder / "segments.parquet")
        pd.DataFrame({"id": body_ids}).to_parquet(folder / "bodies.parquet")
        touching.to_parquet(folder / "contacts.parquet")
        write_json(folder / "sizes.json", volumes._file_sizes())
        return volumes

    @property
    def extent(self) -> Box:
        return Box((0.0, 0.0, 0.0), as_point(np.multiply(self._labels.shape[::-1], self.voxel_nm)))

    def edits(self, subject: str) -> list[Edit]:
        """The joins for "split", the cuts for "merge"."""
        if subject == "split":
            joins = self._table("contacts").query("body == other_body")
            return [
                Edit(
                    f"join-{self.name(j.one)}-{self.name(j.other)}",
                    BODY + j.body,
                    (j.one, j.other),
                    near_nm=self._at(j),
                )
                for j in joins.itertuples()
            ]
        return [
            Edit(
                id=f"cut-{self.name(row.Index)}",
                neuron=BODY + row.body,
                pieces=(PIECE + 2 * n + 1, PIECE + 2 * n + 2),
                whole=row.Index,
                other_neurons=(BODY + row.second_body,),
            )
            for n, row in enumerate(self._table("segments").query("merged").itertuples())
        ]

    def name(self, segment: int) -> str:
        if segment >= BODY:
            return f"body-{self._table('bodies').id[segment - BODY]}"
        return str(self._table("segments").id[segment])

    def mesh(self, segment: int, box: Box | None = None) -> Mesh:
        return _mesh(self.folder / LAYERS[segment // RANGE], segment % RANGE)

    def is_big_enough(self, segment: int, mesh: Mesh) -> bool:
        return bool(self._table("segments").big_enough[segment])

    def neighbours(self, box: Box, edit: Edit) -> dict[int, int | None]:
        low = np.maximum(np.floor_divide(box.low_nm, self.voxel_nm), 0).astype(int)
        high = np.maximum(np.ceil(np.divide(box.high_nm, self.voxel_nm)), 0).astype(int)
        found = np.unique(self._labels[low[2] : high[2], low[1] : high[1], low[0] : high[0]])
        bodies = self._table("segments").final_body[found[found > 0]]
        return {segment: BODY + body if body else None for segment, body in bodies.items()}

    def strangers(self, edit: Edit, true: Shot) -> list[Neighbour]:
        """From all over the blue segment, those most like its partner in size and place."""
        blue, partner = true.segments
        touching, sizes = _both_ways(self.folder).loc[blue:blue], _log_sizes(self.folder)
        others, bodies = touching.other.to_numpy(), BODY + touching.other_body.to_numpy()
        places_nm = (touching[["x", "y", "z"]].to_numpy() + 0.5) * self.voxel_nm
        mismatch = np.abs(sizes[others] - sizes[partner]).mean(axis=1)
        mismatch += np.linalg.norm(places_nm - true.box.center_nm, axis=1) / true.box.diagonal_nm
        ranked = [n for n in np.argsort(mismatch, kind="stable") if bodies[n] != edit.neuron]
        return [Neighbour(int(others[n]), int(bodies[n]), as_point(places_nm[n])) for n in ranked[:NEGATIVES_OFFERED]]

    def error_free(self, edit: Edit) -> list[tuple[int, int]]:
        """Automatic segments, not proofread bodies, whose other texture would give the answer away."""
        segments = self._table("segments")
        mismatch = np.log(segments.voxels[segments.error_free] / segments.voxels[edit.whole]).abs()
        nearest = segments.body[mismatch.nsmallest(NEGATIVES_OFFERED).index]
        return [(segment, BODY + body) for segment, body in nearest.items()]

    def link(self, segments: Iterable[int], center_nm: Point) -> str:
        return ""

    def _at(self, contact: Any) -> Point:
        return as_point(np.add([contact.x, contact.y, contact.z], 0.5) * self.voxel_nm)

    @property
    def _labels(self) -> NDArray[np.int32]:
        return np.asarray(np.load(self.folder / "labels.npy", mmap_mode="r"))

    def _table(self, name: str) -> pd.DataFrame:
        return _table(self.folder / f"{name}.parquet")

    def _file_sizes(self) -> dict[str, int]:
        files = [*self.folder.rglob("*.npy"), *self.folder.glob("*.parquet")]
        return {str(path.relative_to(self.folder)): path.stat().st_size for path in files}


@lru_cache(maxsize=8)
def _table(path: Path) -> pd.DataFrame:
    return pd.read_parquet(path)


@lru_cache(maxsize=2)
def _both_ways(folder: Path) -> pd.DataFrame:
    """Each segment's contacts, by its number."""
    pairs = _table(folder / "contacts.parquet")
    mirrored = pairs.assign(one=pairs.other, other=pairs.one, other_body=pairs.body)
    return pd.concat([pairs, mirrored]).sort_values(["one", "other"]).set_index("one")


@lru_cache(maxsize=2)
def _log_sizes(folder: Path) -> NDArray[np.float64]:
    return np.asarray(np.log1p(_table(folder / "segments.parquet")[["voxels", *SPANS]].to_numpy()))


@lru_cache(maxsize=64)
def _mesh(folder: Path, label: int) -> Mesh:
    return Surfaces.open(folder).mesh(label)


def _pieces(automatic: Numbers, proofread: Numbers, segments: pd.DataFrame) -> Numbers:
    """The n-th merged segment's parts in its two main bodies, as the labels 2n + 1 and 2n + 2."""
    first = (2 * segments.merged.cumsum() - 1).where(segments.merged, 0).to_numpy()
    pieces = np.zeros_like(automatic)
    for rank, main_body in enumerate(segments[["body", "second_body"]].to_numpy().T):
        for plane, labels, bodies in zip(pieces, automatic, proofread, strict=True):
            inside = (first[labels] > 0) & (bodies == main_body[labels])
            plane[inside] = first[labels[inside]] + rank
    return pieces
