"""Which decisions belong to one automatic volume."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from connectomebench.proofread.decisions.votes import Decision
from connectomebench.proofread.edits.pairs import Pair, pairs_of
from connectomebench.volumes.volume import Ids

D = TypeVar("D", bound=Decision)

LEAST_TO_TELL = 10
"""So many pairs do not all touch in another segmentation by chance."""


def is_same(key: str, other_key: str) -> bool:
    return not set(key.split()).isdisjoint(other_key.split())


@dataclass(frozen=True)
class Identity:
    key: str
    fingerprint: str
    """Of its file. That is all that decisions of version 1 hold, though one file may have several volumes."""
    touching: Ids
    """The ids of each two segments that touch, the lower first. The largest contacts come first."""
    segments: "Identity | None" = None
    """If this is a volume of supervoxels: that of their segments, whose `touching` has the same rows."""

    def own(self, decisions: Sequence[D]) -> list[D]:
        """Those that were made on segments, before the dataset had supervoxels, count at their largest contact."""
        found = {made.number: made for made in self._made_here(decisions)}
        for made in self.segments._made_here(decisions) if self.segments else ():
            if made.number not in found and (pair := self._supervoxels.get(made.pair)):
                found[made.number] = replace(made, segment_a=pair[0], segment_b=pair[1])
        return [found[made.number] for made in decisions if made.number in found]

    @cached_property
    def _supervoxels(self) -> dict[Pair, Pair]:
        assert self.segments
        return dict(zip(pairs_of(self.segments.touching[::-1]), pairs_of(self.touching[::-1]), strict=True))

    def _made_here(self, decisions: Sequence[D]) -> list[D]:
        unkeyed = defaultdict(list)
        for made in decisions:
            if len(made.volume.split()) == 1:
                unkeyed[made.dataset, made.volume].append(made)
        adopted = {made for group in unkeyed.values() for made in self._fitting(group)}
        return [made for made in decisions if is_same(made.volume, self.key) or made in adopted]

    def _fitting(self, group: list[D]) -> list[D]:
        """Decisions of version 1 show their volume by their pairs, which touched in it."""
        pairs = np.array([made.pair for made in group], np.uint64)
        near = self.touching[np.isin(self.touching[:, 0], pairs[:, 0])]
        touching = set(pairs_of(near))
        fitting = [made for made in group if made.pair in touching]
        if group[0].volume == self.fingerprint:
            return fitting if 2 * len(fitting) > len(group) else []
        return fitting if len(fitting) == len(group) >= LEAST_TO_TELL else []
