"""Scores the contacts between neurons again, once decisions have changed those."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from connectomebench.core.workspace.cached_files import Arrays
from connectomebench.proofread.edits.cutting import between_segments
from connectomebench.proofread.edits.joining import ENDS, Joining, Scorer
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import pairs_of
from connectomebench.proofread.graph.sums import Graph, Whole
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.proofread.learn.model import Model
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.volume import Ids

MOST_PAIRS = 100_000
"""With more, a reviewer would wait for seconds after each join."""
PREFIX = "graph "


@dataclass
class Rescorer:
    graph: Graph
    ids: Ids
    regions: Whole
    """The low and the high corner of each box."""
    model: Path
    _last: tuple[Whole, pd.DataFrame] | None = None

    @classmethod
    def of(cls, tissue: Tissue, model: Path) -> Self | None:
        regions = np.array([(box.layout.region.low, box.layout.region.high) for box in tissue.boxes])
        return cls(tissue.graph, tissue.ids, regions, model) if 0 < len(tissue.graph.ends) <= MOST_PAIRS else None

    def joins(self, neurons: Neurons) -> pd.DataFrame:
        """One for each two neurons that touch, with the columns of a ranking's."""
        members = pd.DataFrame(np.array(neurons.mapping(), np.uint64).reshape(-1, 2), columns=["id", "neuron"])
        members["row"] = pd.Index(self.ids).get_indexer(members.id)
        members = members[members.row > 0]  # A decision may have been made in another box.
        groups = np.arange(self.graph.size)
        groups[members.row] = members.groupby("neuron").row.transform("min")
        if not self._last or not np.array_equal(self._last[0], groups):
            self._last = groups, self._scored(groups)
        return self._last[1]

    def arrays(self) -> Arrays:
        graph = self.graph
        own = {"ids": self.ids, "regions": self.regions, "sites": graph.sites, "site areas": graph.site_areas}
        own |= {f"piece {name}": sums for name, sums in graph.pieces.items()}
        own |= {f"contact {name}": sums for name, sums in graph.contacts.items()}
        return {PREFIX + name: array for name, array in own.items()}

    @classmethod
    def among(cls, arrays: Arrays, model: Path) -> Self | None:
        if not (own := _named(arrays, PREFIX)):
            return None
        sites = own["sites"]
        graph = Graph(_named(own, "piece "), sites[..., 0], _named(own, "contact "), sites, own["site areas"])
        return cls(graph, own["ids"], own["regions"], model)

    @cached_property
    def _score(self) -> Scorer:
        model = Model.load(self.model)
        return between_segments(model.scorer(model.calibration))

    def _scored(self, groups: Whole) -> pd.DataFrame:
        joins = Joining(self.graph, self._score, groups=groups).ranked()
        joins[ENDS], places = self.ids[joins[ENDS]], joins[["x_a", "y_a", "z_a"]].to_numpy()
        boxes = np.argmax([Block.of(*corners).holds(places) for corners in self.regions], axis=0)
        return joins.assign(box=boxes, pair=pd.Series(pairs_of(joins[ENDS]), dtype=object))


def _named(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
