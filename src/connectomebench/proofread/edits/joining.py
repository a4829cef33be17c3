"""Joins pieces in rounds, the surest first, and scores again after each.

Joining every likely pair at once would chain neurons together, through fragments that suit both.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import entr

from connectomebench.core.proofreading import RISKIEST
from connectomebench.proofread.graph.sums import Floats, Graph, Whole

THRESHOLDS = (0.999, 0.995, 0.99, 0.98, 0.97, 0.95, 0.93, *(percent / 100 for percent in range(90, 29, -5)))
SITE = [f"{name}_{end}" for end in "ab" for name in ("segment", "x", "y", "z")]
ENDS = ["segment_a", "segment_b"]
FREE = 0
BARRED = -1
"""In place of a probability, for a pair that is neither joined nor listed."""

Scorer = Callable[[Graph], Floats]


class CachedScorer:
    """Scores rows of features. A round changes few of them, and only those go through the trees again."""

    def __init__(self, score: Callable[[NDArray[np.float32]], Floats]) -> None:
        self._score, self._known = score, pd.Series(index=pd.Index([], dtype=np.uint64), dtype=float)

    def __call__(self, rows: pd.DataFrame) -> Floats:
        values = rows.to_numpy(np.float32)
        factors = np.random.default_rng(0).integers(2**64, size=values.shape[1], dtype=np.uint64)
        keys = np.einsum("rc,c->r", values.view(np.uint32), factors)  # A hash of each row, quicker than pandas's.
        scores = self._known.reindex(keys).to_numpy(copy=True)
        is_new = np.isnan(scores)
        scores[is_new] = self._score(values[is_new])
        self._known = pd.Series(scores, keys).groupby(level=0).first()
        return np.asarray(scores)


@dataclass(frozen=True)
class Caution:
    neuron_nm3: float = np.inf
    """The size of a typical neuron. A join of two such must have RISKIEST times the odds that a speck's needs."""
    most_gain_nm3: float = np.inf
    """By how much a piece may outgrow the largest one that it started from."""

    def discounted(self, probabilities: Floats, smaller_nm3: Floats) -> Floats:
        """What is held against the threshold: a probability with its odds divided by the harm of being wrong."""
        harm = 1 + (RISKIEST - 1) * np.minimum(1, smaller_nm3 / self.neuron_nm3) ** 2
        return np.asarray(probabilities / (probabilities + harm * (1 - probabilities)))


