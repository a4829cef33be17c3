"""Which segments form one neuron, once the tracing and reviewers' decisions are laid over the scorer's joins."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from connectomebench.proofread.edits.pairs import Pair


class Traced(NamedTuple):
    segment: str
    tracing: int
    """Cells are told apart only within one, since each numbers them anew."""
    cell: str
    """Empty if a sparse tracing leaves the segment out."""
    is_joined: bool
    """Whether it is joined to the rest of its cell."""


class Neurons:
    def __init__(
        self,
        accepted: Iterable[Pair],
        verdicts: Mapping[Pair, bool],
        tracing: Iterable[Traced] = (),
        links: Iterable[Pair] = (),
        cuts: Iterable[Pair] = (),
    ) -> None:
        """The tracing counts first, then the verdicts, then the joins. What contradicts an earlier one gives way.

        If its segments are supervoxels, the `links` that the scorer leaves and its `cuts` come before the joins.
        """
        self._sets = DisjointSet()
        self._apart: dict[str, set[str]] = defaultdict(set)
        """For each neuron's root, segments that it must not take in."""
        self._links: dict[str, list[str]] = defaultdict(list)
        self.cells: dict[str, dict[int, str]] = {}
        """For each neuron's root, its cell in each tracing."""
        self.overruled: list[Pair] = []
        firsts: dict[tuple[int, str], str] = {}
        for row in tracing:
            self.cells.setdefault(self._root(row.segment), {}).setdefault(row.tracing, row.cell)
            if row.is_joined and (first := firsts.setdefault((row.tracing, row.cell), row.segment)) != row.segment:
                self._join((first, row.segment))
        for pair, is_join in verdicts.items():
            if not (self._join(pair) if is_join else self._part(pair)):
                self.overruled.append(pair)
        for pair in links:
            self._join(pair)
        for pair in cuts:
            self._part(pair)
        for pair in accepted:
            self._join(pair)

    def are_one(self, pair: Pair) -> bool:
        return self._root(pair[0]) == self._root(pair[1])

    def are_apart(self, pair: Pair) -> bool:
        """Whether a "no", a cut or the tracing stands between their neurons."""
        one, other = sorted(map(self._root, pair), key=lambda root: len(self._apart.get(root, ())))
        cells = self.cells.get(other, {})
        is_traced = any(cells.get(tracing, cell) != cell for tracing, cell in self.cells.get(one, {}).items())
        return is_traced or any(self._root(segment) == other for segment in self._apart.get(one, ()))

    def piece(self, segment: str, without: str) -> set[str]:
        """All that is joined to a segment, other than through `without`."""
        found, waiting = {without}, [segment]
        while waiting:
            if (member := waiting.pop()) not in found:
                found.add(member)
                waiting += self._links.get(member, ())
        return found - {without}

    def parents(self, segment: str) -> dict[str, str]:
        """Each member of a segment's neuron, with the next one on the way to it. Those that are nearer come first."""
        found, waiting = {segment: segment}, [segment]
        for member in waiting:
            further = [other for other in self._links.get(member, ()) if other not in found]
            found |= dict.fromkeys(further, member)
            waiting += further
        return found

    def mapping(self) -> list[tuple[str, str]]:
        """Each segment that was joined or ruled on, with the least id of its neuron."""
        neurons = sorted((sorted(members, key=int) for members in self._sets.subsets()), key=lambda ids: int(ids[0]))
        return [(segment, members[0]) for members in neurons for segment in members]

    def _root(self, segment: str) -> str:
        return str(self._sets[segment]) if segment in self._sets else segment

    def _join(self, pair: Pair) -> bool:
        one, other = self._added(pair)
        if self.are_apart(pair):
            return False
        if self._sets.merge(one, other):
            fewer, more = sorted((self._apart.pop(root, set()) for root in (one, other)), key=len)
            more |= fewer
            self._apart[self._root(one)] = more
            if cells := self.cells.pop(one, {}) | self.cells.pop(other, {}):
                self.cells[self._root(one)] = cells
            self._links[pair[0]].append(pair[1])
            self._links[pair[1]].append(pair[0])
        return True

    def _part(self, pair: Pair) -> bool:
        one, other = self._added(pair)
        if one != other:
            self._apart[one].add(other)
            self._apart[other].add(one)
        return one != other

    def _added(self, pair: Pair) -> Pair:
        for segment in pair:
            self._sets.add(segment)
        return self._root(pair[0]), self._root(pair[1])
