"""The one record of edits that each tool's file is written from.

It is worked out from where each supervoxel began and where it ended, so the edits always lead to the neurons, and a
cut that was joined again is in none of the files.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from connectomebench.core.geometry import Point
from connectomebench.proofread.edits.pairs import Pair, pair_of
from connectomebench.proofread.graph.base_layer import BaseLayer
from connectomebench.proofread.graph.sums import Floats, Whole
from connectomebench.volumes.volume import Ids

MOST_MARKS = 10
"""On each side of a cut."""


@dataclass(frozen=True)
class AppliedCut:
    """Supervoxels are rows of the base layer."""

    segment: int
    leaving: Whole
    staying: Whole
    """What is left of the segment after this cut and the earlier ones."""
    marks: tuple[Whole, Whole]
    """On each of the two sides, a few supervoxels that touch the other side."""


@dataclass(frozen=True)
class AppliedJoin:
    ends: Whole
    """Its two supervoxels, as rows of the base layer."""
    voxels: Whole
    """One inside each."""
    probability: float
    is_touching: bool
    """A tracing may join two that do not touch."""


@dataclass(frozen=True)
class EditRecord:
    layer: BaseLayer
    voxel_nm: Point
    neurons: Whole
    """For each supervoxel, the row of the first one in its neuron."""
    cuts: list[AppliedCut]
    """To be made first, and in this order: each then parts one connected piece in two."""
    joins: list[AppliedJoin]
    """Each unites two pieces that are apart until then, in any order."""
    kept: Whole
    """The pairs that hold together what is left of each segment."""

    @classmethod
    def of(cls, layer: BaseLayer, voxel_nm: Point, neuron_ids: Ids, made: Mapping[Pair, float]) -> Self:
        """`neuron_ids` has a row for each supervoxel. Joins lie at the contacts in `made` wherever they can."""
        segments, neurons, contacts = _firsts(layer.segments), _firsts(neuron_ids), layer.sites[..., 0]
        inside = contacts[_is_within(segments, contacts)]
        is_kept = _is_within(neurons, inside)
        # A segment may be in pieces that do not touch, or not in this box.
        links = np.vstack([inside[is_kept], inside[~is_kept], _stars(_firsts(segments * len(neurons) + neurons + 1))])
        links = np.vstack([links, _stars(segments)])
        tree = links[_spanning(links)]
        kept = np.vstack([inside[is_kept], tree[_is_within(neurons, tree)]])
        parts = _components(len(neurons), kept)
        cuts = _cuts(layer, segments, parts, np.vstack([inside, tree]))
        return cls(layer, voxel_nm, neurons, list(cuts), _joins(layer, neurons, parts, made), _distinct(kept))

    def in_nm(self, voxels: Whole) -> Floats:
        """Their centres."""
        return np.asarray((voxels + 0.5) * self.voxel_nm)


def _cuts(layer: BaseLayer, segments: Whole, parts: Whole, links: Whole) -> Iterator[AppliedCut]:
    """The outermost parts leave first, so that the rest stays in one piece. The one with most supervoxels stays."""
    links = links[~_is_within(parts, links)]
    members = pd.Series(segments).groupby(segments).indices
    for segment, rows in pd.Series(segments[links[:, 0]]).groupby(segments[links[:, 0]]).indices.items():
        staying, own = members[segment], links[rows]
        names, sizes = np.unique(parts[staying], return_counts=True)
        graph = _graph(len(names), names.searchsorted(parts[own]))
        for part in names[breadth_first_order(graph, sizes.argmax(), directed=False)[0][:0:-1]]:
            leaving, staying = staying[parts[staying] == part], staying[parts[staying] != part]
            sides = parts[own] == part
            border, sides, own = own[sides.any(axis=1)], sides[sides.any(axis=1)], own[~sides.any(axis=1)]
            marks = (pd.unique(border[sides])[:MOST_MARKS], pd.unique(border[~sides])[:MOST_MARKS])
            yield AppliedCut(int(layer.segments[segment]), leaving, staying, marks)


def _joins(layer: BaseLayer, neurons: Whole, parts: Whole, made: Mapping[Pair, float]) -> list[AppliedJoin]:
    sites = layer.sites[_is_within(neurons, layer.sites[..., 0])]
    probabilities = np.array([made.get(pair_of(*ids), np.nan) for ids in layer.ids[sites[..., 0]].tolist()])
    order, distant = np.argsort(-probabilities, kind="stable"), _stars(neurons)
    ends = np.vstack([sites[order, :, 0], distant])
    voxels = np.vstack([sites[order, :, 1:], layer.inmost[distant]])
    probabilities = np.append(np.nan_to_num(probabilities[order], nan=1), np.ones(len(distant)))
    return [
        AppliedJoin(ends[row], voxels[row], float(probabilities[row]), row < len(sites))
        for row in _spanning(parts[ends]).tolist()
    ]


def _firsts(ids: Ids | Whole) -> Whole:
    """For each row, the first with its id. A row with 0 is alone."""
    _, firsts, numbers = np.unique(ids, return_index=True, return_inverse=True)
    return np.where(ids > 0, firsts[numbers], np.arange(len(ids)))


def _is_within(groups: Whole, pairs: Whole) -> NDArray[np.bool_]:
    return np.asarray(groups[pairs[:, 0]] == groups[pairs[:, 1]])


def _stars(firsts: Whole) -> Whole:
    """Each row with the first of its group."""
    rows = np.flatnonzero(firsts != np.arange(len(firsts)))
    return np.column_stack([firsts[rows], rows])


def _distinct(pairs: Whole) -> Whole:
    return np.unique(np.sort(pairs), axis=0)


def _graph(count: int, pairs: Whole, weights: Whole | None = None) -> csr_array:
    return csr_array((np.ones(len(pairs)) if weights is None else weights, tuple(pairs.T)), shape=(count, count))


def _components(count: int, pairs: Whole) -> Whole:
    return np.asarray(connected_components(_graph(count, pairs), directed=False)[1], np.int64)


def _spanning(pairs: Whole) -> Whole:
    """The rows that each connect what the earlier ones leave apart."""
    distinct, rows = np.unique(np.sort(pairs), axis=0, return_index=True)
    is_link = distinct[:, 0] != distinct[:, 1]
    tree = minimum_spanning_tree(_graph(pairs.max(initial=0) + 1, distinct[is_link], rows[is_link] + 1))
    return np.sort(tree.data).astype(np.int64) - 1
