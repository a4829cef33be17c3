"""The three views, and how much of a scene each one frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from connectomebench.core.geometry import Box, Mesh, Point, as_point


@dataclass(frozen=True)
class View:
    looks_along: Point
    right: Point
    down: Point

    @property
    def is_mirrored(self) -> bool:
        """No camera sees these three directions at once; the picture has to be flipped afterwards."""
        return bool(np.dot(np.cross(self.right, self.down), self.looks_along) < 0)


# As measured on the paper's pictures, whose side view is a mirror image.
CAMERAS = {
    "front": View(looks_along=(1, 0, 0), right=(0, 0, -1), down=(0, 1, 0)),
    "side": View(looks_along=(0, 1, 0), right=(1, 0, 0), down=(0, 0, 1)),
    "top": View(looks_along=(0, 0, -1), right=(-1, 0, 0), down=(0, 1, 0)),
}


def turned(azimuth_deg: float, elevation_deg: float) -> View:
    """It looks along x, is turned about z towards y, and is then tilted until it looks along z."""
    turn, tilt = np.radians([azimuth_deg, elevation_deg])
    along = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    right = np.array([-np.sin(turn), np.cos(turn), 0])
    return View(as_point(along), as_point(right), as_point(np.cross(along, right)))


def joint_bounds(meshes: Sequence[Mesh]) -> Box:
    corners = np.array([(mesh.bounds.low_nm, mesh.bounds.high_nm) for mesh in meshes])
    return Box(as_point(corners[:, 0].min(axis=0)), as_point(corners[:, 1].max(axis=0)))


def zoomed_frame_nm(bounds: Box, view: View) -> float:
    """The paper's zoom about the origin: from the content's diagonal inward, until the content touches the border."""
    reach_nm = np.abs(np.array([bounds.low_nm, bounds.high_nm]) @ np.transpose([view.right, view.down])).max()
    return float(min(2 * reach_nm, bounds.diagonal_nm))
