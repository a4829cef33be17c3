"""The errors of an automatic segmentation, found by laying it over the proofread one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

CLEAN_SHARE = 0.8
MERGE_SHARE = 0.1
ERROR_FREE_SHARE = 0.05
SLICES_AT_ONCE = 16

Numbers = NDArray[np.int32]


def renumber(labels: NDArray[np.integer]) -> tuple[Numbers, NDArray[np.integer]]:
    """Labels as 0, 1, 2, ... with the id of each. Meshing holds labels as floats, which 18 digits overflow."""
    found = np.unique(np.concatenate([np.unique(plane) for plane in labels]))
    ids = np.concatenate([np.zeros(1, found.dtype), found[found != 0]])
    numbers = np.empty(labels.shape, np.int32)
    for z, plane in enumerate(labels):
        numbers[z] = np.where(plane == 0, 0, np.searchsorted(ids[1:], plane) + 1)
    return numbers, ids


@dataclass(frozen=True)
class Overlap:
    """For each segment, the two proofread bodies that hold most of it. Rows are segments, sizes are voxels."""

    voxels: NDArray[np.int64]
    labelled: NDArray[np.int64]
    """How many of its voxels have a proofread label."""
    bodies: NDArray[np.int64]
    held: NDArray[np.int64]
    min_voxels: float

    @classmethod
    def of(cls, automatic: Numbers, proofread: Numbers, min_voxels: float) -> "Overlap":
        pairs, counts = _count_pairs(automatic, proofread)
        segment, body = pairs.T
        total = int(segment.max()) + 1
        voxels = np.bincount(segment, counts, total).astype(np.int64)
        both = (segment > 0) & (body > 0)
        order = np.lexsort((-counts[both], segment[both]))
        segment, body, counts = segment[both][order], body[both][order], counts[both][order]
        rank = np.arange(len(segment)) - np.searchsorted(segment, segment)
        top = rank < 2
        bodies, held = np.zeros((2, total, 2), np.int64)
        bodies[segment[top], rank[top]] = body[top]
        held[segment[top], rank[top]] = counts[top]
        return cls(voxels, np.bincount(segment, counts, total).astype(np.int64), bodies, held, min_voxels)

    @property
    def final_body(self) -> NDArray[np.int64]:
        """0 where no one body clearly holds the segment."""
        return np.where(self.held[:, 0] >= CLEAN_SHARE * self.labelled, self.bodies[:, 0], 0)

    @property
    def clean(self) -> NDArray[np.bool_]:
        return (self.final_body > 0) & (self.held[:, 0] >= self.min_voxels)

    @property
    def merged(self) -> NDArray[np.bool_]:
        return np.asarray(self.held[:, 1] >= np.maximum(self.min_voxels, MERGE_SHARE * self.labelled))

    @property
    def error_free(self) -> NDArray[np.bool_]:
        return self.clean & (self.held[:, 1] < ERROR_FREE_SHARE * self.labelled)


def split_errors(automatic: Numbers, overlap: Overlap, grow_voxels: int) -> NDArray[np.int64]:
    """Each pair of clean fragments of one body that touch."""
    # Blank slices are missing data, so what lies on either side of them counts as touching.
    labels = automatic[automatic.any(axis=(1, 2))]
    for _ in range(grow_voxels):
        labels = _grown(labels)
    body = np.where(overlap.clean, overlap.final_body, 0)
    pairs = [np.empty((0, 2), np.int64)]
    for axis in range(3):
        here, there = np.moveaxis(labels, axis, 0)[:-1], np.moveaxis(labels, axis, 0)[1:]
        differs = here != there
        one, other = here[differs], there[differs]
        same_body = (body[one] > 0) & (body[one] == body[other])
        pairs.append(np.sort(np.stack([one[same_body], other[same_body]], axis=1), axis=1))
    return np.unique(np.concatenate(pairs), axis=0)


def _grown(labels: Numbers) -> Numbers:
    """Each background voxel takes the label of one of its six neighbours."""
    grown = labels.copy()
    for axis in range(3):
        target, source = np.moveaxis(grown, axis, 0), np.moveaxis(labels, axis, 0)
        np.copyto(target[1:], source[:-1], where=target[1:] == 0)
        np.copyto(target[:-1], source[1:], where=target[:-1] == 0)
    return grown


def _count_pairs(one: Numbers, other: Numbers) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    codes, counts = [], []
    for z in range(0, len(one), SLICES_AT_ONCE):
        slab = slice(z, z + SLICES_AT_ONCE)
        found = np.unique(one[slab].astype(np.int64) << 32 | other[slab], return_counts=True)
        codes.append(found[0])
        counts.append(found[1])
    code, index = np.unique(np.concatenate(codes), return_inverse=True)
    total = np.bincount(index, np.concatenate(counts)).astype(np.int64)
    return np.stack([code >> 32, code & 0xFFFFFFFF], axis=1), total
