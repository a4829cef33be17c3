"""A datastack, as sampling sees it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from connectomebench.core.geometry import Box, Mesh, Point, as_point
from connectomebench.sites import Shot
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.meshes import fetch_mesh
from connectomebench.sources.segmentation import Edit, Neighbour, search_slab
from connectomebench.volumes.states import viewer_link

MIN_AREA_NM2 = 50_000
"""That of 160 nm of an axon that is 100 nm thick."""


@dataclass(frozen=True)
class Cave:
    stack: Datastack
    min_vertices: int | None
    """For whole meshes, as the authors had it. None judges by area, which a thin axon's crop can pass."""

    @property
    def extent(self) -> Box:
        info = self.stack.info
        return Box(*(as_point(np.multiply(info[corner], info["voxel_nm"])) for corner in ("low", "high")))

    def name(self, segment: int) -> str:
        return str(segment)

    def mesh(self, segment: int, box: Box | None = None) -> Mesh:
        return fetch_mesh(self.stack, segment, box)

    def content(self, segment: int) -> tuple[int, ...]:
        return ()

    def cutout(self, shot: Shot) -> None:
        """No EM is downloaded."""

    def is_big_enough(self, segment: int, mesh: Mesh) -> bool:
        if self.min_vertices is None:
            return mesh.area_nm2 >= MIN_AREA_NM2
        return len(mesh.vertices_nm) >= self.min_vertices

    def neighbours(self, box: Box, edit: Edit) -> dict[int, int | None]:
        stack, supervoxels = self.stack, self.stack.supervoxels(box)
        # At the very time of the edit, the server already answers with its result.
        before = stack.roots(supervoxels, edit.time_ms - 1)
        # The neuron's id may be outdated at the pinned time, so it is known by one of its supervoxels.
        *finals, anchor = stack.roots([*supervoxels, edit.anchor], stack.pinned_ms)
        ends = defaultdict(set)
        for segment, final in zip(before, finals, strict=True):
            ends[segment].add(edit.neuron if final and final == anchor else final)
        return {segment: found.pop() if len(found) == 1 else None for segment, found in ends.items() if segment}

    def strangers(self, edit: Edit, true: Shot) -> list[Neighbour]:
        """Only from around the join, since each is a download."""
        assert edit.near_nm
        center_nm = true.box.center_nm
        gap_nm = 2 * float(self.mesh(true.segments[0], true.box).distances_nm(center_nm).min())
        neighbours = self.neighbours(search_slab(center_nm, gap_nm), edit)
        return [
            Neighbour(segment, neuron, edit.near_nm)
            for segment, neuron in sorted(neighbours.items())
            if neuron and neuron != edit.neuron and segment not in edit.pieces
        ]

    def error_free(self, edit: Edit, true: Shot) -> list[tuple[int, int, Box]]:
        """Since meshes must be downloaded, only the error's surroundings are searched."""
        return [(edit.neuron, edit.neuron, true.box if edit.near_nm else self.extent)]

    def link(self, segments: Iterable[int], center_nm: Point) -> str:
        info = self.stack.info
        source = info["segmentation"].replace("graphene://https", "graphene://middleauth+https")
        return viewer_link(info["image"], {"segments": (source, segments)}, center_nm, info["voxel_nm"])


@dataclass(frozen=True)
class LineageSegment:
    segmentation: Cave
    id: str
    neuron: str
    letter: str
    content: str = ""

    def mesh(self) -> Mesh:
        return self.segmentation.mesh(int(self.id))

    def link(self, mesh: Mesh) -> str:
        return self.segmentation.link([int(self.id)], mesh.bounds.center_nm)
