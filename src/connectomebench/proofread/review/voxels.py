"""Hands voxels to Neuroglancer through our own readers, so that it shows any format, where the layout puts it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any

import neuroglancer
import numpy as np
from numpy.typing import NDArray

from connectomebench.core.errors import BenchError
from connectomebench.sites import PAIR_HALF_NM
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.states import Json, LayerSource, Piece, dataset_state, join_state, without_meshes
from connectomebench.volumes.volume import Volume

MOST_REACH = 128
"""In voxels, from the contact."""
MOST_MESHED = 2**25
"""Neuroglancer meshes a volume whole, in memory."""


@dataclass(frozen=True)
class EditPicture:
    state: Json
    notes: list[str]
    colours: tuple[str, str]
    """The blue piece and the orange, each by its end of the edit."""


def reach(layout: Layout) -> NDArray[np.float64]:
    return np.asarray(np.minimum(np.ceil(np.divide(PAIR_HALF_NM, layout.voxel_nm)), MOST_REACH))


def picture_of(layout: Layout, edit: Any, pieces: tuple[set[str], set[str]]) -> EditPicture:
    """Reads a crop around the edit, all at once, so that no part of the picture can fail later."""
    ends = np.array([(edit.x_a, edit.y_a, edit.z_a), (edit.x_b, edit.y_b, edit.z_b)])
    block = Block.of(ends[0], ends[0] + 1).grown(reach(layout)) & layout.region
    numbers, ids = layout.automatic.labels(block)
    names, sides = np.array([int(edit.segment_a), int(edit.segment_b)], np.uint64), np.zeros_like(ids)
    for name, members in zip(names, pieces, strict=True):
        sides[np.isin(ids, np.array(list(members), np.uint64))] = name
    shown: dict[str, NDArray[Any]] = {"automatic": ids[numbers], "pieces": sides[numbers]}
    both = [Piece(str(name), int((shown["pieces"] == name).sum()), end) for name, end in zip(names, ends, strict=True)]
    if lost := [piece.segment for piece in both if not piece.voxels]:  # A chunk that is not found reads as empty.
        raise layout.automatic.reference.error(f"no longer has the segment {lost[0]} in {block}")
    notes = []
    for role, grey in layout.greys.items():
        if (values := grey.read(block)).min() == values.max():
            notes.append(f"The {role} is blank here, so it is left out.")
        else:
            shown[role] = _stretched(values, _range(values))
    sources = {role: _served(layout, voxels.T, block, downsampling=None) for role, voxels in shown.items()}
    orange, blue = sorted(both, key=lambda piece: piece.voxels)
    return EditPicture(join_state(sources, layout.voxel_nm, both), notes, (blue.segment, orange.segment))


def whole_state(layout: Layout, proofread: Json | None, complain: Callable[[str], None]) -> Json:
    """Of a dataset's region, which is read as it is looked at."""
    region, sources = layout.region, {}
    middle = np.add(region.low, region.high) // 2
    for role, volume in layout.volumes.items():
        if role in layout.greys:
            span = _range(volume.read(Block.of(middle, middle + 1).grown(reach(layout)) & region))
            voxels = _Unread(region, np.uint8, partial(_greys, volume, span), complain)
        else:
            voxels = _Unread(region, np.uint64, partial(_ids, volume), complain)
        source = _served(layout, voxels, region)
        sources[role] = source if region.voxels <= MOST_MESHED else without_meshes(source)
    return dataset_state(sources, layout.voxel_nm, middle, proofread)


@dataclass(frozen=True)
class _Unread:
    """As much of an array, indexed x, y, z, as Neuroglancer asks for."""

    block: Block
    dtype: type
    read: Callable[[Block], NDArray[Any]]
    complain: Callable[[str], None]
    lock: Lock = field(default_factory=Lock)
    """Not every format can be read by two threads."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.block.shape

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        corners = np.transpose([(along.start, along.stop) for along in index]) + self.block.low
        try:
            with self.lock:
                return self.read(Block.of(*corners)).T
        except BenchError as error:
            self.complain(str(error))
            raise ValueError(error) from None  # The one kind that Neuroglancer answers without a traceback.

    def transpose(self) -> NDArray[Any]:
        return self[tuple(slice(0, length) for length in self.shape)].T


def _served(layout: Layout, voxels: Any, block: Block, **options: Any) -> LayerSource:
    space = neuroglancer.CoordinateSpace(names=list("xyz"), units="nm", scales=layout.voxel_nm)
    kind = "segmentation" if voxels.dtype == np.uint64 else "image"
    return neuroglancer.LocalVolume(voxels, space, kind, block.low, **options)


def _ids(volume: Volume, block: Block) -> NDArray[np.uint64]:
    numbers, ids = volume.labels(block)
    return ids[numbers]


def _greys(volume: Volume, span: tuple[float, float], block: Block) -> NDArray[np.uint8]:
    return _stretched(volume.read(block), span)


def _range(values: NDArray[Any]) -> tuple[float, float]:
    low, high = np.quantile(np.nan_to_num(values[::2, ::4, ::4].astype(np.float32)), (0.002, 0.998))
    return low, high


def _stretched(values: NDArray[Any], span: tuple[float, float]) -> NDArray[np.uint8]:
    low, high = span
    stretched = 255 * (np.nan_to_num(values.astype(np.float32)) - low) / ((high - low) or 1)
    return np.asarray(stretched.clip(0, 255), np.uint8)
