"""Makes fragments inside the larger segments of a dataset that has no supervoxels, by a watershed on its images."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import find_boundaries, watershed

from connectomebench.core.files import digest, replacing
from connectomebench.core.parallel import Workers
from connectomebench.proofread.graph.supervoxels import Supervoxels
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.references import Format, Reference
from connectomebench.volumes.survey import NM3_PER_UM3
from connectomebench.volumes.volume import Ids, Numbers, Volume

FRAGMENTS = 2
"""Raise this when the same inputs would give other fragments."""
SIDE, LEAST_VOXELS = 192, 200
BLUR, SEED_REACH = 1, 3
"""In mean voxel sides."""
DEPTH_WEIGHT = 0.5
"""How many standard deviations of the image count as one voxel of depth. So a narrow neck parts basins too."""


@dataclass
class Fragments(Supervoxels):
    role: str
    """The grey volume that shows the membranes."""
    sign: int
    """1 if they are light in it, and -1 if dark."""

    @cached_property
    def layout(self) -> Layout:
        whole = self.dataset.layout
        own = Volume(
            Reference(self.where, self._file, named_format=Format.NPY), self.content, 0, (0, 1, 2), whole.region
        )
        return replace(whole, automatic=own)

    @cached_property
    def content(self) -> str:
        return digest(self.dataset.content, FRAGMENTS, self.role, self.sign)

    def make(self, workers: Workers) -> None:
        """A segment is suspect if it is large enough to hold two pieces that count. Each other one stays whole."""
        if self._file.exists():
            return
        layout, segments = self.dataset.survey.layout, self.dataset.survey.table("segments")[1:]
        is_suspect = segments.voxels * np.prod(layout.voxel_nm) >= 2 * self.spec.min_piece_um3 * NM3_PER_UM3
        ids, region = segments.id.to_numpy(), layout.region
        work = partial(_fragments, layout, self.role, self.sign, ids, ids[is_suspect])
        with replacing(self._file) as draft:
            volume = np.lib.format.open_memmap(draft, "w+", np.uint32, region.shape[::-1])
            for block, labels in workers.map(work, list(enumerate(region.chunks(SIDE)))):
                volume[block.within(region)] = labels
            volume.flush()

    @property
    def _file(self) -> Path:
        return self.dataset.survey.folder / f"fragments-{self.content}.npy"


def _fragments(
    layout: Layout, role: str, sign: int, ids: Ids, suspects: Ids, chunk: tuple[int, Block]
) -> tuple[Block, NDArray[np.uint32]]:
    """What no basin takes has the number of its segment. Each chunk has its own range of numbers above those."""
    number, block = chunk
    segments, own_ids = layout.automatic.labels(block)
    sides = np.divide(layout.voxel_nm, np.prod(layout.voxel_nm) ** (1 / 3))[::-1]
    heights = _heights(segments, sign * np.nan_to_num(layout.greys[role].read(block).astype(np.float32)), sides)
    is_lowest = seeds_of(heights, sides)
    labels = np.append(0, ids.searchsorted(own_ids[1:]) + 1).astype(np.uint32)[segments]
    last = len(ids) + number * SIDE**3 // LEAST_VOXELS
    for segment, (box, is_suspect) in enumerate(
        zip(ndimage.find_objects(segments), np.isin(own_ids[1:], suspects), strict=True), 1
    ):
        if is_suspect:
            basins = basins_of(heights[box], is_lowest[box], segments[box] == segment)
            labels[box][basins > 0] = basins[basins > 0] + last
            last += basins.max()
    return block, labels


def _heights(segments: Numbers, membranes: NDArray[np.float32], sides: NDArray[np.float64]) -> NDArray[np.float32]:
    smooth = ndimage.gaussian_filter(membranes, BLUR / sides)
    depths = ndimage.distance_transform_edt(~find_boundaries(segments), sides)
    return np.asarray(smooth / (smooth.std() or 1) - DEPTH_WEIGHT * depths, np.float32)


def seeds_of(heights: NDArray[np.float32], sides: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The voxels that are the lowest within SEED_REACH."""
    return np.asarray(heights == ndimage.minimum_filter(heights, 2 * np.round(SEED_REACH / sides).astype(int) + 1))


def basins_of(heights: NDArray[np.float32], is_lowest: NDArray[np.bool_], is_own: NDArray[np.bool_]) -> Numbers:
    """Numbered from 1. Small ones are flooded again from their neighbours."""
    basins = watershed(heights, ndimage.label(is_lowest & is_own)[0], mask=is_own)
    is_kept = np.bincount(basins.ravel()) >= LEAST_VOXELS
    is_kept[0] = False
    return np.asarray(watershed(heights, (is_kept.cumsum() * is_kept)[basins], mask=is_own), np.int32)
