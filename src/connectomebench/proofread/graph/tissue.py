"""The graph of one volume, added up from the chunks of its boxes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.parallel import Workers
from connectomebench.core.proofreading import SCORING
from connectomebench.core.terminal import Tally
from connectomebench.core.workspace.cached_files import Arrays
from connectomebench.proofread.graph.features import features
from connectomebench.proofread.graph.greys import Grey
from connectomebench.proofread.graph.measuring import CONTACT, PIECE, PROFILES, SLABS, Measured, measure
from connectomebench.proofread.graph.membranes import Membranes
from connectomebench.proofread.graph.patchwork import Patchwork
from connectomebench.proofread.graph.sums import Graph, Sums, Whole, stacked, summed
from connectomebench.proofread.graph.surroundings import RADII
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import HIGHS, LOWS, chunks, first_least
from connectomebench.volumes.scan import Scanner, blank_slices
from connectomebench.volumes.volume import Ids

SIDE = 160
"""Of a chunk. It is fixed, since a contact is looked at once in each chunk that it crosses."""
BYTES_PER_PAIR = 10_000
SUMS = 5
"""Raise this when a chunk's sums change."""


@dataclass(frozen=True)
class Tissue:
    boxes: Sequence[FromVolumes]
    """Datasets on one automatic volume."""
    ids: Ids
    """Of each of the graph's pieces."""
    region: Block
    """The least that holds all their labels, so that an empty margin changes nothing."""
    inmost: Whole
    """The x, y and z of a voxel well inside each piece."""
    graph: Graph
    membranes: dict[str, Membranes]
    """For each grey volume."""
    segments: Ids | None = None
    """If the pieces are supervoxels: the segment of each, or 0."""

    @classmethod
    def measured(
        cls, boxes: Sequence[FromVolumes], roles: Sequence[str], unit_nm: float, workers: Workers, tally: Tally
    ) -> "Tissue":
        """Where an image turns out not to fit the labels, it is measured again with that part blank."""
        _require_memory(boxes)
        ids = np.unique(np.concatenate([box.survey.table("segments").id for box in boxes]))
        region, holes = reduce(or_, map(_labelled, boxes)), dict.fromkeys(roles, tuple[Block, ...]())
        parts = _parts(boxes, region, holes, unit_nm, workers, tally)
        holes = {role: tuple(_membranes(parts, role).faint_slabs(region)) for role in roles}
        if any(holes.values()):
            parts = _parts(boxes, region, holes, unit_nm, workers, tally)
        membranes = {role: _membranes(parts, role) for role in roles}
        return cls(boxes, ids, region, _inmost(parts, ids), added_up(parts, ids), membranes)

    def features_of(self, pairs: Sequence[tuple[str, ...]]) -> pd.DataFrame:
        """A row for each two segments, by their ids. It is empty where they do not touch."""
        numbers = pd.Index(self.ids).get_indexer(np.array(pairs, np.uint64).ravel()).clip(0)
        return features(self.graph).reindex(self.graph.rows_of(numbers.reshape(-1, 2)))


def names(recipes: Sequence[FromVolumes]) -> str:
    return ", ".join(recipe.spec.name for recipe in recipes)


def mean_side_nm(recipes: Sequence[FromVolumes]) -> float:
    return round(float(np.exp(np.log([recipe.layout.voxel_nm for recipe in recipes]).mean())), 3)


