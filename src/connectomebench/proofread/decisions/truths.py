"""The truth of the boxes that are proofread and have one. It only scores reviewers, and changes no result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from connectomebench.core.workspace.cached_files import Arrays
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import Pair
from connectomebench.proofread.edits.truth import BodyVoxels, Truth, judge
from connectomebench.proofread.graph.sums import Whole
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.volumes.volume import Ids


@dataclass(frozen=True)
class BoxTruth:
    ids: Ids
    truth: BodyVoxels

    def are_one(self, pairs: Sequence[Pair]) -> dict[Pair, bool]:
        """For those that it can judge."""
        is_judged, is_one = judge(self.truth.bodies[self._rows(pairs)])
        return {pair: bool(one) for pair, judged, one in zip(pairs, is_judged, is_one, strict=True) if judged}

    def variation(self, neurons: Neurons) -> float:
        groups = np.arange(len(self.ids))
        segments, firsts = self._rows(neurons.mapping()).T
        groups[segments] = firsts
        return self.truth.joined(groups).variation.total

    def _rows(self, pairs: Sequence[Pair]) -> Whole:
        """An id that the boxes do not hold gets the row of the background."""
        wanted = np.array(pairs, np.uint64).reshape(-1, 2)
        rows = self.ids.searchsorted(wanted).clip(max=len(self.ids) - 1)
        return np.asarray(rows * (self.ids[rows] == wanted))


@dataclass(frozen=True)
class Truths:
    arrays: Arrays
    """As they are stored in a ranking."""

    @classmethod
    def of(cls, tissue: Tissue) -> Self:
        arrays: Arrays = {}
        for number, box in enumerate(tissue.boxes):
            if box.spec.proofread:
                truth = Truth.of(box.survey, tissue.ids)
                shared = truth.shared.tocoo()
                arrays["truth_ids"] = tissue.ids
                arrays[f"truth_shared_{number}"] = np.array([shared.data, shared.row, shared.col], np.int64)
                arrays[f"truth_untraced_{number}"] = truth.untraced
        return cls(arrays)

    @classmethod
    def among(cls, arrays: Arrays) -> Self:
        return cls({name: values for name, values in arrays.items() if name.startswith("truth_")})

    @cached_property
    def by_box(self) -> dict[int, BoxTruth]:
        found = {}
        for number in (int(name.rpartition("_")[2]) for name in self.arrays if name.startswith("truth_shared")):
            ids, (voxels, rows, bodies) = self.arrays["truth_ids"], self.arrays[f"truth_shared_{number}"]
            shared = csr_array((voxels, (rows, bodies)), (len(ids), bodies.max(initial=0) + 1))
            found[number] = BoxTruth(ids, BodyVoxels(shared, self.arrays[f"truth_untraced_{number}"]))
        return found
