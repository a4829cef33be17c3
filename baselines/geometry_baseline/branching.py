"""Merge errors: the most branched, bent and creased places anywhere on a segment."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from connectomebench.public import Mesh
from geometry_baseline.surface import SurfaceSample, norm

SAMPLES, PROBES = 1500, 150
RADII_IN_CALIBRES = (1.5, 3, 6, 12)
QUANTILES = (0.1, 0.5, 0.9, 0.98)


def branching_features(mesh: Mesh) -> Iterator[float]:
    surface = SurfaceSample.of(mesh, SAMPLES)
    chosen = slice(None, None, len(surface) // PROBES + 1)
    probes, normals = surface.points[chosen], surface.normals[chosen]
    distances = cdist(probes, surface.points)
    heights = normals @ surface.points.T - np.einsum("ij,ij->i", normals, probes)[:, None]
    opposed = normals @ surface.normals.T < -0.5
    # Behind a wall lies the far wall of the same neurite; in front of it, another neurite.
    behind, ahead = (
        np.where(opposed & side, distances, distances.max()).min(axis=1) for side in (heights < 0, heights > 0)
    )
    calibre = np.median(behind) / 2 + 1
    yield from np.quantile(np.log1p(behind / calibre), QUANTILES)
    yield from (np.mean(ahead < reach * calibre) for reach in RADII_IN_CALIBRES)
    spreads, _ = surface.axes()
    yield from (spreads[1] / spreads[0], spreads[2] / spreads[1], np.log(surface.area / calibre / spreads[0]))

    points = surface.points - surface.center
    squares = (points[:, :, None] * points[:, None]).reshape(-1, 9)
    for reach in np.multiply(RADII_IN_CALIBRES, calibre):
        weights = (distances <= reach) * surface.areas
        amounts = weights.sum(axis=1, keepdims=True) + 1
        means = weights @ points / amounts
        scatter = (weights @ squares / amounts).reshape(-1, 3, 3) - means[:, :, None] * means[:, None]
        least, middle, most = np.sqrt(np.maximum(np.linalg.eigvalsh(scatter), 1)).T
        lopsided = norm(means - points[chosen]) / reach
        for measure in (middle / most, least / most, lopsided, amounts[:, 0] / np.median(amounts)):
            yield from np.quantile(measure, QUANTILES)
