"""One piece by itself, in coarse measures. None of them can tell how it fits another."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.geometry import Box, Mesh

MOST_POINTS = 12_000
SMALL_NM, SMOOTHEST = 10, 0.002
"""Added to a length, and to a roughness, before its logarithm is taken."""
SHARE_WEIGHT = 3
"""Gives a share about the spread that the logarithms have."""

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class PieceShape:
    """An even sample of a mesh's vertices in a cube. Its measures are logarithms, or numbers of a like spread."""

    mesh: Mesh
    box: Box
    vertices: NDArray[np.intp]
    step: int
    """How many vertices each one stands for."""

    @classmethod
    def within(cls, mesh: Mesh, box: Box) -> Self:
        """The box must hold a vertex."""
        inside = np.flatnonzero(box.holds(mesh.columns_nm.T))
        step = math.ceil(len(inside) / MOST_POINTS)
        return cls(mesh, box, inside[::step], step)

    @cached_property
    def points_nm(self) -> Floats:
        """Rows of x, y and z, from the box's centre."""
        return np.asarray(self.mesh.columns_nm.take(self.vertices, axis=1) - np.array(self.box.center_nm)[:, None])

    @cached_property
    def areas_nm2(self) -> Floats:
        return np.maximum(self.step * self.mesh.vertex_areas_nm2[self.vertices], 1e-6)

    def size_and_place(self) -> list[float]:
        """Its area, and how far the centre lies from its surface and from its middle."""
        lengths_nm = np.array([np.linalg.norm(self.points_nm, axis=0).min(), np.linalg.norm(self._middle_nm)])
        return [math.log(self.areas_nm2.sum()), *np.log(lengths_nm + SMALL_NM)]

    def shape(self) -> list[float]:
        """Calibre, compactness, roughness, number of parts, length and breadth, and which way its skin faces."""
        area_nm2, offsets_nm = self.areas_nm2.sum(), self.points_nm - self._middle_nm[:, None]
        normals_nm2 = self.step * _vertex_normals_nm2(self.mesh).take(self.vertices, axis=1)
        calibre = math.log(abs((offsets_nm * normals_nm2).sum()) / 3 / area_nm2 + 1)
        roughness = max(0, 1 - np.linalg.norm(normals_nm2, axis=0).sum() / area_nm2)
        parts = np.count_nonzero(np.bincount(_parts(self.mesh)[self.vertices]))
        scatter_nm2 = offsets_nm * self.areas_nm2 @ offsets_nm.T / area_nm2
        spreads_nm = np.sqrt(np.abs([*np.linalg.eigvalsh(scatter_nm2), *scatter_nm2.diagonal()]))
        return [
            calibre,
            2 * calibre - math.log(area_nm2),
            math.log(roughness + SMOOTHEST),
            math.log(parts),
            *np.log(spreads_nm + SMALL_NM),
            *(SHARE_WEIGHT * (normals_nm2**2 / self.areas_nm2).sum(axis=1) / area_nm2),
        ]

    def measures(self) -> list[float]:
        return [*self.size_and_place(), *self.shape()]

    @cached_property
    def _middle_nm(self) -> Floats:
        return np.asarray(self.points_nm @ self.areas_nm2 / self.areas_nm2.sum())


@lru_cache(maxsize=28)
def _vertex_normals_nm2(mesh: Mesh) -> NDArray[np.float32]:
    """Rows of x, y and z. Where the surface is flat, each is as long as its vertex's area."""
    corners, count = mesh.faces.ravel().astype(np.intp), len(mesh.vertices_nm)
    return np.array([np.bincount(corners, part.repeat(3), count) / 3 for part in mesh.face_normals_nm2.T], np.float32)


@lru_cache(maxsize=28)
def _parts(mesh: Mesh) -> NDArray[np.int32]:
    """For each vertex, the number of the connected surface that it lies on."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends, count = mesh.faces[:, :2].ravel(), mesh.faces[:, 1:].ravel(), len(mesh.vertices_nm)
    edges = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return np.asarray(connected_components(edges, directed=False)[1])