def _parts(
    boxes: Sequence[FromVolumes],
    region: Block,
    holes: dict[str, tuple[Block, ...]],
    unit_nm: float,
    workers: Workers,
    tally: Tally,
) -> list[Arrays]:
    """What each chunk adds. `holes` has a key for each grey volume that is read."""
    first, blocks = boxes[0], list(map(_labelled, boxes))
    voxel_nm, grow_voxels = first.layout.voxel_nm, first.spec.grow_voxels
    clusters = list(_clusters(blocks))

    def patchwork(role: str) -> Patchwork:
        volumes = (box.survey.layout.volumes[role] for box in boxes)
        return Patchwork(tuple(zip(volumes, blocks, strict=True)), holes.get(role, ()))

    greys = tuple(Grey.sampled(role, patchwork(role), clusters) for role in holes)
    halo = math.ceil(RADII[-1] * unit_nm / min(voxel_nm)) + grow_voxels
    blank = blank_slices(sorted({z for box in boxes for z in box.survey.table("filled").z}), first.layout)
    folder = first.survey.folder / f"graph-{digest(SCORING, SUMS, [box.content for box in boxes], holes, unit_nm)}"
    scanner, parts = Scanner(folder, workers, tally, f"{names(boxes)}, contacts"), list[Arrays]()
    for cluster in clusters:
        subject = Measured(patchwork("automatic"), greys, cluster, region.low, voxel_nm, unit_nm, grow_voxels)
        todo = [chunk for chunk in chunks(cluster, SIDE, halo, blank) if any((chunk.core & b).voxels for b in blocks)]
        parts += scanner.each(partial(measure, subject), todo)
    # In a fixed order, or the last bits of the sums would depend on which worker finished first.
    return sorted(parts, key=lambda part: part["corner"].tolist())


def _membranes(parts: Sequence[Arrays], role: str) -> Membranes:
    profiles = np.sum([part[PROFILES + role] for part in parts], axis=0)
    return Membranes(profiles, np.concatenate([part[SLABS + role] for part in parts]))


def _require_memory(boxes: Sequence[FromVolumes]) -> None:
    pairs = sum(len(box.survey.table("contacts")) for box in boxes)
    if pairs * BYTES_PER_PAIR > machine.memory_gb() * 1e9:
        raise BadInputError(
            f"{boxes[0].where}: the {pairs:,} touching pairs of {names(boxes)} need {pairs * BYTES_PER_PAIR / 1e9:.0f} "
            f"GB of memory to proofread, and this machine has {machine.memory_gb():.0f}; proofread a smaller box"
        )


def _labelled(box: FromVolumes) -> Block:
    segments = box.survey.table("segments")[1:]
    return Block.of(segments[LOWS].min(), segments[HIGHS].max())


def _clusters(blocks: list[Block]) -> Iterator[Block]:
    """Blocks that touch are measured as one, with their seams. No two clusters touch."""
    count, groups = connected_components(np.array([[(a.grown(1) & b).voxels > 0 for a in blocks] for b in blocks]))
    joined = [reduce(or_, (blocks[n] for n in np.flatnonzero(groups == group))) for group in range(count)]
    yield from _clusters(joined) if count < len(blocks) else joined


def _inmost(parts: Sequence[Arrays], ids: Ids) -> Whole:
    found = np.concatenate([part["inmost"] for part in parts])
    rows = np.concatenate([ids.searchsorted(part["ids"])[part["inmost"][:, 0]] for part in parts])
    best, voxels = first_least(-found[:, 1], pd.factorize(rows)[0]), np.zeros((len(ids), 3), np.int64)
    voxels[rows[best]] = found[best, 2:]
    return voxels


def added_up(parts: Sequence[Arrays], ids: Ids) -> Graph:
    def sums(prefix: str) -> Sums:
        names = [name for name in parts[0] if name.startswith(prefix)]
        return stacked([{name.removeprefix(prefix): part.pop(name) for name in names} for part in parts])

    numbers = [ids.searchsorted(part["ids"]) for part in parts]
    for part, rows in zip(parts, numbers, strict=True):
        part["sites"][..., 0] = rows[part["sites"][..., 0]]
    sites, contacts = np.concatenate([part["sites"] for part in parts]), sums(CONTACT)
    pieces = summed(sums(PIECE), np.concatenate(numbers), len(ids))
    return Graph(pieces, sites[..., 0], contacts, sites, contacts["moments"][:, 0]).tidied()
