"""Judges joins by a proofread volume. Voxels that either volume leaves unlabelled do not count."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import block_diag, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import entropy

from connectomebench.core.proofreading import Assessment, Level, Variation
from connectomebench.proofread.graph import Graph, Whole
from connectomebench.proofread.joining import THRESHOLDS, Joining
from connectomebench.sources.volumes.survey import Survey

CURVE_POINTS = 200


@dataclass(frozen=True)
class Truth:
    shared: csr_array
    """The voxels that each segment or piece has in each body."""

    @classmethod
    def of(cls, survey: Survey) -> Self:
        parts = survey.table("parts").query("segment > 0 and body > 0")
        shape = (len(survey.table("segments")), len(survey.table("bodies")))
        return cls(csr_array((parts.voxels, (parts.segment, parts.body)), shape=shape))

    @classmethod
    def side_by_side(cls, truths: Sequence["Truth"]) -> Self:
        return cls(csr_array(block_diag([truth.shared for truth in truths])))

    def joined(self, groups: Whole) -> "Truth":
        shared = self.shared.tocoo()
        return Truth(csr_array((shared.data, (groups[shared.row], shared.col)), shape=shared.shape))

    @property
    def bodies(self) -> Whole:
        """The one that holds most of each row, or 0."""
        return np.asarray(self.shared.argmax(axis=1))

    @property
    def labelled(self) -> Whole:
        return np.asarray(self.shared.sum(axis=1))

    @property
    def variation(self) -> Variation:
        if not self.shared.nnz:
            return Variation(0, 0)
        joint, bodies, pieces = (entropy(n, base=2) for n in (self.shared.data, self.shared.sum(axis=0), self.labelled))
        return Variation(split=max(0.0, float(joint - bodies)), merge=max(0.0, float(joint - pieces)))

    def oracle(self, graph: Graph) -> Whole:
        bodies = self.bodies[graph.ends]
        one, other = graph.ends[(bodies[:, 0] == bodies[:, 1]) & bodies.all(axis=1)].T
        links = csr_array((np.ones(len(one)), (one, other)), shape=(graph.size, graph.size))
        return np.asarray(connected_components(links, directed=False)[1])


def assess(joining: Joining, truth: Truth, lowest: float = THRESHOLDS[-1]) -> Assessment:
    """Takes the joining down to the lowest threshold. A join is wrong if its two segments lie mostly in two bodies."""
    oracle, bodies, levels = truth.joined(truth.oracle(joining.graph)).variation, truth.bodies, []
    is_right = np.zeros(0, bool)
    for threshold in (threshold for threshold in THRESHOLDS if threshold >= lowest):
        joining.descend(threshold)
        made = joining.made().sort_values("probability", ascending=False, kind="stable")
        pairs = bodies[made[["segment_a", "segment_b"]].to_numpy()]
        is_right = np.equal(*pairs[pairs.all(axis=1)].T)
        variation = truth.joined(joining.groups).variation
        levels.append(Level(threshold, len(made), len(is_right), int((~is_right).sum()), variation))
    counts = np.unique(np.linspace(0, len(is_right), CURVE_POINTS).astype(int))[1:]
    precisions = zip(counts.tolist(), (is_right.cumsum()[counts - 1] / counts).tolist(), strict=True)
    return Assessment(truth.variation, oracle, tuple(levels), tuple(precisions))
