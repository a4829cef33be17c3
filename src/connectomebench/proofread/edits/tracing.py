"""The lab's own tracing, as decisions on the volume that it was made on."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from connectomebench.proofread.edits.joining import FREE
from connectomebench.proofread.edits.neurons import Neurons, Traced
from connectomebench.proofread.edits.truth import KNOWN_SHARE, UNTRACED, Truth
from connectomebench.proofread.graph.keys import place_of
from connectomebench.proofread.graph.sums import Whole
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.sources.volumes.source import FromVolumes

LEAST_VOXELS = 100
"""A painted outline is too rough to place a segment that only pokes into the box by less."""


def traced(tissue: Tissue, training_sets: Sequence[FromVolumes]) -> list[Traced]:
    """A box that lies beside the target only keeps its cells apart there. One that overlaps it also joins them.

    A tracing that hardly agrees with the segments is likely misplaced, and counts for nothing.
    """
    own = [one for one in training_sets if place_of(one) == place_of(tissue.boxes[0]) and not any(one.warnings())]
    tracings = [(recipe.inputs()["proofread"], recipe.references["proofread"].key) for recipe in own]
    return [
        row for recipe, key in zip(own, tracings, strict=True) for row in _rows(tissue, recipe, tracings.index(key))
    ]


def starting_pieces(tissue: Tissue, neurons: Neurons) -> tuple[Whole, Whole]:
    """For each segment, the row of the piece that the tracing puts it in; and for each piece, its cell or FREE."""
    groups, cells = np.arange(tissue.graph.size), np.full(tissue.graph.size, FREE)
    segments, pieces = tissue.ids.searchsorted(np.array(neurons.mapping(), np.uint64).reshape(-1, 2)).T
    groups[segments] = pieces
    roots = tissue.ids.searchsorted(np.array(list(neurons.cells), np.uint64))
    cells[groups[roots]] = 1 + pd.factorize(pd.Series([frozenset(own.items()) for own in neurons.cells.values()]))[0]
    return groups, cells


def _rows(tissue: Tissue, recipe: FromVolumes, tracing: int) -> Iterator[Traced]:
    segments, body_ids = recipe.survey.table("segments"), recipe.survey.table("bodies").id.to_numpy()
    truth = Truth.of(recipe.survey, ids := segments.id.to_numpy())
    whole = pd.Series(tissue.graph.pieces["voxels"], tissue.ids).reindex(ids).to_numpy()
    is_painted = bool((segments.second_held > 0).any())
    is_sure = (truth.known > KNOWN_SHARE * segments.voxels.to_numpy()) & ~np.isnan(whole)
    is_sure &= truth.known >= is_painted * np.minimum(LEAST_VOXELS, KNOWN_SHARE * whole)
    is_inside = any((recipe.layout.region & box.layout.region).voxels for box in tissue.boxes)
    for segment, body in zip(ids[is_sure], truth.bodies[is_sure], strict=True):
        cell = "" if body == UNTRACED else str(body_ids[body])
        yield Traced(str(segment), tracing, cell, is_inside and bool(cell))
