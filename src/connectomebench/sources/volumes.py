"""The `volumes` source: the difference between an automatic and a proofread label volume gives the edits."""

import math
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from connectomebench import machine
from connectomebench.errors import BadInputError
from connectomebench.files import write_json
from connectomebench.geometry import Box, Mesh, Point, as_point
from connectomebench.sources.overlap import Overlap, renumber, split_errors
from connectomebench.sources.segmentation import Edit, Edits
from connectomebench.sources.surfaces import Surfaces
from connectomebench.sources.volume_files import VolumeFile
from connectomebench.study import VolumesSpec
from connectomebench.workspace.stores import read_record

NM3_PER_UM3 = 1e9
NEGATIVES_OFFERED = 12
# Measured on SNEMI3D at two resolutions. A wall is where two voxels with different labels meet.
BYTES_PER_VOXEL, BYTES_PER_WALL = 20, 260

# Segments, bodies and the pieces of merged segments are numbered in separate ranges.
LAYERS = ("automatic", "proofread", "pieces")
RANGE = 2**32
BODY, PIECE = RANGE, 2 * RANGE


def volume_files(spec: VolumesSpec, folder: Path, where: str) -> tuple[VolumeFile, VolumeFile]:
    return (
        VolumeFile.named(spec.automatic, folder, f"{where}, automatic"),
        VolumeFile.named(spec.proofread, folder, f"{where}, proofread"),
    )


def check_volumes(automatic: VolumeFile, proofread: VolumeFile) -> None:
    if (shape := automatic.shape()) != (other := proofread.shape()):
        raise proofread.error(
            f"has the shape {other} and the automatic volume {shape}; both must cover the same voxels"
        )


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
        overlap = Overlap.of(automatic, proofread, spec.min_piece_um3 * NM3_PER_UM3 / math.prod(volumes.voxel_nm))
        joins, merged = split_errors(automatic, overlap, spec.grow_voxels), np.flatnonzero(overlap.merged)
        if not len(joins) and not len(merged):
            raise BadInputError(
                f"{files[0].where}: no errors found against the proofread volume. Check that the two differ, "
                f"that voxel_nm is in nm, and that min_piece_um3 ({spec.min_piece_um3}) is not too large"
            )
        shutil.rmtree(folder, ignore_errors=True)
        pieces = _pieces(automatic, proofread, overlap, merged)
        for layer, labels in zip(LAYERS, (automatic, proofread, pieces), strict=True):
            Surfaces.of(labels, volumes.voxel_nm).save(folder / layer)
        arrays = {
            "labels": automatic,
            "segment_ids": segment_ids,
            "body_ids": body_ids,
            "joins": joins,
            "merged": merged,
            "voxels": overlap.voxels,
            "main_body": overlap.bodies[:, 0],
            "final_body": overlap.final_body,
            "big_enough": overlap.held[:, 0] >= overlap.min_voxels,
            "error_free": np.flatnonzero(overlap.error_free),
        }
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)
        write_json(folder / "sizes.json", volumes._file_sizes())
        return volumes

    @property
    def extent(self) -> Box:
        return Box((0.0, 0.0, 0.0), as_point(np.multiply(self._array("labels").shape[::-1], self.voxel_nm)))

    def edits(self, subject: str) -> Edits:
        """The joins for "split", the cuts for "merge"."""
        body = self._array("main_body")
        if subject == "split":
            return Edits([
                Edit(f"join-{self.name(one)}-{self.name(other)}", BODY + int(body[one]), (one, other))
                for one, other in self._array("joins").tolist()
            ])  # fmt: skip
        return Edits([
            Edit(f"cut-{self.name(whole)}", BODY + int(body[whole]), (PIECE + 2 * n + 1, PIECE + 2 * n + 2), whole)
            for n, whole in enumerate(self._array("merged").tolist())
        ])  # fmt: skip

    def name(self, segment: int) -> str:
        if segment >= BODY:
            return f"body-{self._array('body_ids')[segment - BODY]}"
        return str(self._array("segment_ids")[segment])

    def mesh(self, segment: int, box: Box | None = None) -> Mesh:
        return _mesh(self.folder / LAYERS[segment // RANGE], segment % RANGE)

    def is_big_enough(self, segment: int, mesh: Mesh) -> bool:
        return bool(self._array("big_enough")[segment])

    def neighbours(self, box: Box, edit: Edit) -> dict[int, int | None]:
        low = np.maximum(np.floor_divide(box.low_nm, self.voxel_nm), 0).astype(int)
        high = np.maximum(np.ceil(np.divide(box.high_nm, self.voxel_nm)), 0).astype(int)
        found = np.unique(self._array("labels")[low[2] : high[2], low[1] : high[1], low[0] : high[0]])
        body = self._array("final_body")
        return {segment: BODY + int(body[segment]) if body[segment] else None for segment in found[found > 0].tolist()}

    def error_free(self, edit: Edit) -> Iterable[tuple[int, int]]:
        """Automatic segments, not proofread bodies, whose other texture would give the answer away."""
        segments, voxels = self._array("error_free"), self._array("voxels")
        nearest = np.argsort(np.abs(np.log(voxels[segments] / voxels[edit.whole])), kind="stable")
        body = self._array("final_body")
        return [(segment, BODY + int(body[segment])) for segment in segments[nearest[:NEGATIVES_OFFERED]].tolist()]

    def link(self, segments: Iterable[int], center_nm: Point) -> str:
        return ""

    def _array(self, name: str) -> NDArray[np.int64]:
        return _mapped(self.folder / f"{name}.npy")

    def _file_sizes(self) -> dict[str, int]:
        return {str(path.relative_to(self.folder)): path.stat().st_size for path in self.folder.rglob("*.npy")}


@lru_cache(maxsize=32)
def _mapped(path: Path) -> NDArray[np.int64]:
    return np.asarray(np.load(path, mmap_mode="r"))


@lru_cache(maxsize=32)
def _mesh(folder: Path, label: int) -> Mesh:
    return Surfaces.open(folder).mesh(label)


def _pieces(
    automatic: NDArray[np.int32], proofread: NDArray[np.int32], overlap: Overlap, merged: NDArray[np.intp]
) -> NDArray[np.int32]:
    """The n-th merged segment's parts in its two main bodies, as the labels 2n + 1 and 2n + 2."""
    first = np.zeros(len(overlap.voxels), np.int32)
    first[merged] = 2 * np.arange(len(merged)) + 1
    pieces = np.zeros_like(automatic)
    for plane, segments, bodies in zip(pieces, automatic, proofread, strict=True):
        for rank in range(2):
            inside = (first[segments] > 0) & (bodies == overlap.bodies[segments, rank])
            plane[inside] = first[segments[inside]] + rank
    return pieces
