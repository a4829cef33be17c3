"""Joins pieces in rounds, the surest first, and scores again after each.

Joining every likely pair at once would chain neurons together through fragments that suit both.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from connectomebench.proofread.graph import Floats, Graph, Whole

LEVELS = (0.99, 0.98, 0.97, 0.95, 0.93, 0.9, 0.87, 0.84, 0.8, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1)
MOST_ROUNDS = 3
"""At each level."""

Scorer = Callable[[Graph], Floats]


def contact_table(graph: Graph, probabilities: Floats, rows: Whole) -> pd.DataFrame:
    """These contacts, each by two segments that touch there and a voxel inside each."""
    names = [f"{name}_{end}" for end in "ab" for name in ("segment", "x", "y", "z")]
    table = pd.DataFrame(graph.sites[rows].reshape(-1, len(names)), columns=names)
    smaller = graph.pieces["voxels"][graph.ends[rows]].min(axis=1)
    return table.assign(probability=probabilities[rows], smaller_voxels=smaller.astype(np.int64))


@dataclass
class Joining:
    graph: Graph
    score: Scorer
    groups: Whole = field(init=False)
    """For each segment, the row of the piece that it is in."""
    made: list[pd.DataFrame] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.groups, self.probabilities = np.arange(self.graph.size), self.score(self.graph)

    def descend(self, threshold: float) -> None:
        for level in [*(level for level in LEVELS if level > threshold), threshold]:
            for _ in range(MOST_ROUNDS):
                if not self.round(level):
                    break

    def round(self, level: float, is_allowed=True) -> bool:
        """Each piece may join its best larger neighbour. Returns whether any did."""
        graph, sizes = self.graph, self.graph.pieces["voxels"]
        rows = np.flatnonzero((self.probabilities >= level) & is_allowed)
        rows = rows[np.argsort(-self.probabilities[rows], kind="stable")]
        ends = graph.ends[rows]
        small, large = np.take_along_axis(ends, sizes[ends].argsort(axis=1, kind="stable"), axis=1).T
        best = np.sort(np.unique(small, return_index=True)[1])
        parents = np.arange(graph.size)
        parents[small[best]] = large[best]
        while (parents != parents[parents]).any():
            parents = parents[parents]
        self.made.append(contact_table(graph, self.probabilities, rows[best]).assign(level=level))
        if len(rows):
            self.graph, self.groups = graph.joined(parents), parents[self.groups]
            self.probabilities = self.score(self.graph)
        return bool(len(rows))
