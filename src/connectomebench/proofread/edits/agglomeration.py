"""Which supervoxels make up each segment, and the ids of the neurons that cuts and joins make of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from connectomebench.proofread.edits.joining import groups_of
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import Pair
from connectomebench.proofread.graph.sums import Whole
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.volumes.volume import Ids


@dataclass(frozen=True)
class Agglomeration:
    supervoxels: Ids
    """In rising order, from the 0 that stands for none."""
    segments: Ids
    """Of each supervoxel."""
    voxels: Whole
    links: Ids
    """Pairs of supervoxels that make a tree of each segment, the surest first."""
    last_segment: Ids
    """The one highest id of the automatic volume."""

    @classmethod
    def of(cls, tissue: Tissue, links: Whole, last_segment: int) -> Self:
        """`links` are of the tissue's rows."""
        assert tissue.segments is not None
        voxels = tissue.graph.pieces["voxels"].astype(np.int64)
        return cls(tissue.ids, tissue.segments, voxels, tissue.ids[links], np.array([last_segment], np.uint64))

    def segments_of(self, supervoxels: ArrayLike) -> Ids:
        """0 for a supervoxel that lies outside the boxes."""
        rows = self._rows.get_indexer((wanted := np.asarray(supervoxels, np.uint64)).ravel())
        return np.asarray(self.segments[rows.clip(0)].reshape(wanted.shape))

    def sides(self, link: Pair) -> tuple[Ids, Ids]:
        """All of a segment's supervoxels, on the two sides of one of its links."""
        ends = np.array(link, np.uint64)
        own = self.links[self._links_by_segment[int(self.segments_of(ends)[0])]]
        members = np.unique(own)
        groups = groups_of(len(members), members.searchsorted(own[~np.isin(own, ends).all(axis=1)]))
        is_first = groups == groups[members.searchsorted(ends[0])]
        return members[is_first], members[~is_first]

    def assigned(self, neurons: Neurons) -> pd.DataFrame:
        """Each `supervoxel` with its `segment`, the id of its `part` of that, and its `neuron`.

        A segment's largest part keeps its id, and the others get new ones. A neuron has the least id of its parts.
        """
        members, firsts = np.array(neurons.mapping(), np.uint64).reshape(-1, 2).T
        groups, rows = self.supervoxels.copy(), self._rows.get_indexer(members)
        groups[rows[rows > 0]] = firsts[rows > 0]
        table = pd.DataFrame({"supervoxel": self.supervoxels, "segment": self.segments, "voxels": self.voxels})
        table = table.assign(group=groups, row=np.arange(len(table), dtype=np.uint64))[1:]
        parts = table.groupby(["segment", "group"])
        table = table.assign(voxels=parts.voxels.transform("sum"), row=parts.row.transform("min"))
        largest = table.sort_values("voxels", kind="stable").groupby("segment").row.transform("last").sort_index()
        keeps_id = (table.row == largest) | (table.segment == 0)
        table["part"] = np.where(keeps_id, table.segment, table.row.to_numpy() + self.last_segment)
        table["neuron"] = table.groupby(["group", table.segment > 0]).part.transform("min")
        table["is_cut"] = (~keeps_id).groupby(table.segment).transform("any")
        return table[["supervoxel", "segment", "part", "neuron", "is_cut"]]

    @cached_property
    def _links_by_segment(self) -> dict[int, Whole]:
        segments = pd.Series(self.segments_of(self.links[:, 0]))
        return {int(segment): rows for segment, rows in segments.groupby(segments).indices.items()}

    @cached_property
    def _rows(self) -> pd.Index:
        return pd.Index(self.supervoxels)
