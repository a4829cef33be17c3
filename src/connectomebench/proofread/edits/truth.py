"""Judges edits by a proofread volume. Voxels that either volume leaves unlabelled do not count, unless it is sparse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array

from connectomebench.proofread.edits.counts import Skeletons, counted
from connectomebench.proofread.edits.cutting import Cutting
from connectomebench.proofread.edits.joining import ENDS, THRESHOLDS, Joining, groups_of
from connectomebench.proofread.graph.sums import Graph, Whole
from connectomebench.scoring.proofreading import NEVER, Assessment, Level, Variation
from connectomebench.volumes.survey import Survey
from connectomebench.volumes.volume import Ids

CURVE_POINTS = 200
KNOWN_SHARE = 0.3
"""Of a segment's voxels, that must be traced for it to count as traced."""
SPARSE_SHARE = 0.1
"""A tracing is sparse if more of the segments' voxels than this lie in segments that are not traced."""
UNTRACED = -1
"""In place of a body. A sparse tracing follows its cells to their ends, so what it leaves out is part of none."""


@dataclass(frozen=True)
class BodyVoxels:
    shared: csr_array
    """The voxels that each segment or piece has in each body."""
    untraced: Whole
    """The voxels that each has in segments that a sparse tracing leaves out."""

    def joined(self, groups: Whole) -> "BodyVoxels":
        shared, untraced = self.shared.tocoo(), np.bincount(groups, self.untraced, len(groups)).astype(np.int64)
        added = csr_array((shared.data, (groups[shared.row], shared.col)), shape=shared.shape)
        return BodyVoxels(added, untraced)

    @property
    def bodies(self) -> Whole:
        """The one that holds most of each row; or UNTRACED, or 0."""
        return np.where(self.untraced > self.shared.max(axis=1).toarray(), UNTRACED, self.shared.argmax(axis=1))

    @property
    def known(self) -> Whole:
        """The voxels of each row that the truth speaks of."""
        return np.asarray(self.shared.sum(axis=1) + self.untraced)

    @property
    def variation(self) -> Variation:
        """Over the traced voxels. What is untraced adds to the merge part where it shares a piece with them."""
        shared = self.shared.tocoo()
        weights, wholes = (
            shared.data / max(1, shared.sum()),
            (self.shared.sum(axis=0)[shared.col], self.known[shared.row]),
        )
        split, merge = (float(weights @ np.log2(whole / shared.data)) for whole in wholes)
        return Variation(split, merge)


@dataclass(frozen=True)
class Truth(BodyVoxels):
    skeletons: Skeletons

    @classmethod
    def of(cls, survey: Survey, ids: Ids) -> Self:
        """With a row for each of these segments, among which are the survey's own."""
        rows, left_out = ids.searchsorted(survey.table("segments").id), untraced_voxels(survey)
        parts = survey.table("parts").query("segment > 0 and body > 0")
        parts = parts[left_out[parts.segment] == 0]
        shared = csr_array((parts.voxels, (rows[parts.segment], parts.body)), (len(ids), len(survey.table("bodies"))))
        return cls(shared, np.bincount(rows, left_out, len(ids)).astype(np.int64), Skeletons.of(survey, ids))

    @classmethod
    def side_by_side(cls, truths: Sequence["Truth"]) -> Self:
        shared, untraced = block_diag([t.shared for t in truths]), np.concatenate([t.untraced for t in truths])
        skeletons = Skeletons.side_by_side([t.skeletons for t in truths], [t.shared.shape for t in truths])
        return cls(csr_array(shared), untraced, skeletons)

    def joined(self, groups: Whole) -> "Truth":
        voxels = super().joined(groups)
        return Truth(voxels.shared, voxels.untraced, self.skeletons.joined(groups))

    @property
    def variation(self) -> Variation:
        return replace(super().variation, counts=counted(self.shared, self.untraced, self.skeletons))

    def oracle(self, graph: Graph) -> Whole:
        is_judged, is_right = judge(self.bodies[graph.ends])
        return groups_of(graph.size, graph.ends[is_judged & is_right])


