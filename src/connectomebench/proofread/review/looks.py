"""What an agent may see of a site in a review: all that lies around the contact, but no truth."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from connectomebench.agents.looks import OF_A_PAIR, EmLooks, SiteViews, Widths
from connectomebench.core.geometry import Mesh, Point, as_point
from connectomebench.sites import CROP_IN_FRAMES, PAIR_FRAMES_NM, Shot, cube
from connectomebench.sites.slices import draw_slices, window
from connectomebench.sources.volumes.cutouts import cutout_of
from connectomebench.volumes import surfaces
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.layout import Layout

MESHED_VOXELS = 80
"""Across the block whose shapes are drawn."""


def contact_nm(site: Any, voxel_nm: Point) -> Point:
    ends = np.array([(site.x_a, site.y_a, site.z_a), (site.x_b, site.y_b, site.z_b)])
    return as_point((ends.mean(axis=0) + 0.5) * voxel_nm)


@dataclass(frozen=True)
class ContactViews(SiteViews):
    layout: Layout
    centre_nm: Point
    pieces: tuple[set[str], set[str]]

    @property
    def question(self) -> str:
        return OF_A_PAIR

    @property
    def em(self) -> EmLooks | None:
        voxel_nm, cutout = self.layout.voxel_nm, partial(cutout_of, self.layout, pieces=self._ids)
        widths = Widths.of_voxels(voxel_nm, int(PAIR_FRAMES_NM[0]))
        return EmLooks(self.centre_nm, voxel_nm, widths, cutout) if self.layout.image else None

    @property
    def shape_widths(self) -> Widths:
        return Widths.of_voxels(self.layout.voxel_nm, int(PAIR_FRAMES_NM[1]))

    def first_slices(self) -> tuple[bytes, ...]:
        shot = Shot((1, 2), cube(self.centre_nm, self.shape_widths.usual_nm / 2))
        return draw_slices(shot, self.em.cutout(window(shot, self.layout.voxel_nm))) if self.em else ()

    def meshes(self, width_nm: float) -> list[Mesh]:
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

    @cached_property
    def _ids(self) -> list[list[int]]:
        """Of each piece. Blue is first, and is the larger near the contact."""
        ids, (block, step) = [list(map(int, piece)) for piece in self.pieces], self._block(self.shape_widths.usual_nm)
        labels = self.layout.automatic.read(block)[:: step[2], :: step[1], :: step[0]]
        return sorted(ids, key=lambda own: -np.isin(labels, np.array(own, np.uint64).astype(labels.dtype)).sum())

    def _block(self, width_nm: float) -> tuple[Block, list[int]]:
        """That of a picture of the shapes, and every how many voxels along each axis are used."""
        block = Block.covering(cube(self.centre_nm, CROP_IN_FRAMES * width_nm / 2), self.layout.voxel_nm)
        return block & self.layout.region, [-(-length // MESHED_VOXELS) for length in block.shape]
