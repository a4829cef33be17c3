"""A chunked graph in memory: supervoxels, the edges between them, and every root that there has ever been."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from standins.whole_volumes import errors, renumbered

LAYERS = 12
SUPERVOXEL = 1 << 56 | 10**16 + 1
INGEST_MS = 1_577_836_800_000
FIRST_EDIT_MS = 1_600_000_000_250
EDIT_STEP_MS = 7
"""Many edits share a second, so a client that rounds times gets the wrong roots."""


@dataclass
class Root:
    id: int
    members: frozenset
    born_ms: int = INGEST_MS
    parents: list = field(default_factory=list)
    children: list = field(default_factory=list)
    ended_by: int | None = None


@dataclass
class Operation:
    id: int
    time_ms: int
    is_merge: bool
    edges: list
    before: list
    after: list
    fields: dict


class Graph:
    def __init__(self, supervoxels, edges=(), root_ids=None):
        self._ids = iter(root_ids or itertools.count(LAYERS << 56 | 10**10 + 1, 2))
        self._links = {supervoxel: set() for supervoxel in supervoxels}
        self._owners = {supervoxel: [] for supervoxel in supervoxels}
        self.roots, self.operations = {}, {}
        self._rewire(edges, True)
        self._new_roots(supervoxels, INGEST_MS, [])

    def root_at(self, supervoxel, time_ms=math.inf):
        """Like the real server, it hands back what it does not know."""
        return next((r.id for r in reversed(self._owners.get(supervoxel, ())) if r.born_ms <= time_ms), supervoxel)

    def edit(self, is_merge, edges, time_ms=None, **fields):
        number = len(self.operations) + 1
        time_ms = time_ms or FIRST_EDIT_MS + number * EDIT_STEP_MS
        before = sorted({self.root_at(end) for edge in edges for end in edge})
        self._rewire(edges, is_merge)
        after = self._new_roots([member for root in before for member in self.roots[root].members], time_ms, before)
        for root in before:
            self.roots[root].children, self.roots[root].ended_by = after, number
        self.operations[number] = Operation(number, time_ms, is_merge, edges, before, after, fields)
        return self.operations[number]

    def least_cut(self, sources, sinks):
        """The fewest edges that part the two. The real server weighs them, and looks only near the points."""
        import networkx

        members, network = self.roots[self.root_at(min(sources))].members, networkx.Graph()
        network.add_edges_from(((one, other) for one in members for other in self._links[one]), capacity=1)
        network.add_edges_from([*(("source", end) for end in sources), *(("sink", end) for end in sinks)])
        _, (near, far) = networkx.minimum_cut(network, "source", "sink")
        return [[one, other] for one in near & members for other in self._links[one] & far]

    def ancestors(self, roots):
        found, waiting = set(), list(roots)
        while waiting:
            if (root := waiting.pop()) not in found:
                found.add(root)
                waiting += self.roots[root].parents
        return found

    def flags(self, operation, root):
        """`in_neuron` and `is_relevant`, judged as of the root's own time."""
        ends, own = {end for edge in operation.edges for end in edge}, self.roots[root]
        if operation.is_merge:
            return ends <= own.members, len({self.root_at(end, INGEST_MS) for end in ends}) > 1
        return bool(ends & own.members), len({self.root_at(end, own.born_ms) for end in ends}) > 1

    def _rewire(self, edges, connect):
        for one, other in edges:
            for a, b in ((one, other), (other, one)):
                (self._links[a].add if connect else self._links[a].discard)(b)

    def _new_roots(self, supervoxels, time_ms, parents):
        made, seen = [], set()
        for first in sorted(supervoxels):
            members, waiting = set(), [first] * (first not in seen)
            while waiting:
                members.add(member := waiting.pop())
                waiting += self._links[member] - members
            if members:
                seen |= members
                made.append(root := Root(next(self._ids), frozenset(members), time_ms, parents))
                self.roots[root.id] = root
                for member in members:
                    self._owners[member].append(root)
        return [root.id for root in made]


def replay(automatic, proofread, min_voxels, offset_xyz, grow_voxels=1):
    """The history that leads from one volume to the other: every cut, then every join.

    Returns the graph, a volume in which n stands for the supervoxel SUPERVOXEL + n, and each join's two segments.
    """
    from scipy import ndimage

    (labels, names), (bodies, _) = renumbered(automatic), renumbered(proofread)
    joins, second_bodies = errors(labels, bodies, min_voxels, grow_voxels)
    cuts, pieces = [], labels.copy()
    for number, (whole, body) in enumerate(second_bodies.items(), len(names)):
        pieces[(labels == whole) & (bodies == body)] = number
        cuts.append((whole, number))
    boxes = ndimage.find_objects(pieces)

    def clicks(pair):
        from scipy.spatial import KDTree

        one, other = (np.argwhere(pieces[boxes[n - 1]] == n) + [s.start for s in boxes[n - 1]] for n in pair)
        one, other = (side[:: len(side) // 3000 + 1] for side in (one, other))
        distances, nearest = KDTree(other).query(one)
        source, sink = one[distances.argmin()], other[nearest[distances.argmin()]]
        return {
            "source_coords": [(source[::-1] + offset_xyz).tolist()],
            "sink_coords": [(sink[::-1] + offset_xyz).tolist()],
        }

    def edge(pair):
        return [SUPERVOXEL + n for n in pair]

    graph = Graph(edge(range(1, len(names) + len(cuts))), map(edge, cuts))
    for pair in cuts:
        graph.edit(False, [edge(pair)], **clicks(pair))
    joined = {graph.edit(True, [edge(pair)], **clicks(pair)).id: tuple(names[pair].tolist()) for pair in joins}
    return graph, pieces, joined
