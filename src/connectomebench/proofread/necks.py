"""Cuts the piece that a merge item shows at its neck, and measures that contact as any other is measured.

An item's piece may be made of one segment or of two. Only its mask is looked at, so that cannot tell the answer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from connectomebench.core.geometry import Box, Point
from connectomebench.proofread.graph.features import features
from connectomebench.proofread.graph.fragments import basins_of, seeds_of
from connectomebench.proofread.graph.greys import Grey
from connectomebench.proofread.graph.measuring import Measured, measure
from connectomebench.proofread.graph.patchwork import Patchwork
from connectomebench.proofread.graph.sums import Floats, Graph, side_by_side
from connectomebench.proofread.graph.tissue import added_up, mean_side_nm
from connectomebench.sites import Shot
from connectomebench.sites.slices import window
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import Chunk, face_voxels, grown
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.runs import unravelled
from connectomebench.volumes.volume import Ids, Numbers

BODY = "body-"
"""Begins the name of a proofread neuron, which is the paper's wrong option."""
SIDES = np.arange(3, dtype=np.uint64)
"""The labels of a cut piece: none, one side and the other."""
MARGIN = 3
"""In voxels around the piece, for the blurs of the EM."""

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Necks:
    """All that the work on one piece needs. It is sent to worker processes."""

    layout: Layout
    greys: tuple[Grey, ...]
    unit_nm: float
    grow_voxels: int

    @classmethod
    def of(cls, recipe: FromVolumes) -> Self:
        layout = recipe.survey.layout
        volumes = {role: Patchwork(((volume, layout.region),)) for role, volume in layout.greys.items()}
        greys = tuple(Grey.sampled(role, volume, [layout.region]) for role, volume in volumes.items())
        return cls(layout, greys, mean_side_nm([recipe]), recipe.spec.grow_voxels)

    def graph(self, segments: Sequence[str], box: Box) -> Graph:
        """Of the two sides. It has no contact if the piece has no neck and does not reach across the centre."""
        voxel_nm, (block, mask) = self.layout.voxel_nm, self._mask(segments, box)
        sides = cut(mask, voxel_nm, np.divide(box.center_nm, voxel_nm) - block.low)
        subject = Measured(_Held((), labels=sides), self.greys, block, block.low, voxel_nm, self.unit_nm, 0)
        return added_up([measure(subject, Chunk(block, 0, tuple(range(block.low[2], block.high[2]))))], SIDES)

    def _mask(self, segments: Sequence[str], box: Box) -> tuple[Block, Mask]:
        """In the cube that the EM of one segment shows. Labels grow as for contacts, which closes any gap."""
        layout = self.layout
        volume = layout.proofread if layout.proofread and segments[0].startswith(BODY) else layout.automatic
        shown = Block.covering(window(Shot((0,), box), layout.voxel_nm), layout.voxel_nm) & layout.region
        numbers, ids = volume.labels(shown)
        is_own = np.isin(ids, np.array([name.removeprefix(BODY) for name in segments], np.uint64))
        block = _bounds(is_own[numbers], shown).grown(self.grow_voxels + MARGIN) & shown
        return block, is_own[grown(numbers[block.within(shown)], self.grow_voxels)]


def neck_features(graphs: Sequence[Graph]) -> pd.DataFrame:
    """A row for each. It is empty where there is no cut."""
    every = side_by_side(graphs)
    return features(every).reindex(every.rows_of(np.arange(every.size).reshape(-1, len(SIDES))[:, 1:]))


def cut(mask: Mask, voxel_nm: Point, centre: Floats) -> Numbers:
    """1 and 2 for the two sides of that part of the mask which is nearest to this x, y and z, in voxels."""
    if not mask.any():
        return mask.astype(np.int32)
    parts, voxels = ndimage.label(mask)[0], np.flatnonzero(mask)
    mask = parts == parts.take(voxels[_distances_nm(voxels, mask.shape, voxel_nm, centre).argmin()])
    side = _beyond_neck(mask, voxel_nm, centre)
    # With no neck, the piece's shape and the EM across it still tell something.
    return np.add(mask, side if side.any() else _beyond_plane(mask, voxel_nm, centre), dtype=np.int32)


