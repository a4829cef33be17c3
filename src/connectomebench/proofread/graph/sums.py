"""Pieces and their contacts, as sums. Adding up chunks and joining pieces are then the same operation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

MOST_BLANK = 0.2

Floats = NDArray[np.float64]
Whole = NDArray[np.int64]
Sums = dict[str, Floats]
"""By name, an array with a row for each piece or contact."""


@dataclass(frozen=True)
class Graph:
    pieces: Sums
    """Row 0 stands for no label."""
    ends: Whole
    """The two pieces of each contact."""
    contacts: Sums
    """Those named `side ...` have a second axis, for the two ends."""
    sites: Whole
    """For each contact and end, from its largest patch: the segment, and the x, y and z of a voxel inside that."""
    site_areas: Floats

    @property
    def size(self) -> int:
        return len(self.pieces["voxels"])

    @property
    def areas_nm2(self) -> Floats:
        return self.contacts["moments"][:, 0]

    @property
    def volumes_nm3(self) -> Floats:
        return self.pieces["moments"][:, 0]

    @property
    def smaller_nm3(self) -> Floats:
        """Of each contact's two pieces."""
        return np.asarray(self.volumes_nm3[self.ends].min(axis=1))

    @property
    def is_blind(self) -> NDArray[np.bool_]:
        """Whether too much of each contact lies in blank images for the scorer to judge it."""
        return np.asarray(self.contacts["blank"] > MOST_BLANK * self.areas_nm2)

    @property
    def is_inside(self) -> NDArray[np.bool_]:
        """Whether some of each contact lies inside one segment, as only those of supervoxels can."""
        return np.asarray(self.contacts.get("inside", np.zeros(len(self.ends))) > 0)

    @property
    def surfaces_nm2(self) -> Floats:
        """Of each piece, against background and other pieces."""
        return self.pieces["bare"] + np.bincount(self.ends.ravel(), np.repeat(self.areas_nm2, 2), self.size)

    def rows_of(self, pairs: Whole) -> Whole:
        """The contact of each pair of pieces, or -1 where they do not touch."""
        return np.asarray(pd.Index(self.ends @ (self.size, 1)).get_indexer(np.sort(pairs) @ (self.size, 1)))

    def joined(self, groups: Whole) -> "Graph":
        """With each piece added to the row that `groups` gives it."""
        pieces = summed(self.pieces, groups, self.size)
        return Graph(pieces, groups[self.ends], self.contacts, self.sites, self.site_areas).tidied()

    def tidied(self) -> "Graph":
        """With one row for each two pieces that touch, the lower number first."""
        is_turned = self.ends[:, 0] > self.ends[:, 1]
        ends = np.sort(self.ends, axis=1)
        rows = np.flatnonzero(ends[:, 0] != ends[:, 1])
        rows = rows[np.argsort(-self.site_areas[rows], kind="stable")]
        _, first, numbers = np.unique(ends[rows] @ (self.size, 1), return_index=True, return_inverse=True)
        contacts = {
            name: turned(values, is_turned) if name.startswith("side") else values
            for name, values in self.contacts.items()
        }
        largest = rows[first]
        sites = turned(self.sites[largest], is_turned[largest])
        return Graph(
            self.pieces, ends[largest], summed(contacts, numbers, len(first), rows), sites, self.site_areas[largest]
        )


def side_by_side(graphs: Sequence[Graph]) -> Graph:
    """As one, with each graph's pieces numbered after the last's."""
    starts = np.cumsum([0, *(graph.size for graph in graphs)])
    sites = np.concatenate(
        [np.add(graph.sites, (start, 0, 0, 0)) for graph, start in zip(graphs, starts, strict=False)]
    )
    pieces, contacts = stacked([graph.pieces for graph in graphs]), stacked([graph.contacts for graph in graphs])
    return Graph(pieces, sites[..., 0], contacts, sites, np.concatenate([graph.site_areas for graph in graphs]))


def stacked(many: Sequence[Sums]) -> Sums:
    return {name: np.concatenate([sums[name] for sums in many]) for name in many[0]}


def turned(sides: NDArray[Any], is_turned: NDArray[np.bool_]) -> NDArray[Any]:
    """With the two ends of these rows exchanged."""
    result = sides.copy()
    result[is_turned] = sides[is_turned, ::-1]
    return result


def summed(sums: Sums, groups: Whole, count: int, rows: Whole | None = None) -> Sums:
    """Each of these rows, or of all, is added to its group. The last bits depend on their order, so that is kept."""
    order, starts = np.argsort(groups, kind="stable"), np.append(0, np.bincount(groups, minlength=count).cumsum())
    length = len(next(iter(sums.values())))
    adder = csr_array((np.ones(len(order)), order if rows is None else rows[order], starts), shape=(count, length))
    flat = {name: values.reshape(length, np.prod(values.shape[1:], dtype=int)) for name, values in sums.items()}
    return {name: (adder @ flat[name]).reshape(count, *values.shape[1:]) for name, values in sums.items()}
