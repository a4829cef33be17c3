"""Draws a site as an agent asks to see it. It is handed no truth, and every look reads a bounded block."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from connectomebench.core.errors import BadInputError
from connectomebench.core.geometry import Box, Mesh, Point, as_point
from connectomebench.sites import cube
from connectomebench.sites.slices import MOST_VOXELS, PLANE_PX, Cutout, Panel, draw_panels, levelled

LEAST_VOXELS = 16
"""Across a look."""
LARGE_PANEL_PX = 480
FIRST_ANGLES = ((0.0, 0.0), (90.0, 0.0), (0.0, 90.0))
OF_A_PAIR = (
    "Are blue and orange one neuron? The first picture shows their shapes in 3-D from three sides, with the contact "
    "in the middle. Orange shows through blue, and a flat face is the end of the crop or of the volume."
)
EM_PICTURES = (
    "The second shows three perpendicular planes of the EM, and the third five parallel slices: tinted above, and "
    "plain below. They may lie beside the centre, where a look has its slice 0. Plain white is outside the volume."
)

DrawShapes = Callable[[Sequence[Mesh], float, Sequence[tuple[float, float]]], bytes]
"""From meshes around the origin, a width, and each view's azimuth and elevation, to a PNG file."""


class BadCallError(BadInputError):
    """An agent's own mistake, which it may be told."""


@dataclass(frozen=True)
class Widths:
    """What a look may span, and what it spans unless the agent says."""

    least_nm: int
    usual_nm: float
    most_nm: int

    @classmethod
    def of_voxels(cls, voxel_nm: Point, usual_nm: float, most_nm: float = np.inf) -> "Widths":
        most = round(min(MOST_VOXELS * min(voxel_nm), most_nm))
        return cls(min(round(LEAST_VOXELS * min(voxel_nm)), most), min(usual_nm, most), most)

    def allowed(self, width_nm: float | None) -> float:
        if width_nm and not self.least_nm <= width_nm <= self.most_nm:
            raise BadCallError(f"width_nm is {width_nm:g}; give one from {self}")
        return width_nm or max(self.usual_nm, self.least_nm)

    def __str__(self) -> str:
        return f"{self.least_nm} to {self.most_nm}"


@dataclass(frozen=True)
class EmLooks:
    """The slices around a site."""

    centre_nm: Point
    voxel_nm: Point
    widths: Widths
    cutout: Callable[[Box], Cutout]
    within: Box | None = None
    """No slice may lie outside it."""

    def draw(self, width_nm: float | None, axis: int, offsets: Sequence[int]) -> bytes:
        """Those that lie so many slices from the centre, in rising order."""
        box, slice_nm = cube(self.centre_nm, self.widths.allowed(width_nm) / 2), self.voxel_nm[axis]
        if self.within and max(map(abs, offsets)) > (most := int(self.within.size_nm[axis] / 2 // slice_nm)):
            raise BadCallError(f"that takes slices {offsets[0]} to {offsets[-1]}; keep them from {-most} to {most}")
        places_nm = (self.centre_nm[axis] // slice_nm + np.array(offsets) + 0.5) * slice_nm
        low_nm, high_nm = list(box.low_nm), list(box.high_nm)
        low_nm[axis], high_nm[axis] = places_nm[0] - slice_nm, places_nm[-1] + slice_nm
        cutout = levelled(self.cutout(Box(as_point(low_nm), as_point(high_nm))))
        titles = (f"{'xyz'[axis]} {offset:+d}" for offset in offsets)
        panels = [Panel(axis, cutout.index(axis, at_nm), title) for at_nm, title in zip(places_nm, titles, strict=True)]
        return draw_panels(cutout, box, panels, LARGE_PANEL_PX if len(panels) <= 3 else PLANE_PX)


@dataclass(frozen=True)
class SiteViews(ABC):
    draw_shapes: DrawShapes

    @property
    @abstractmethod
    def question(self) -> str:
        """With what the first picture shows."""

    @property
    @abstractmethod
    def em(self) -> EmLooks | None: ...

    @property
    @abstractmethod
    def shape_widths(self) -> Widths: ...

    @abstractmethod
    def meshes(self, width_nm: float) -> Sequence[Mesh]:
        """Around the origin, for a picture of that width."""

    @abstractmethod
    def first_slices(self) -> Sequence[bytes]:
        """The benchmark's two pictures of the EM, or none."""

    @property
    def text(self) -> str:
        """What comes with the first pictures."""
        shapes = f"A look at the shapes may be {self.shape_widths} nm wide"
        if not self.em:
            return f"{self.question} {shapes}. There is no EM."
        sides = " x ".join(f"{side:g}" for side in self.em.voxel_nm)
        em = f"and one at the EM {self.em.widths} nm. Voxels are {sides} nm in x, y, z."
        return f"{self.question} {EM_PICTURES} {shapes}, {em}"

    def first(self) -> list[bytes]:
        return [self.shapes(None, FIRST_ANGLES), *self.first_slices()]

    def shapes(self, width_nm: float | None, angles: Sequence[tuple[float, float]]) -> bytes:
        width_nm = self.shape_widths.allowed(width_nm)
        return self.draw_shapes(self.meshes(width_nm), width_nm, angles)

    def slices(self, width_nm: float | None, axis: int, offsets: Sequence[int]) -> bytes:
        if not self.em:
            raise BadCallError("this site has no EM to show; look with view = 'shape'")
        return self.em.draw(width_nm, axis, offsets)
