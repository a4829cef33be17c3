"""What one chunk adds to a volume's tables. Sums are exact, so the result is the same however the volume is cut."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.volumes.blocks import Block
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.runs import Runs, unravelled
from connectomebench.volumes.volume import Ids, Numbers

LOWS, HIGHS = ["low_x", "low_y", "low_z"], ["high_x", "high_y", "high_z"]
FACES = ["faces_x", "faces_y", "faces_z"]
PAIR = ["one", "other"]
PLACE_BITS = 21
GREY_STEP = 2.0**-12
"""Grey values are rounded to this, so that their sums do not depend on the order."""

Tables = dict[str, pd.DataFrame]


class Readable(Protocol):
    def read(self, block: Block) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Chunk:
    core: Block
    halo: int
    """How far beyond the core it looks on each side, and one voxel further at the far ends."""
    slices: tuple[int, ...]
    """Those that are read. Blank slices are missing data, so what lies on either side of them counts as touching."""

    def window(self, region: Block) -> Block:
        return Block.of(np.subtract(self.core.low, self.halo), np.add(self.core.high, self.halo + 1)) & region

    def read(self, volume: Readable, region: Block) -> NDArray[Any]:
        window, slices = self.window(region), np.array(self.slices)
        runs = np.split(slices, np.flatnonzero(np.diff(slices) > 1) + 1)
        blocks = (Block.of((*window.low[:2], run[0]), (*window.high[:2], run[-1] + 1)) for run in runs)
        parts = list(map(volume.read, blocks))
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def inner(self, region: Block) -> tuple[slice, ...]:
        """Where the core lies in what is read."""
        first, last = np.searchsorted(self.slices, (self.core.low[2], self.core.high[2])).tolist()
        return (slice(first, last), *self.core.within(self.window(region))[1:])


def chunks(region: Block, side: int, halo: int, blank: frozenset[int] = frozenset()) -> Iterator[Chunk]:
    def filled(slices: Iterable[int]) -> Iterator[int]:
        return (z for z in slices if z not in blank)

    # With the shift, what is read starts where the file's own chunks mostly do.
    for core in region.chunks(side, shift=halo):
        low, high = core.low[2], core.high[2]
        below = islice(filled(range(low - 1, region.low[2] - 1, -1)), halo)
        above = islice(filled(range(high, region.high[2])), halo + 1)
        if inside := list(filled(range(low, high))):
            yield Chunk(core, halo, (*sorted(below), *inside, *above))


def measure(layout: Layout, chunk: Chunk) -> Tables:
    """`parts`: the voxels that each segment shares with each body. `contacts`: the segments that touch."""
    region, inner = layout.region, chunk.inner(layout.region)
    segments, segment_ids = layout.automatic.numbered(chunk.read(layout.automatic, region))
    slices = np.array(chunk.slices)[inner[0]]
    if layout.proofread:
        bodies, body_ids = layout.proofread.numbered(chunk.read(layout.proofread, region)[inner])
    else:
        bodies, body_ids = np.zeros((1, 1, 1), np.int32), np.zeros(1, np.uint64)
    parts = _parts(segments[inner], segment_ids, bodies, body_ids, chunk.core, slices)
    filled = pd.DataFrame({"z": slices[segments[inner].any(axis=(1, 2))]})
    greys = {role: chunk.read(volume, region) for role, volume in layout.greys.items()}
    contacts = _contacts(grown(segments, chunk.halo), segment_ids, greys, chunk, region)
    return {"parts": parts, "contacts": contacts, "filled": filled}


def add_contacts(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Each pair keeps the voxel with the least hash: as good as drawn at random, in whatever order they are found."""
    joined = pd.concat(tables, ignore_index=True)
    joined = joined.iloc[np.argsort(pd.util.hash_array(joined.place.to_numpy()), kind="stable")]
    rules = {column: "first" if column == "place" else "sum" for column in joined if column not in PAIR}
    return joined.groupby(PAIR, as_index=False).agg(rules)


def unpacked(places: NDArray[np.int64], region: Block) -> NDArray[np.int64]:
    """The x, y and z of each place, which is one number."""
    return np.asarray((places[:, None] >> (PLACE_BITS * np.arange(3))) % 2**PLACE_BITS + region.low)


def grown(labels: Numbers, voxels: int) -> Numbers:
    return growth(labels, voxels)[0]


