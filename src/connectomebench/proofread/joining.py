"""Joins pieces in rounds, the surest first, and scores again after each.

Joining every likely pair at once would chain neurons together, through fragments that suit both.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.proofread.graph import Floats, Graph, Whole

THRESHOLDS = (
    0.999,
    0.995,
    0.99,
    0.98,
    0.97,
    0.95,
    0.93,
    0.9,
    0.85,
    0.8,
    0.75,
    0.7,
    0.65,
    0.6,
    0.55,
    0.5,
    0.45,
    0.4,
    0.35,
    0.3,
)
SITE = [f"{name}_{end}" for end in "ab" for name in ("segment", "x", "y", "z")]

Scorer = Callable[[Graph], Floats]


class Remembering:
    """Scores rows of features. A round changes few of them, and only those go through the trees again."""

    def __init__(self, score: Callable[[NDArray[np.float32]], Floats]) -> None:
        self._score, self._known = score, pd.Series(index=pd.Index([], dtype=np.uint64), dtype=float)

    def __call__(self, rows: pd.DataFrame) -> Floats:
        keys = pd.util.hash_pandas_object(rows, index=False).to_numpy()
        scores = self._known.reindex(keys).to_numpy(copy=True)
        is_new = np.isnan(scores)
        scores[is_new] = self._score(rows[is_new].to_numpy())
        self._known = pd.Series(scores, keys).groupby(level=0).first()
        return np.asarray(scores)


class Joining:
    def __init__(self, graph: Graph, score: Scorer) -> None:
        self.graph, self._score, self.probabilities = graph, score, score(graph)
        self.groups = np.arange(graph.size)
        """For each segment, the row of the piece that it is in."""
        self._made = [self._table(np.zeros(0, np.int64))]

    def descend(self, threshold: float) -> None:
        """Until no pair is as likely as this."""
        for level in (level for level in THRESHOLDS if level >= threshold):
            while self.join_once(level):
                pass

    def join_once(self, threshold: float) -> bool:
        """Each piece may join its best larger neighbour. Returns whether any did."""
        graph, sizes = self.graph, self.graph.pieces["voxels"]
        rows = np.flatnonzero(self.probabilities >= threshold)
        if not len(rows):
            return False
        rows = rows[np.argsort(-self.probabilities[rows], kind="stable")]
        ends = graph.ends[rows]
        small, large = np.take_along_axis(ends, sizes[ends].argsort(axis=1, kind="stable"), axis=1).T
        _, best = np.unique(small, return_index=True)
        parents = np.arange(graph.size)
        parents[small[best]] = large[best]
        while (parents != parents[parents]).any():
            parents = parents[parents]
        self._made.append(self._table(rows[best]))
        self.graph, self.groups = graph.joined(parents), parents[self.groups]
        self.probabilities = self._score(self.graph)
        return True

    def made(self) -> pd.DataFrame:
        return pd.concat(self._made, ignore_index=True)

    def ranked(self) -> pd.DataFrame:
        """The joins that were made, and then the pairs that are left."""
        left = self._table(np.arange(len(self.probabilities)))
        every = pd.concat([self.made().assign(accepted=True), left.assign(accepted=False)])
        return every.sort_values("probability", ascending=False, kind="stable", ignore_index=True)

    def _table(self, rows: Whole) -> pd.DataFrame:
        """These contacts, each by two segments that touch there and a voxel inside each."""
        smaller = self.graph.pieces["voxels"][self.graph.ends[rows]].min(axis=1).astype(np.int64)
        table = pd.DataFrame(self.graph.sites[rows].reshape(-1, len(SITE)), columns=SITE)
        return table.assign(probability=self.probabilities[rows], smaller_voxels=smaller)