def _beyond_neck(mask: Mask, voxel_nm: Point, centre: Floats) -> Mask:
    """One side of the cut that is narrowest for the smaller side's size, and nearest to the centre. It may be empty."""
    fragments = _fragments(mask, voxel_nm)
    sizes = np.bincount(fragments[fragments > 0], minlength=1)
    areas, distances = _contacts(fragments, voxel_nm, centre)

    def cost(side: Mask) -> float:
        """The cut's area times its mean distance, over the area that a side of that size would have."""
        return float(distances[side][:, ~side].sum() / min(sizes[side].sum(), sizes[~side].sum()) ** (2 / 3))

    return np.asarray(min(_groups(areas, sizes), key=cost, default=np.zeros(len(sizes), bool))[fragments])


def _beyond_plane(mask: Mask, voxel_nm: Point, centre: Floats) -> Mask:
    """One side of the plane through the centre that lies across the piece's longest axis."""
    offsets_nm, side = _offsets_nm(np.flatnonzero(mask), mask.shape, voxel_nm, centre), mask.copy()
    longest = np.linalg.eigh(np.cov(offsets_nm.T, bias=True)).eigenvectors[:, -1]
    side[mask] = offsets_nm @ longest > 0
    return side


@dataclass(frozen=True, kw_only=True)
class _Held(Patchwork):
    """Labels in memory, in the place of a volume. They are read whole."""

    labels: Numbers

    def read(self, block: Block) -> NDArray[Any]:
        return self.labels

    def numbered(self, voxels: NDArray[Any]) -> tuple[Numbers, Ids]:
        return voxels, SIDES


def _bounds(mask: Mask, block: Block) -> Block:
    """Of a mask of this block, which is all of it if the mask is empty."""
    spans = next(iter(ndimage.find_objects(mask.view(np.uint8))), block.within(block))[::-1]
    return Block.of(np.add(block.low, [s.start for s in spans]), np.add(block.low, [s.stop for s in spans]))


def _fragments(mask: Mask, voxel_nm: Point) -> Numbers:
    """A watershed of the depth, whose basins meet where the piece narrows."""
    sides = np.divide(voxel_nm, np.prod(voxel_nm) ** (1 / 3))[::-1]
    heights = -ndimage.distance_transform_edt(np.pad(mask, 1), sides)[1:-1, 1:-1, 1:-1].astype(np.float32)
    return basins_of(heights, seeds_of(heights, sides), mask)


def _contacts(fragments: Numbers, voxel_nm: Point, centre: Floats) -> Floats:
    """For each two fragments: the area of their contact, and that times its mean distance from the centre."""
    count, whole = fragments.max() + 1, tuple(slice(0, side) for side in fragments.shape)
    sums = np.zeros((2, count, count))
    for axis, nm in enumerate(voxel_nm):
        places = face_voxels(fragments, whole, axis)
        places = places[:, fragments.take(places).all(axis=0)]
        pairs, face_nm2 = tuple(fragments.take(places)), np.prod(voxel_nm) / nm
        np.add.at(sums[0], pairs, face_nm2)
        np.add.at(sums[1], pairs, face_nm2 * _distances_nm(places[0], fragments.shape, voxel_nm, centre))
    return np.asarray(sums + sums.transpose(0, 2, 1))


def _groups(areas: Floats, sizes: NDArray[np.intp]) -> Iterator[Mask]:
    """Each group of fragments that arises while they are joined again, the widest contacts for their size first."""
    members, areas, sizes = np.eye(len(sizes), dtype=bool), areas.copy(), sizes.clip(1)
    while areas.any():
        one, other = divmod(int((areas / np.minimum.outer(sizes, sizes) ** (2 / 3)).argmax()), len(sizes))
        yield from members[[one, other]]
        members[one] |= members[other]
        sizes[one] += sizes[other]
        areas[one] = areas[:, one] = areas[one] + areas[other]
        areas[other] = areas[:, other] = areas[one, one] = 0


def _offsets_nm(places: NDArray[np.intp], shape: tuple[int, ...], voxel_nm: Point, centre: Floats) -> Floats:
    return np.asarray((np.transpose(unravelled(places, shape)) + 0.5 - centre) * voxel_nm)


def _distances_nm(places: NDArray[np.intp], shape: tuple[int, ...], voxel_nm: Point, centre: Floats) -> Floats:
    return np.asarray(np.linalg.norm(_offsets_nm(places, shape, voxel_nm, centre), axis=1))
