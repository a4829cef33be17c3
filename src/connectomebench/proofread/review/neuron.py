"""One neuron as decisions change it: its likely joins and cuts, and whether it is probably complete."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from connectomebench.core.errors import BadInputError
from connectomebench.core.terminal import counted
from connectomebench.proofread.decisions.result import Result

LEAST_CHANCE, LEAST_SHARE = 0.02, 0.001
"""An edit is offered if the result is wrong about it with this chance, and by this expected share of the neuron."""


def anchor_of(result: Result, segment: str) -> str:
    """What stands for a segment's neuron, however it is cut or joined: the segment, or its largest supervoxel."""
    if not re.fullmatch(r"[0-9]{1,20}", segment := segment.strip()) or not 0 < int(segment) < 2**64:
        raise BadInputError(
            f"'{segment}' is no segment's id; give SEGMENT or --segment a whole number over 0, with all its digits"
        )
    sizes_nm3, table, number = result.ranked.sizes_nm3, result.supervoxels, np.uint64(segment)
    if table is None:
        members = [str(number)] if str(number) in sizes_nm3 else []
    else:
        members = list(map(str, table.supervoxel[table.part == number]))
    if members:
        return max(members, key=sizes_nm3.__getitem__)
    problem = f"{', '.join(result.outcome.boxes)} has no segment {number}"
    if table is not None and (owner := result.ranked.segments_of([number])[0]):
        raise BadInputError(f"{problem}. That is a supervoxel of segment {owner}")
    raise BadInputError(f"{problem} in what was proofread; check the id, and the dataset's box and mip")


@dataclass(frozen=True)
class FollowedNeuron:
    result: Result
    anchor: str

    @cached_property
    def edits(self) -> pd.DataFrame:
        """Those that are likely to change it, by the share of it that each is expected to put right."""
        edits = self._candidates
        edits = edits[(edits.doubt >= LEAST_CHANCE) & (edits.share >= LEAST_SHARE)]
        return edits.sort_values("share", ascending=False, kind="stable")

    def state(self, left: int) -> str:
        """`left` counts the edits that its reviewer has yet to see."""
        outcome, branches = self.result.outcome, self._branches_nm3
        members = counted(len(branches), "supervoxel" if self.result.ranked.agglomeration else "segment")
        size = f"The neuron has {members} and {branches[self.anchor] / 1e9:.3g} µm³"
        if left:
            return f"{size}, with {counted(left, 'likely edit')} to decide so far."
        if undecided := len(self.edits):
            return f"{size}. It may be incomplete, with {counted(undecided, 'likely edit')} undecided."
        caution = f" The scorer may miss some here, since {outcome.held}." if outcome.held else ""
        return f"{size}. It is probably complete, but for parts that do not touch it in what was read.{caution}"

    @cached_property
    def _branches_nm3(self) -> dict[str, float]:
        """For each member, the volume that hangs on it, as seen from the anchor."""
        parents = self.result.neurons.parents(self.anchor)
        found = {member: self.result.ranked.sizes_nm3.get(member, 0.0) for member in parents}
        for member, parent in reversed(list(parents.items())[1:]):
            found[parent] += found[member]
        return found

    @cached_property
    def _candidates(self) -> pd.DataFrame:
        """With the `share` that is expected to be missing, or foreign, at each."""
        result, branches = self.result, self._branches_nm3
        members, edits = np.array(list(branches), np.uint64), result.scored
        edits = edits[edits.segment_a.isin(members) | edits.segment_b.isin(members)]
        edits = edits[~edits.pair.isin(result.verdicts.keys()) & ~result.are_implied(edits)]
        shares = np.array(list(map(self._at_stake_nm3, edits.pair))) / branches[self.anchor]
        # However sure the scorer is of a join, it may be wrong, and a large one would spoil the neuron unseen.
        doubts = edits.doubt.clip(LEAST_CHANCE * (edits.accepted & ~edits.is_cut))
        return edits.assign(doubt=doubts, share=doubts * shares.clip(0, 1))

    def _at_stake_nm3(self, pair: tuple[str, str]) -> float:
        """What a no would take away, or a yes would add."""
        if not (outside := [end for end in pair if end not in self._branches_nm3]):
            return min(self._branches_nm3[end] for end in pair)
        return sum(self.result.ranked.sizes_nm3.get(one, 0.0) for one in self.result.neurons.parents(outside[0]))
