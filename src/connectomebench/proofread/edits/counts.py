"""What labs count: neurons that are complete and pure, and expected run length. docs/formats.md defines them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from connectomebench.proofread.graph.sums import Floats, Whole
from connectomebench.scoring.proofreading import TOLERATED_NODES, WHOLE_SHARE, NeuronCounts
from connectomebench.volumes.survey import Survey
from connectomebench.volumes.volume import Ids


@dataclass(frozen=True)
class Skeletons:
    """Of the true neurons. The arrays have a row for each node."""

    pieces: Whole
    """The row of the segment or piece that holds it, or -1."""
    bodies: Whole
    parents: Whole
    lengths_nm: Floats
    """To its parent."""

    @classmethod
    def of(cls, survey: Survey, ids: Ids) -> Self:
        nodes = survey.skeletons()
        pieces = np.where(nodes.segment > 0, ids.searchsorted(nodes.segment), -1)
        bodies = survey.table("bodies").id.to_numpy().searchsorted(nodes.body)
        return cls(pieces, bodies, nodes.parent.to_numpy(), nodes.length_nm.to_numpy())

    @classmethod
    def side_by_side(cls, many: Sequence["Skeletons"], shapes: Sequence[tuple[int, int]]) -> Self:
        """`shapes` gives each one's number of pieces and of bodies."""
        counts = [(*shape, len(own.parents)) for own, shape in zip(many, shapes, strict=True)]
        starts = np.cumsum(counts, axis=0) - counts
        moved = (
            (own.pieces + pieces * (own.pieces >= 0), own.bodies + bodies, own.parents + nodes, own.lengths_nm)
            for own, (pieces, bodies, nodes) in zip(many, starts, strict=True)
        )
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def joined(self, groups: Whole) -> Self:
        return replace(self, pieces=np.where(self.pieces < 0, -1, groups[self.pieces]))


def counted(shared: csr_array, untraced: Whole, skeletons: Skeletons) -> NeuronCounts:
    """The first two are a Truth's."""
    bodies, lengths_nm, is_held = skeletons.bodies, skeletons.lengths_nm, skeletons.pieces >= 0
    known, overlaps = shared.sum(axis=1) + untraced, shared.tocoo()
    is_neuron = np.bincount(bodies, minlength=shared.shape[1]) > TOLERATED_NODES
    is_whole = overlaps.data >= WHOLE_SHARE * np.maximum(shared.sum(axis=0)[overlaps.col], known[overlaps.row])

    def by_piece_and_body(values: Floats) -> csr_array:
        return csr_array((values[is_held], (skeletons.pieces[is_held], bodies[is_held])), shape=shared.shape)

    is_merged = (by_piece_and_body(np.ones(len(bodies))) > TOLERATED_NODES).sum(axis=1) > 1
    is_merged |= known - untraced < WHOLE_SHARE * known
    is_unbroken = (skeletons.pieces == skeletons.pieces[skeletons.parents]) & ~is_merged[skeletons.pieces]
    runs_nm, total_nm = by_piece_and_body(lengths_nm * is_unbroken).data, lengths_nm.sum() or 1
    return NeuronCounts(
        neurons=int(is_neuron.sum()),
        whole=int((is_whole & is_neuron[overlaps.col]).sum()),
        run_nm=round(float((runs_nm**2).sum() / total_nm), 1),
        perfect_run_nm=round(float((np.bincount(bodies, lengths_nm) ** 2).sum() / total_nm), 1),
    )
