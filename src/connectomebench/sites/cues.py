"""What a shot shows that says nothing of a join. A wrong option must resemble the right one in all of it.

Evidence is left out: the surfaces at the contact and how they fit, a lone segment's shape, and what the EM holds.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.geometry import Box, Mesh
from connectomebench.sites import Shot
from connectomebench.sites.piece import SMALL_NM, PieceShape

PIXELS = 96
"""Across a sketch: a coarse picture that needs no graphics library."""
HOLE_IN_SPACINGS = 1.5
"""A sketch is made of vertices, and holes up to this wide between them are filled."""
NEAR_EDGE_NM = 100
"""Added to the distance from the volume's edge before its logarithm is taken."""
RADII_PX = np.hypot.outer(*[np.arange(PIXELS) - (PIXELS - 1) / 2] * 2)

Mask = NDArray[np.bool_]


def cues(shot: Shot, meshes: Sequence[Mesh], extent: Box) -> list[float]:
    """Logarithms, or numbers of a like spread. `meshes` come blue first, and `extent` is the whole volume."""
    frame_nm = shot.frame_nm or shot.box.size_nm[0]
    pieces, found = [PieceShape.within(mesh, shot.box) for mesh in meshes], []
    for piece in pieces:
        found += piece.measures() if len(pieces) == 2 else piece.size_and_place()
    for outlines in zip(*(_outlines(piece, frame_nm) for piece in pieces), strict=True):
        found += _in_view(outlines, frame_nm / PIXELS)
    return [round(float(value), 3) for value in (*found, *_in_volume(shot.box, extent))]


def _outlines(piece: PieceShape, frame_nm: float) -> Mask:
    """The pixels that the piece covers, seen along x, y and z."""
    from scipy.ndimage import grey_closing

    pixel_nm, outlines = frame_nm / PIXELS, np.zeros((3, PIXELS, PIXELS), np.uint8)
    cells = np.floor(piece.points_nm / pixel_nm + PIXELS / 2).astype(np.intp)
    x, y, z = cells.compress(((cells >= 0) & (cells < PIXELS)).all(axis=0), axis=1)
    outlines[0, y, z] = outlines[1, z, x] = outlines[2, x, y] = 1
    hole_px = math.ceil(HOLE_IN_SPACINGS * math.sqrt(piece.areas_nm2.mean()) / pixel_nm) | 1
    return np.asarray(grey_closing(outlines, (1, hole_px, hole_px)) > 0)


def _in_view(outlines: Sequence[Mask], pixel_nm: float) -> list[float]:
    """Each colour's area and reach, and how deep the centre lies in what is drawn. Orange shows through blue."""
    colours = [outlines[0] & ~outlines[1], outlines[1]] if len(outlines) == 2 else outlines
    around_centre = (outlines[0] | outlines[-1], *outlines[1:])
    depths_px = [RADII_PX.min(where=~drawn, initial=PIXELS) for drawn in around_centre]
    reaches_px = [RADII_PX.max(where=colour, initial=0) for colour in colours]
    areas = [math.log((np.count_nonzero(colour) + 1) * pixel_nm**2) for colour in colours]
    return [*areas, *np.log(np.multiply([*depths_px, *reaches_px], pixel_nm) + SMALL_NM)]


def _in_volume(box: Box, extent: Box) -> list[float]:
    """How near the edge is, beyond which the shapes end and the EM is white, and the place."""
    from_low_nm = np.subtract(box.center_nm, extent.low_nm)
    to_edges_nm = np.minimum(from_low_nm, extent.size_nm - from_low_nm).clip(0, box.size_nm[0])
    return [*np.log(to_edges_nm + NEAR_EDGE_NM), *(2 * from_low_nm / extent.size_nm)]
