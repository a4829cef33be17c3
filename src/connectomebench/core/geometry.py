"""Boxes, meshes and where two meshes meet. Lengths are nm, in x, y, z order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_GAP_NM = 1000
"""Pieces that lie further apart than this do not meet."""

Point = tuple[float, float, float]

# Across a flat gap many pairs are about equally near, and rounding must not choose among them.
TIE_NM = 0.5
NEAR_NM = 150
"""How far beyond the nearest vertices a contact is followed: a few edges of a coarse mesh."""


def as_point(values: ArrayLike) -> Point:
    x, y, z = np.asarray(values, dtype=float).tolist()
    return (x, y, z)


@dataclass(frozen=True, slots=True)
class Box:
    """An axis-aligned box that includes both its ends."""

    low_nm: Point
    high_nm: Point

    @classmethod
    def around(cls, center_nm: Point, half_nm: float | Point) -> Self:
        return cls(as_point(np.subtract(center_nm, half_nm)), as_point(np.add(center_nm, half_nm)))

    @property
    def center_nm(self) -> Point:
        return as_point(np.add(self.low_nm, self.high_nm) / 2)

    @property
    def size_nm(self) -> Point:
        low, high = self.low_nm, self.high_nm
        return (high[0] - low[0], high[1] - low[1], high[2] - low[2])

    @property
    def diagonal_nm(self) -> float:
        return float(np.linalg.norm(self.size_nm))

    def grown(self, margin_nm: float) -> "Box":
        return Box(as_point(np.subtract(self.low_nm, margin_nm)), as_point(np.add(self.high_nm, margin_nm)))

    def holds(self, points_nm: NDArray[np.floating]) -> NDArray[np.bool_]:
        inside = np.ones(len(points_nm), dtype=bool)
        for axis, (low, high) in enumerate(zip(self.low_nm, self.high_nm, strict=True)):
            inside &= (points_nm[:, axis] >= low) & (points_nm[:, axis] <= high)
        return inside

    def encloses(self, other: "Box") -> bool:
        return bool(self.holds(np.array([other.low_nm, other.high_nm])).all())


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles: `faces` holds three rows of `vertices_nm` each."""

    vertices_nm: NDArray[np.float32]
    faces: NDArray[np.int32]

    @classmethod
    def of(cls, vertices_nm: ArrayLike, faces: ArrayLike) -> Self:
        """The mesh of these faces, without the vertices that none of them uses."""
        vertices, corners = np.asarray(vertices_nm).reshape(-1, 3), np.asarray(faces, dtype=np.int32).reshape(-1, 3)
        is_used = np.zeros(len(vertices), bool)
        is_used[corners] = True
        numbers = is_used.cumsum(dtype=np.int32) - 1
        return cls(vertices[is_used].astype(np.float32), numbers[corners])

    @classmethod
    def joined(cls, meshes: Sequence["Mesh"]) -> Self:
        starts = np.cumsum([0, *(len(mesh.vertices_nm) for mesh in meshes)], dtype=np.int32)
        faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]
        return cls(np.concatenate([mesh.vertices_nm for mesh in meshes]), np.concatenate(faces))

    @property
    def is_empty(self) -> bool:
        return len(self.faces) == 0

    @cached_property
    def bounds(self) -> Box:
        return Box(as_point(self.columns_nm.min(axis=1)), as_point(self.columns_nm.max(axis=1)))

    @cached_property
    def face_normals_nm2(self) -> NDArray[np.float32]:
        """Each as long as its face is large."""
        a, b, c = (self.vertices_nm.take(corner, axis=0) for corner in self.faces.T)
        return (np.cross(b - a, c - a) / 2).astype(np.float32)

    @cached_property
    def face_areas_nm2(self) -> NDArray[np.float64]:
        areas: NDArray[np.float64] = np.linalg.norm(self.face_normals_nm2.astype(float), axis=1)
        return areas

    @cached_property
    def vertex_areas_nm2(self) -> NDArray[np.float64]:
        """A third of each face that the vertex is in."""
        areas = np.bincount(self.faces.ravel(), np.repeat(self.face_areas_nm2 / 3, 3), len(self.vertices_nm))
        return areas.astype(float)

    @property
    def area_nm2(self) -> float:
        return float(self.face_areas_nm2.sum())

    @cached_property
    def columns_nm(self) -> NDArray[np.float32]:
        """x, y and z each in one piece of memory, which makes a pass over all vertices several times faster."""
        return np.ascontiguousarray(self.vertices_nm.T)

    def distances_nm(self, place_nm: Point) -> NDArray[np.float32]:
        x, y, z = (column - np.float32(at) for column, at in zip(self.columns_nm, place_nm, strict=True))
        return np.asarray(np.sqrt(x * x + y * y + z * z))

    def reaches_nm(self, place_nm: Point) -> NDArray[np.float32]:
        """Half the side of the cube around the place that each vertex lies on."""
        x, y, z = (np.abs(column - np.float32(at)) for column, at in zip(self.columns_nm, place_nm, strict=True))
        return np.asarray(np.maximum(np.maximum(x, y), z))

    def nearest_nm(self, place_nm: Point) -> Point:
        return as_point(self.vertices_nm[self.distances_nm(place_nm).argmin()])

    def area_within(self, box: Box) -> float:
        return float(self.vertex_areas_nm2.sum(where=box.holds(self.columns_nm.T)))

    def crop(self, box: Box) -> "Mesh":
        """Drops every triangle with a vertex outside the box, so cut ends stay open."""
        inside = box.holds(self.vertices_nm)
        if inside.all():
            return self
        # Testing one corner first spares two thirds of the look-ups on a whole neuron.
        near = self.faces[inside[self.faces[:, 0]]]
        return Mesh.of(self.vertices_nm, near[inside[near[:, 1]] & inside[near[:, 2]]])

    def moved(self, offset_nm: ArrayLike) -> "Mesh":
        return Mesh((self.vertices_nm + np.asarray(offset_nm)).astype(np.float32), self.faces)


