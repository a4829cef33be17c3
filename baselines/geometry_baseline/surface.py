"""A surface as a sample of its faces."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from connectomebench.public import Mesh

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class SurfaceSample:
    points: Floats
    normals: Floats
    areas: Floats
    """What each sample stands for, in nm²."""

    @classmethod
    def of(cls, mesh: Mesh, most: int, faces: NDArray[np.int32] | None = None) -> Self:
        faces = mesh.faces if faces is None else faces
        step = (len(faces) // most + 1) | 1  # Odd, since the two triangles of a quad follow each other.
        a, b, c = mesh.vertices_nm[faces[::step].T].astype(float)
        normals = np.cross(b - a, c - a)
        lengths = norm(normals)
        return cls((a + b + c) / 3, normals / (lengths[:, None] + 1e-12), lengths * step / 2)

    def __len__(self) -> int:
        return len(self.areas)

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "SurfaceSample":
        return SurfaceSample(self.points[chosen], self.normals[chosen], self.areas[chosen])

    @property
    def area(self) -> float:
        return float(self.areas.sum()) + 1

    @property
    def center(self) -> Floats:
        """Not over `area`, whose extra nm² would pull a small sample towards the origin."""
        return np.asarray(self.areas @ self.points / max(self.areas.sum(), 1e-9))

    @property
    def facing(self) -> Floats:
        """The mean normal: of length 1 if the surface is flat, and 0 if it is closed."""
        return np.asarray(self.areas @ self.normals / self.area)

    def axes(self) -> tuple[Floats, Floats]:
        """The spread along each principal axis, longest first, and the longest axis."""
        offsets = self.points - self.center
        variances, vectors = np.linalg.eigh((offsets.T * self.areas) @ offsets / self.area)
        return np.sqrt(np.maximum(variances[::-1], 1)), vectors[:, -1]


def norm(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))


def unit(vector: Floats) -> Floats:
    return vector / (norm(vector) + 1e-12)
