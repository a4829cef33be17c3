"""Segment types: size, slenderness and soma-like blobs."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from connectomebench.public import Mesh
from geometry_baseline.surface import SurfaceSample, norm

SAMPLES = 4000
BLOB_RADII_NM = (1500, 3000, 4500, 6500)
BLOBS = 3


def whole_segment_features(mesh: Mesh) -> Iterator[float]:
    surface = SurfaceSample.of(mesh, SAMPLES)
    spreads, _ = surface.axes()
    volume = float(np.einsum("ij,ij->", mesh.vertices_nm[mesh.faces[:, 0]] - surface.center, mesh.face_normals_nm2)) / 3
    yield from (np.log(surface.area), np.log1p(abs(volume) / surface.area), *np.log(spreads), *spreads[1:] / spreads[0])
    yield from (np.log(surface.area / spreads[0] ** 2), np.log1p(abs(volume)) - 1.5 * np.log(surface.area))
    for radius in BLOB_RADII_NM:
        # Each face votes for the centre of a ball that it could belong to. Files differ in which way faces point.
        votes = surface.points - np.sign(volume) * radius * surface.normals
        weights, candidates = surface.areas.copy(), votes[::4]
        near = KDTree(candidates).sparse_distance_matrix(KDTree(votes), radius / 2, output_type="ndarray")
        for _ in range(BLOBS):
            support = np.bincount(near["i"], weights[near["j"]], len(candidates))
            yield from (support.max() / (4 * np.pi * radius**2), support.max() / surface.area)
            weights[norm(votes - candidates[support.argmax()]) < 2 * radius] = 0
