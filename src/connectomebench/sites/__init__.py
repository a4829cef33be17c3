"""Stages a site by one rule: its centre, colours, box and scale.

Nothing here can import or be handed a label, so the way a scene is staged cannot tell its answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from connectomebench.core.geometry import MAX_GAP_NM, Box, Mesh, Point, as_point, interface_near

PAIR_HALF_NM, SINGLE_HALF_NM = 2048, 4096
CELL_NM = 1024
"""Every place on a segment within one cell of this lattice gives the same centre."""
MOST_ZOOM = 8
FRAME_MARGIN = 1.04
PAIR_FRAMES_NM = np.array([512, 1024, 2048, 2 * PAIR_HALF_NM])
"""There are few, so that two options can share one."""
FRAME_IN_SIDES = 2.4
"""A pair's frame, in sides of a square that has the smaller piece's area."""
CROP_IN_FRAMES = 1.125
"""So that the crop's ragged edge lies outside the picture."""
LEAST_AREA_SHARE = 0.02
"""Each piece's surface in the crop, against the frame's square. With less, it would be a speck."""
EDGE_NM = 80
"""A contact this near the volume's edge may go on beyond it."""


@dataclass(frozen=True)
class Site:
    """One segment, or two that meet, and roughly where to look."""

    segments: tuple[int, ...]
    near_nm: Point

    @property
    def region(self) -> Box:
        """What staging must see of each segment."""
        return Box.around(self.near_nm, PAIR_HALF_NM if len(self.segments) == 2 else SINGLE_HALF_NM + CELL_NM)


@dataclass(frozen=True)
class Shot:
    """Segments to draw, blue first, the cube to crop them to, and the width that a picture shows."""

    segments: tuple[int, ...]
    box: Box
    frame_nm: float | None = None


def stage(site: Site, meshes: Sequence[Mesh]) -> Shot | None:
    """`meshes` are those of the site's segments. None where they do not meet, or one has too little in view."""
    if any(mesh.is_empty for mesh in meshes):
        return None
    if len(meshes) == 1:
        box = cube(_centre_of_cell(meshes[0], site.near_nm), SINGLE_HALF_NM)
        return Shot(site.segments, box, _frame_nm(meshes[0], box)) if meshes[0].area_within(box) else None
    if not (interface := interface_near(meshes[0], meshes[1], site.near_nm, MAX_GAP_NM)):
        return None
    around = cube(interface.contact_nm, PAIR_HALF_NM)
    frame_nm = _pair_frame_nm(min(mesh.area_within(around) for mesh in meshes), interface.gap_nm)
    box = cube(interface.contact_nm, min(CROP_IN_FRAMES * frame_nm / 2, PAIR_HALF_NM))
    areas = [mesh.area_within(box) for mesh in meshes]
    if min(areas) < LEAST_AREA_SHARE * frame_nm**2:
        return None
    larger_first = tuple(segment for _, segment in sorted(zip(areas, site.segments, strict=True), reverse=True))
    return Shot(larger_first, box, frame_nm)


def is_cut_off(shot: Shot, extent: Box) -> bool:
    """Whether the volume ends at a pair's contact."""
    return len(shot.segments) == 2 and not extent.encloses(Box.around(shot.box.center_nm, EDGE_NM))


def cube(center_nm: Point, half_nm: float) -> Box:
    """Around whole nm, so that the last bits of a mean cannot make two machines disagree."""
    return Box.around(as_point(np.round(center_nm) + 0.0), half_nm)


def _centre_of_cell(mesh: Mesh, near_nm: Point) -> Point:
    """Always a vertex, and none that tells whether the rough place lay on the surface, or inside at a junction."""
    corner_nm = np.floor(np.divide(mesh.nearest_nm(near_nm), CELL_NM)) * CELL_NM
    in_cell = mesh.vertices_nm[Box(as_point(corner_nm), as_point(corner_nm + CELL_NM)).holds(mesh.columns_nm.T)]
    return mesh.nearest_nm(as_point(in_cell.mean(axis=0, dtype=float)))


def _pair_frame_nm(smaller_nm2: float, gap_nm: float) -> float:
    """It shows the smaller piece, as much again of the larger, and any gap between them."""
    wanted_nm = max(1, FRAME_IN_SIDES * smaller_nm2**0.5 + 2 * gap_nm)
    return float(PAIR_FRAMES_NM[np.abs(np.log(PAIR_FRAMES_NM / wanted_nm)).argmin()])


def _frame_nm(mesh: Mesh, box: Box) -> float:
    """The box, halved while the mesh still fits. There are few scales, so two options can share one."""
    frame_nm, reaches_nm = box.size_nm[0], mesh.reaches_nm(box.center_nm)
    needed_nm = 2 * FRAME_MARGIN * reaches_nm.max(where=reaches_nm <= frame_nm / 2, initial=0)
    while frame_nm / 2 >= max(needed_nm, box.size_nm[0] / MOST_ZOOM):
        frame_nm /= 2
    return frame_nm