def growth(labels: Numbers, voxels: int) -> tuple[Numbers, Numbers]:
    """So many times, each voxel without a label takes that of one of its six neighbours.

    Beside the labels: for each voxel, how far on in the flattened array the one lies that has grown into it.
    """
    shifts, empty = np.zeros(labels.shape, np.int32), np.flatnonzero(labels == 0)
    labels = labels.copy()
    strides = (labels[0].size, labels.shape[2], 1)
    for _ in range(voxels):
        steps = np.zeros(len(empty), np.int32)
        for along, side, stride in zip(unravelled(empty, labels.shape)[::-1], labels.shape, strides, strict=True):
            for step, is_inside in ((-stride, along > 0), (stride, along < side - 1)):
                steps[(steps == 0) & is_inside & (labels.take(empty + step, mode="clip") > 0)] = step
        labels.put(empty, labels.take(empty + steps))
        shifts.put(empty, shifts.take(empty + steps) + steps)
        empty = empty[steps == 0]
    return labels, shifts


def face_voxels(labels: Numbers, inner: tuple[slice, ...], axis: int) -> NDArray[np.int64]:
    """In two rows: the two voxels, in the flattened array, of each face between different labels across x, y or z.

    A face belongs to the chunk whose `inner` part has the first of them.
    """
    along, first, second = 2 - axis, list(inner), list(inner)
    start, end = inner[along].start, min(inner[along].stop + 1, labels.shape[along])
    first[along], second[along] = slice(start, end - 1), slice(start + 1, end)
    is_face = np.zeros(labels.shape, bool)
    np.not_equal(labels[tuple(first)], labels[tuple(second)], out=is_face[tuple(first)])
    return np.add.outer((0, math.prod(labels.shape[along + 1 :])), np.flatnonzero(is_face))


def least(values: NDArray[Any], groups: NDArray[Any]) -> NDArray[Any]:
    """Of each group. They are numbered from 0, with no gap."""
    found = np.full(groups.max(initial=-1) + 1, values.max(initial=0))
    np.minimum.at(found, groups, values)
    return found


def first_least(values: NDArray[Any], groups: NDArray[Any]) -> NDArray[np.int64]:
    """For each group, the first row that has its least value."""
    rows = np.flatnonzero(values == least(values, groups)[groups])
    return least(rows, groups[rows])


def _parts(
    segments: Numbers, segment_ids: Ids, bodies: Numbers, body_ids: Ids, core: Block, slices: NDArray[np.int64]
) -> pd.DataFrame:
    both = segments * np.int64(len(body_ids)) + bodies if len(body_ids) > 1 else np.ascontiguousarray(segments)
    runs = Runs.of(both)
    x, y, z = runs.first_voxels
    codes, pairs = pd.factorize(both.take(runs.starts), size_hint=1024)
    table = {"segment": segment_ids[pairs // len(body_ids)], "body": body_ids[pairs % len(body_ids)]}
    table["voxels"] = np.bincount(codes, runs.lengths).astype(np.int64)
    lows = (x + core.low[0], y + core.low[1], slices[z])
    highs = (lows[0] + runs.lengths, lows[1] + 1, lows[2] + 1)
    table |= {name: least(low, codes) for name, low in zip(LOWS, lows, strict=True)}
    table |= {name: -least(-high, codes) for name, high in zip(HIGHS, highs, strict=True)}
    return pd.DataFrame(table)


def _contacts(
    labels: Numbers, ids: Ids, greys: Mapping[str, NDArray[Any]], chunk: Chunk, region: Block
) -> pd.DataFrame:
    corner, slices = np.subtract(chunk.window(region).low, region.low), np.array(chunk.slices) - region.low[2]
    tables = []
    for axis, column in enumerate(FACES):
        voxels = face_voxels(labels, chunk.inner(region), axis)
        voxels = voxels.compress(labels.take(voxels).all(axis=0), axis=1)
        x, y, z = unravelled(voxels[0], labels.shape)
        places = (x + corner[0]) | (y + corner[1]) << PLACE_BITS | slices[z] << 2 * PLACE_BITS
        here, there = labels.take(voxels)
        codes, pairs = pd.factorize(
            np.minimum(here, there) * np.int64(len(ids)) + np.maximum(here, there), size_hint=1024
        )
        table = {"one": ids[pairs // len(ids)], "other": ids[pairs % len(ids)], "place": _drawn(places, codes)}
        table |= dict.fromkeys(FACES, np.zeros(len(pairs), np.int64)) | {column: np.bincount(codes)}
        for role, grey in greys.items():
            values = grey.take(voxels).mean(axis=0, dtype=float)
            table[role] = np.bincount(codes, np.rint(np.nan_to_num(values) / GREY_STEP) * GREY_STEP).astype(float)
        tables.append(pd.DataFrame(table))
    return add_contacts(tables)


def _drawn(places: NDArray[np.int64], groups: NDArray[np.int64]) -> NDArray[np.int64]:
    return places[first_least(pd.util.hash_array(places), groups)]
