"""Finds where a segment may be cut, by putting it together again from its supervoxels, the surest contacts first.

Each of those joins is a link. A segment's links form a tree, so to cut one is to part the segment in two.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from connectomebench.proofread.edits.joining import BARRED, ENDS, THRESHOLDS, Joining, Scorer, groups_of
from connectomebench.proofread.graph.shapes import Shape
from connectomebench.proofread.graph.sums import Graph, Whole
from connectomebench.volumes.volume import Ids

LINK_LEVELS = (0.99, 0.95, 0.9, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1, 0.05, 0.02, 0)


def inside_segments(score: Scorer) -> Scorer:
    return lambda graph: np.where(graph.is_inside, score(graph), BARRED)


def between_segments(score: Scorer) -> Scorer:
    """So no join undoes a cut."""
    return lambda graph: np.where(graph.is_inside, BARRED, score(graph))


@dataclass(frozen=True)
class Cutting:
    cuts: pd.DataFrame
    """One for each link: the `probability` that it is right, and as `level` the highest threshold that it reaches."""
    rounds: list[Whole]
    """For each `round` of the links, the piece that each supervoxel was in before it."""
    bridges: Whole
    """Pairs that tie on the parts of a segment that touch no other, or only where the images are blank."""

    @classmethod
    def of(cls, graph: Graph, segments: Ids, score: Scorer) -> Self:
        """`score` gives the probability that two pieces of one segment are one neuron."""
        joining = Joining(graph, inside_segments(score))
        rounds, counts = [joining.groups], []
        for level in LINK_LEVELS:
            while count := joining.join_once(level):
                rounds.append(joining.groups)
                counts.append(count)
        links, steps = joining.made(), np.array([0, *THRESHOLDS[::-1]])
        # Unlike a join, a large cut needs no higher odds: a wrong one spoils no other neuron, and one join mends it.
        cuts = links.assign(
            probability=1 - links.probability,
            level=steps[np.digitize(1 - links.probability, steps) - 1],
            round=np.repeat(np.arange(len(counts)), counts),
        )
        cuts = cuts.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
        return cls(cuts, rounds, _bridges(graph, segments, joining.groups))

    def kept(self, threshold: float) -> Whole:
        """The pairs that hold segments together once the cuts from this threshold up are made, the surest first."""
        links = self.cuts[ENDS][self.cuts.level < threshold].to_numpy()
        return np.vstack([links[::-1], self.bridges])

    def pieces(self, threshold: float) -> Whole:
        """For each supervoxel, the row of the piece that it is then in."""
        return groups_of(len(self.rounds[0]), self.kept(threshold))


def _bridges(graph: Graph, segments: Ids, parts: Whole) -> Whole:
    """From each loose part of a segment to the nearest supervoxel of its largest part."""
    table = pd.DataFrame({"segment": segments, "part": parts, "nm3": np.bincount(parts, graph.volumes_nm3)[parts]})
    table = table[(segments > 0) & (table.groupby("segment").part.transform("nunique") > 1)]
    centres, found = Shape.of(graph.pieces["moments"]).centre, [np.zeros((0, 2), np.int64)]
    for _, own in table.groupby("segment"):
        is_main = own.part == own.part[own.nm3.idxmax()]
        main, loose = own.index[is_main], own[~is_main]
        distances, nearest = KDTree(centres[main]).query(centres[loose.index])
        loose = loose.assign(distance=distances, nearest=main[nearest])
        closest = loose.sort_values("distance", kind="stable").drop_duplicates("part")
        found.append(np.column_stack([closest.index, closest.nearest]))
    return np.concatenate(found)