def untraced_voxels(survey: Survey) -> Whole:
    """For each of its segments: all its voxels if a sparse tracing leaves it out, and else 0."""
    segments = survey.table("segments")
    voxels = np.append(0, segments.voxels[1:])
    left_out = voxels * (segments.labelled.to_numpy() < KNOWN_SHARE * voxels)
    return np.asarray(left_out * (left_out.sum() > SPARSE_SHARE * voxels.sum()))


def judge(bodies: Whole) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For the two bodies of each join: whether the truth can judge it, and if so, whether it is right."""
    return np.asarray(bodies.all(axis=1) & (bodies > 0).any(axis=1)), bodies[:, 0] == bodies[:, 1]


def assess(graph: Graph, joining: Joining, truth: Truth, lowest: float = 0) -> Assessment:
    """Of the joins made, from the lowest level up. One is wrong if its segments lie mostly in two bodies."""
    return _assess_joins(graph, joining, truth, truth.bodies, joining.start, lowest)


def assess_after_cuts(graph: Graph, joining: Joining, truth: Truth, start: Whole, lowest: float = 0) -> Assessment:
    """Of joins between supervoxels, if they are applied to the pieces of `start`, and judged by those."""
    pieces = truth.joined(start)
    return replace(_assess_joins(graph, joining, truth, pieces.bodies[start], start, lowest), before=pieces.variation)


def assess_cuts(graph: Graph, cutting: Cutting, truth: Truth, lowest: float = 0) -> Assessment:
    """A cut is wrong if the two pieces that its link joined lie mostly in one body."""
    made = _by_level(cutting.cuts[cutting.cuts.level > 0])
    bodies = made[ENDS].to_numpy(copy=True)
    for number, rows in made.groupby("round").indices.items():
        groups = cutting.rounds[number]
        bodies[rows] = truth.joined(groups).bodies[groups[bodies[rows]]]
    is_judged, is_one = judge(bodies)
    states = {level: truth.joined(cutting.pieces(level)).variation for level in _levels(lowest)}
    return _assessment(states[NEVER], truth.joined(truth.oracle(graph)).variation, made, is_judged, ~is_one, states)


def _assess_joins(
    graph: Graph, joining: Joining, truth: Truth, bodies: Whole, start: Whole, lowest: float
) -> Assessment:
    made, first = _by_level(joining.made()), np.column_stack([np.arange(graph.size), start])
    pairs = made[ENDS].to_numpy()
    states = {
        level: truth.joined(groups_of(graph.size, np.vstack([first, pairs[made.level >= level]]))).variation
        for level in _levels(lowest)
    }
    oracle = truth.joined(truth.oracle(graph)).variation
    return _assessment(truth.variation, oracle, made, *judge(bodies[pairs]), states)


def _assessment(
    before: Variation,
    oracle: Variation,
    made: pd.DataFrame,
    is_judged: NDArray[np.bool_],
    is_right: NDArray[np.bool_],
    states: Mapping[float, Variation],
) -> Assessment:
    levels = []
    for threshold, variation in states.items():
        count = int((made.level >= threshold).sum())
        judged = is_right[:count][is_judged[:count]]
        levels.append(Level(threshold, count, len(judged), int((~judged).sum()), variation))
    is_right = is_right[is_judged]
    counts = np.unique(np.linspace(0, len(is_right), CURVE_POINTS).astype(int))[1:]
    precisions = zip(counts.tolist(), (is_right.cumsum()[counts - 1] / counts).tolist(), strict=True)
    return Assessment(before, oracle, tuple(levels), tuple(precisions))


def _by_level(edits: pd.DataFrame) -> pd.DataFrame:
    return edits.sort_values(["level", "probability"], ascending=False, kind="stable")


def _levels(lowest: float) -> list[float]:
    return [NEVER, *(threshold for threshold in THRESHOLDS if threshold >= lowest)]
