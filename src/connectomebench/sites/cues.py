"""What a shot shows without any understanding of shape. A wrong option must resemble the right one in all of it."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.geometry import Box, Mesh
from connectomebench.sites import Shot

PIXELS = 128
"""Across a sketch: a coarse picture that needs no graphics library."""
PIXEL_IN_SPACINGS = 1.3
"""A sketch is made of vertices, which leave holes unless its pixels are wider than they are apart."""
PIXEL_STEP_NM = 8
"""Pixels come in few sizes, so that a mesh is sorted into cells once for all its sites."""
LOOKS_ALONG = (1, 1, -1)
"""Which way the three views look along x, y and z."""
FAR = 10**6
SMALL_NM, NEAR_EDGE_NM = 10, 100
"""Added to a length before its logarithm is taken."""

Cells = NDArray[np.int32]
Counts = NDArray[np.int64]


def cues(shot: Shot, meshes: Sequence[Mesh], extent: Box) -> list[float]:
    """Logarithms, or numbers of a like spread. `meshes` come blue first, and `extent` is the whole volume."""
    center_nm, frame_nm = shot.box.center_nm, shot.frame_nm or shot.box.size_nm[0]
    pixel_nm = max(frame_nm / PIXELS, PIXEL_IN_SPACINGS * float(np.sqrt(meshes[0].vertex_areas_nm2.mean())))
    pixel_nm = PIXEL_STEP_NM * math.ceil(pixel_nm / PIXEL_STEP_NM)
    half = int(frame_nm / 2 / pixel_nm)
    found, clouds = [], []
    for mesh in meshes:
        cells = _cells(mesh, pixel_nm) - np.floor(np.divide(center_nm, pixel_nm)).astype(np.int32)[:, None]
        clouds.append(cells.compress(np.abs(cells).max(axis=0) <= half, axis=1))
        off_centre_nm = pixel_nm * np.linalg.norm(clouds[-1].sum(axis=1)) / max(1, clouds[-1].shape[1])
        lengths_nm = np.array([mesh.distances_nm(center_nm).min(), off_centre_nm])
        found += [np.log(mesh.area_within(shot.box)), *np.log(lengths_nm + SMALL_NM)]
    hidden = np.ones(len(meshes))
    for axis in range(3):
        shown, behind, radii = _sketch(clouds, axis, half + 1)
        found += [*np.log((shown + 1) * pixel_nm**2), *np.log(np.multiply(radii, pixel_nm) + SMALL_NM)]
        hidden += behind
    if len(meshes) == 2:
        found += [*np.log(hidden * pixel_nm**2)]
    from_low_nm = np.subtract(center_nm, extent.low_nm)
    to_edges_nm = np.minimum(from_low_nm, extent.size_nm - from_low_nm).clip(0, shot.box.size_nm[0])
    found += [*np.log(to_edges_nm + NEAR_EDGE_NM), *(2 * from_low_nm / extent.size_nm)]
    return [round(float(value), 3) for value in found]


@lru_cache(maxsize=16)
def _cells(mesh: Mesh, pixel_nm: float) -> Cells:
    """The cubes of that size which hold a vertex, as x, y and z."""
    cells = np.floor(mesh.columns_nm / pixel_nm).astype(np.int32)
    low = cells.min(axis=1, keepdims=True)
    shape = tuple((cells - low).max(axis=1) + 1)
    numbers = np.unique(np.ravel_multi_index(tuple(cells - low), shape))
    return np.asarray(np.array(np.unravel_index(numbers, shape), np.int32) + low)


def _sketch(clouds: Sequence[Cells], axis: int, half: int) -> tuple[Counts, Counts, list[float]]:
    """In pixels of one view: how much of each colour shows and is hidden, and how near and far things lie."""
    side = 2 * half + 1
    depths = np.full((2, side * side), FAR, np.int32)
    for depth, cloud in zip(depths, clouds, strict=False):
        rows, columns = cloud[(axis + 1) % 3] + half, cloud[(axis + 2) % 3] + half
        np.minimum.at(depth, rows * side + columns, cloud[axis] * LOOKS_ALONG[axis])
    shown = np.array([np.count_nonzero(depths[n] < depths[1 - n]) for n in range(len(clouds))])
    whole = np.array([np.count_nonzero(depths[n] < FAR) for n in range(len(clouds))])
    to_outline = _radii(half)[np.minimum(*depths) == FAR].min()
    reaches = [_radii(half).max(where=depth < FAR, initial=0) for depth in depths[: len(clouds)]]
    return shown, whole - shown, [float(radius) for radius in (to_outline, *reaches)]


@cache
def _radii(half: int) -> NDArray[np.float32]:
    offsets = np.arange(-half, half + 1, dtype=np.float32)
    return np.asarray(np.hypot.outer(offsets, offsets).ravel())
