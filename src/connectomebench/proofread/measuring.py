"""What one chunk adds to the graph. Nothing here is handed the proofread volume."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from connectomebench.core.geometry import Point
from connectomebench.proofread.graph import Floats, Graph, Sums, Whole
from connectomebench.proofread.shapes import FIRST, SECOND, length
from connectomebench.proofread.surroundings import surroundings
from connectomebench.sources.volumes.blocks import Block
from connectomebench.sources.volumes.chunks import Chunk, grown
from connectomebench.sources.volumes.volume import Ids, Numbers, Volume

GREY_EDGES = (-1.5, -1, -0.5, 0, 0.5, 1, 1.5)
"""In standard deviations from the volume's mean."""
BLURS = (1, 2.5)
"""In mean voxel sides."""


@dataclass(frozen=True)
class Grey:
    volume: Volume
    mean: float
    spread: float


@dataclass(frozen=True)
class Subject:
    """A volume, and how it is measured."""

    automatic: Volume
    greys: tuple[tuple[str, Grey], ...]
    region: Block
    voxel_nm: Point
    unit_nm: float
    grow_voxels: int


def measure(subject: Subject, chunk: Chunk, relabel=None) -> tuple[Ids, Graph]:
    """The ids of the segments in and around the chunk, and their graph."""
    region, inner = subject.region, chunk.inner(subject.region)
    labels, ids = subject.automatic.numbered(chunk.read(subject.automatic, region))
    original = labels
    if relabel is not None:
        _, first, inverse = np.unique(relabel(ids), return_index=True, return_inverse=True)
        labels = first[inverse].astype(np.int32)[labels]
    window = chunk.window(region)
    grid = [np.arange(window.low[0], window.high[0]), np.arange(window.low[1], window.high[1]), np.array(chunk.slices)]
    grid_nm = [(along - low + 0.5) * nm for along, low, nm in zip(grid, region.low, subject.voxel_nm, strict=True)]
    greys = dict(_greys(subject, chunk))
    pieces = _pieces(subject, labels[inner], len(ids), [nm[span] for nm, span in zip(grid_nm, inner[::-1], strict=True)])
    for name, grey in greys.items():
        if name.endswith("0"):
            pieces[f"grey {name}"] = _grey_sums(labels[inner].ravel(), len(ids), grey[inner].ravel())

    # Each voxel of background takes the place, and so the label, of the voxel that has grown into it.
    origins = grown(np.arange(1, labels.size + 1, dtype=np.int32).reshape(labels.shape) * (labels > 0), subject.grow_voxels)
    labels = np.where(origins > 0, labels.take(origins - 1), 0)
    places, axes = _faces(labels, inner)
    face_ends = labels.take(places)
    areas = (np.prod(subject.voxel_nm) / np.array(subject.voxel_nm))[axes]
    pieces["surface"] = np.bincount(face_ends.ravel(), np.repeat(areas, 2), len(ids))
    is_contact = face_ends.all(axis=1)
    places, axes, face_ends, areas = places[is_contact], axes[is_contact], face_ends[is_contact], areas[is_contact]
    is_turned = face_ends[:, 0] > face_ends[:, 1]
    rows, pairs = pd.factorize(face_ends.min(axis=1) * np.int64(len(ids)) + face_ends.max(axis=1))
    ends, count = np.column_stack(np.divmod(pairs, len(ids))), len(pairs)
    voxels = np.column_stack(np.unravel_index(places[:, 0], labels.shape)[::-1])
    points_nm = np.column_stack([nm[along] for nm, along in zip(grid_nm, voxels.T, strict=True)])
    points_nm += np.eye(3)[axes] * subject.voxel_nm / 2
    moments = _moments(rows, count, areas, list(points_nm.T))
    normals = np.bincount(3 * rows + axes, np.where(is_turned, -areas, areas), 3 * count).reshape(-1, 3)
    away = length(points_nm - (moments[:, 1:4] / moments[:, :1])[rows])
    middle = pd.Series(away).groupby(rows).idxmin().to_numpy()
    centres = voxels[middle] + 0.5 + np.eye(3)[axes[middle]] / 2
    both, each = surroundings(labels, subject.voxel_nm, subject.unit_nm, centres, normals, ends)
    area = moments[:, 0]
    contacts = {
        "moments": moments,
        "facing": np.bincount(3 * rows + axes, areas, 3 * count).reshape(-1, 3),
        "side normal": np.stack([normals, -normals], axis=1),
        "around": both * area[:, None],
        "side around": each * area[:, None, None],
        "gap": np.bincount(rows, areas * (origins.take(places) != places + 1).mean(axis=1), count),
    }
    for name, grey in greys.items():
        contacts[f"grey {name}"] = _grey_sums(rows, count, grey.take(places).mean(axis=1))
    inside = origins.take(np.where(is_turned[middle, None], places[middle, ::-1], places[middle])) - 1
    xyz = (along[index] for along, index in zip(grid, np.unravel_index(inside, labels.shape)[::-1], strict=True))
    return ids, Graph(pieces, ends, contacts, np.stack([original.take(inside), *xyz], axis=-1), area)