@dataclass(frozen=True)
class Interface:
    """Where two meshes come closest."""

    gap_nm: float
    mean_nm: Point
    """The mean midpoint of all closest pairs: the paper's interface point. It can lie between two contacts."""
    contact_nm: Point
    """The midpoint nearest to that mean, which always lies at a contact."""


def interface_near(one: Mesh, other: Mesh, place_nm: Point, max_gap_nm: float) -> Interface | None:
    """Of the places where two meshes meet, the one nearest to `place_nm`, even if they come closer at another."""
    if one.is_empty or other.is_empty:
        return None
    distances = [mesh.distances_nm(place_nm) for mesh in (one, other)]
    reach_nm = max(away.min() for away in distances) + NEAR_NM
    near_one, near_other = (
        mesh.vertices_nm[np.flatnonzero(away <= reach_nm)] for mesh, away in zip((one, other), distances, strict=True)
    )
    return _closest(near_one, near_other, max_gap_nm)


def find_interface(one: Mesh, other: Mesh, max_gap_nm: float) -> Interface | None:
    """Paper 4.2. None if the meshes are further apart than `max_gap_nm`."""
    if one.is_empty or other.is_empty:
        return None
    return _closest(one.vertices_nm, other.vertices_nm, max_gap_nm)


def _closest(one_nm: NDArray[np.float32], other_nm: NDArray[np.float32], max_gap_nm: float) -> Interface | None:
    from scipy.spatial import KDTree

    smaller, larger = sorted((one_nm, other_nm), key=len)
    bounds = Box(as_point(smaller.min(axis=0)), as_point(smaller.max(axis=0)))
    near = larger[bounds.grown(max_gap_nm).holds(larger)].astype(float)
    if not len(near):
        return None
    tree = KDTree(smaller, balanced_tree=False, compact_nodes=False)
    # A sample bounds the gap, which lets the full search give up early on nearly every vertex.
    bound = min(max_gap_nm, tree.query(near[::64])[0].min())
    distances, partners = tree.query(near, distance_upper_bound=bound + 2 * TIE_NM)
    gap = float(distances.min())
    if gap > max_gap_nm:
        return None
    tied = distances <= gap + TIE_NM
    midpoints = (near[tied] + smaller[partners[tied]]) / 2
    mean = midpoints.mean(axis=0)
    contact = midpoints[np.linalg.norm(midpoints - mean, axis=1).argmin()]
    return Interface(gap, as_point(mean), as_point(contact))
