"""Draws a site as an agent asks to see it. It is handed no truth, and every look reads a bounded block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from connectomebench.core.errors import BadInputError
from connectomebench.core.geometry import Box, Mesh, Point, as_point
from connectomebench.sites import CROP_IN_FRAMES, PAIR_FRAMES_NM, Shot, cube
from connectomebench.sites.slices import MOST_VOXELS, PLANE_PX, Panel, draw_panels, draw_slices, levelled, window
from connectomebench.sources.volumes.cutouts import cutout_of
from connectomebench.volumes import surfaces
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.layout import Layout

LEAST_VOXELS, MESHED_VOXELS = 16, 80
"""Across a look, and across the block whose shapes are drawn."""
LARGE_PANEL_PX = 480
FIRST_ANGLES = ((0.0, 0.0), (90.0, 0.0), (0.0, 90.0))

DrawShapes = Callable[[Sequence[Mesh], float, Sequence[tuple[float, float]]], bytes]
"""From meshes around the origin, a width, and each view's azimuth and elevation, to a PNG file."""


class BadCallError(BadInputError):
    """An agent's own mistake, which it may be told."""


def contact_nm(site: Any, voxel_nm: Point) -> Point:
    ends = np.array([(site.x_a, site.y_a, site.z_a), (site.x_b, site.y_b, site.z_b)])
    return as_point((ends.mean(axis=0) + 0.5) * voxel_nm)


@dataclass(frozen=True)
class SiteViews:
    layout: Layout
    centre_nm: Point
    pieces: tuple[set[str], set[str]]
    draw_shapes: DrawShapes

    @property
    def widths_nm(self) -> tuple[int, int]:
        """The least and the most that a look may show."""
        return round(LEAST_VOXELS * min(self.layout.voxel_nm)), round(MOST_VOXELS * min(self.layout.voxel_nm))

    def first(self) -> list[bytes]:
        """The shapes from three sides, and the benchmark's two pictures of the EM."""
        shapes = self.draw_shapes(self._meshes(self._usual_nm), self._usual_nm, FIRST_ANGLES)
        if not self.layout.image:
            return [shapes]
        shot = Shot((1, 2), cube(self.centre_nm, self._usual_nm / 2))
        return [shapes, *draw_slices(shot, cutout_of(self.layout, window(shot, self.layout.voxel_nm), self._ids))]

    def shapes(self, width_nm: float | None, azimuth_deg: float, elevation_deg: float) -> bytes:
        width_nm = self._allowed(width_nm or self._usual_nm)
        return self.draw_shapes(self._meshes(width_nm), width_nm, [(azimuth_deg, elevation_deg)])

    def slices(self, width_nm: float | None, axis: int, offsets: Sequence[int]) -> bytes:
        """Those that lie so many slices from the contact, in rising order."""
        if not self.layout.image:
            raise BadCallError("this study has no EM to show; look with view = 'shape'")
        width_nm = self._allowed(width_nm or min(int(PAIR_FRAMES_NM[0]), self.widths_nm[1]))
        box, slice_nm = cube(self.centre_nm, max(width_nm, self.widths_nm[0]) / 2), self.layout.voxel_nm[axis]
        places_nm = (self.centre_nm[axis] // slice_nm + np.array(offsets) + 0.5) * slice_nm
        low_nm, high_nm = list(box.low_nm), list(box.high_nm)
        low_nm[axis], high_nm[axis] = places_nm[0] - slice_nm, places_nm[-1] + slice_nm
        cutout = levelled(cutout_of(self.layout, Box(as_point(low_nm), as_point(high_nm)), self._ids))
        titles = (f"{'xyz'[axis]} {offset:+d}" for offset in offsets)
        panels = [Panel(axis, cutout.index(axis, at_nm), title) for at_nm, title in zip(places_nm, titles, strict=True)]
        return draw_panels(cutout, box, panels, LARGE_PANEL_PX if len(panels) <= 3 else PLANE_PX)

    @property
    def _usual_nm(self) -> float:
        return min(int(PAIR_FRAMES_NM[1]), self.widths_nm[1])

    def _allowed(self, width_nm: float) -> float:
        least, most = self.widths_nm
        if not least <= width_nm <= most:
            raise BadCallError(f"width_nm is {width_nm:g}; give one from {least} to {most}")
        return width_nm

    @cached_property
    def _ids(self) -> list[list[int]]:
        """Of each piece. Blue is first, and is the larger near the contact."""
        ids, (block, step) = [list(map(int, piece)) for piece in self.pieces], self._block(self._usual_nm)
        labels = self.layout.automatic.read(block)[:: step[2], :: step[1], :: step[0]]
        return sorted(ids, key=lambda own: -np.isin(labels, np.array(own, np.uint64).astype(labels.dtype)).sum())

    def _block(self, width_nm: float) -> tuple[Block, list[int]]:
        """That of a picture of the shapes, and every how many voxels along each axis are used."""
        block = Block.covering(cube(self.centre_nm, CROP_IN_FRAMES * width_nm / 2), self.layout.voxel_nm)
        return block & self.layout.region, [-(-length // MESHED_VOXELS) for length in block.shape]

    def _meshes(self, width_nm: float) -> list[Mesh]:
        block, step = self._block(width_nm)
        labels = self.layout.automatic.read(block)[:: step[2], :: step[1], :: step[0]]
        marks = np.zeros(labels.shape, np.uint8)
        contact = (np.divide(self.centre_nm, self.layout.voxel_nm) - block.low) // step
        for number, ids in enumerate(self._ids, 1):
            marks[np.isin(labels, np.array(ids, np.uint64).astype(labels.dtype))] = number
        for number in (number for number in (1, 2) if number not in marks):  # It lies between the voxels that are used.
            marks.flat[np.ravel_multi_index(tuple(contact[::-1].astype(int)), marks.shape, "clip") - number + 1] = (
                number
            )
        corner_nm = np.multiply(block.low, self.layout.voxel_nm) - self.centre_nm
        meshes = surfaces.of_numbers(marks, as_point(np.multiply(step, self.layout.voxel_nm)))
        return [mesh.moved(corner_nm) for mesh in meshes]