def _greys(subject: Subject, chunk: Chunk) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for role, grey in subject.greys:
        values = np.nan_to_num((chunk.read(grey.volume, subject.region).astype(np.float32) - grey.mean) / grey.spread)
        yield f"{role} 0", values
        for blur in BLURS:
            yield f"{role} {blur}", gaussian_filter(values, np.divide(blur * subject.unit_nm, subject.voxel_nm[::-1]), truncate=3)


def _pieces(subject: Subject, labels: Numbers, count: int, grid_nm: list[Floats]) -> Sums:
    x, y, z = grid_nm
    columns = [np.broadcast_to(along, labels.shape).ravel() for along in (x, y[:, None], z[:, None, None])]
    moments = _moments(labels.ravel().astype(np.intp), count, None, columns)
    walls = np.zeros(count)
    for axis, (along, nm) in enumerate(zip(grid_nm, subject.voxel_nm, strict=True)):
        for index in np.flatnonzero((along < nm) | (along > (subject.region.shape[axis] - 1) * nm)):
            walls += np.bincount(labels.take(index, 2 - axis).ravel(), minlength=count) * np.prod(subject.voxel_nm) / nm
    return {"voxels": moments[:, 0], "moments": moments * np.prod(subject.voxel_nm), "walls": walls}


def _moments(rows: NDArray[Any], count: int, weights: Floats | None, xyz: list[Floats]) -> Floats:
    weighted = xyz if weights is None else [weights * along for along in xyz]
    sums = [np.bincount(rows, term, count) for term in (weights, *weighted)]
    sums += [np.bincount(rows, weighted[one] * xyz[other], count) for one, other in zip(FIRST, SECOND, strict=True)]
    return np.column_stack(sums).astype(float)


def _grey_sums(rows: NDArray[Any], count: int, values: NDArray[np.floating]) -> Floats:
    """The sum, the sum of squares, and a histogram."""
    bins = len(GREY_EDGES) + 1
    histogram = np.bincount(rows * bins + np.digitize(values, GREY_EDGES), minlength=count * bins).reshape(-1, bins)
    return np.column_stack([np.bincount(rows, values, count), np.bincount(rows, values**2, count), histogram])


def _faces(labels: Numbers, inner: tuple[slice, ...]) -> tuple[Whole, Whole]:
    """The two voxels of each face between labels, as places in the array, and whether it faces x, y or z."""
    places, axes = [], []
    for axis, stride in enumerate(np.array(labels.strides[::-1]) // labels.itemsize):
        is_face = np.zeros(labels.shape, bool)
        np.moveaxis(is_face, 2 - axis, 0)[:-1] = np.moveaxis(np.diff(labels, axis=2 - axis) != 0, 2 - axis, 0)
        is_ours = np.zeros(labels.shape, bool)
        is_ours[inner] = is_face[inner]
        first = np.flatnonzero(is_ours)
        places.append(np.column_stack([first, first + stride]))
        axes.append(np.full(len(first), axis))
    return np.concatenate(places), np.concatenate(axes)