class Joining:
    def __init__(
        self,
        graph: Graph,
        score: Scorer,
        caution: Caution | None = None,
        groups: Whole | None = None,
        cells: Whole | None = None,
    ) -> None:
        """It starts from `groups`. Segments of two different `cells` never come together, and the rest are FREE."""
        self.start = self.groups = np.arange(graph.size) if groups is None else groups
        """For each segment, the row of the piece that it is in."""
        self.graph = graph if groups is None else graph.joined(groups)
        self._score, self._caution, self.probabilities = score, caution or Caution(), score(self.graph)
        self._cells = np.full(graph.size, FREE) if cells is None else cells
        self._start_nm3 = self.graph.volumes_nm3
        self._made = [self._table(np.zeros(0, np.int64), 0)]
        self.stopped: dict[int, float] = {}
        """The pieces that were kept from outgrowing the limit, each with the level at which it first would have."""

    def descend(self, threshold: float) -> None:
        """Until no pair is as likely as this."""
        for level in (level for level in THRESHOLDS if level >= threshold):
            while self.join_once(level):
                pass

    def join_once(self, threshold: float) -> int:
        """Each piece may join its best larger neighbour. Returns how many did."""
        graph, sureness = self.graph, self._caution.discounted(self.probabilities, self.graph.smaller_nm3)
        rows = np.flatnonzero((sureness >= threshold) & ~graph.is_blind & ~self._are_apart)
        rows = rows[np.argsort(-self.probabilities[rows], kind="stable")]
        # A piece of a known cell counts as the larger, so that no chain of one round holds two cells.
        sizes = graph.pieces["voxels"] + (self._cells != FREE) * graph.pieces["voxels"].sum()
        ends = graph.ends[rows]
        small, large = np.take_along_axis(ends, sizes[ends].argsort(axis=1, kind="stable"), axis=1).T
        _, best = np.unique(small, return_index=True)
        best = best[self._within_limit(small[best], large[best], self.probabilities[rows[best]], threshold)]
        if not len(best):
            return 0
        parents = _roots(graph.size, small[best], large[best])
        self._made.append(self._table(rows[best], threshold))
        self._start_nm3 = np.asarray(pd.Series(self._start_nm3).groupby(parents).transform("max"))
        self.graph, self.groups = graph.joined(parents), parents[self.groups]
        self.probabilities = self._score(self.graph)
        return len(best)

    def lowest_before_runaway(self, sure: float) -> float:
        """The last level before a piece hit the limit through joins under `sure`. Others were then running away too."""
        first = max((level for level in self.stopped.values() if level < sure), default=0)
        return min(level for level in (*THRESHOLDS, 1) if level > first)

    def made(self) -> pd.DataFrame:
        return pd.concat(self._made, ignore_index=True)

    def ranked(self) -> pd.DataFrame:
        """The joins that were made, each with the `level` of its round, and the pairs that are left, with 0."""
        every = pd.concat([self.made(), self._table(np.flatnonzero(self.probabilities != BARRED), 0)])
        return every.sort_values("probability", ascending=False, kind="stable", ignore_index=True)

    @property
    def _are_apart(self) -> NDArray[np.bool_]:
        one, other = self._cells[self.graph.ends].T
        return np.asarray((one != other) & (one != FREE) & (other != FREE))

    def _within_limit(self, small: Whole, large: Whole, probabilities: Floats, level: float) -> NDArray[np.bool_]:
        """Which of a round's joins to make. A piece that would outgrow the limit takes only the surest that fit."""
        volumes_nm3, roots = self.graph.volumes_nm3, _roots(self.graph.size, small, large)[small]
        joins = pd.DataFrame({"root": roots, "added": volumes_nm3[small]}).iloc[
            np.argsort(-probabilities, kind="stable")
        ]
        room_nm3 = self._caution.most_gain_nm3 + self._start_nm3[roots] - volumes_nm3[roots]
        is_runaway = joins.groupby("root").added.transform("sum").sort_index().to_numpy() > room_nm3
        self.stopped = dict.fromkeys(roots[is_runaway].tolist(), level) | self.stopped
        joins = joins[((large == roots) & (volumes_nm3[small] <= room_nm3))[joins.index]]
        fits = joins.groupby("root").added.cumsum().reindex(range(len(small))).to_numpy() <= room_nm3
        return np.asarray(~is_runaway | fits)

    def _table(self, rows: Whole, level: float) -> pd.DataFrame:
        """These contacts, each by two segments that touch there and a voxel inside each."""
        smaller, larger = np.sort(self.graph.volumes_nm3[self.graph.ends[rows]]).T
        table = pd.DataFrame(self.graph.sites[rows].reshape(-1, len(SITE)), columns=SITE)
        return table.assign(
            probability=self.probabilities[rows], level=float(level), smaller_nm3=smaller, larger_nm3=larger
        )


def stakes(edits: pd.DataFrame) -> pd.Series:
    """How far each edit moves VI if its two pieces are pure: in bits, times the whole volume in nm³."""
    share = edits.smaller_nm3 / (both := edits.smaller_nm3 + edits.larger_nm3)
    return both * (entr(share) + entr(1 - share)) / np.log(2)


def groups_of(count: int, pairs: Whole) -> Whole:
    """For each of so many rows, the first row that these pairs connect it to."""
    links = csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    groups = connected_components(links, directed=False)[1]
    return np.asarray(np.unique(groups, return_index=True)[1][groups])


def _roots(count: int, children: Whole, parents: Whole) -> Whole:
    roots = np.arange(count)
    roots[children] = parents
    while (roots != roots[roots]).any():
        roots = roots[roots]
    return roots
