"""What one chunk adds to the graph. Nothing here is handed the proofread volume."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.core.geometry import Point
from connectomebench.core.workspace.cached_files import Arrays
from connectomebench.proofread.graph.greys import SHARP, Grey
from connectomebench.proofread.graph.membranes import membrane_sums
from connectomebench.proofread.graph.patchwork import Patchwork
from connectomebench.proofread.graph.shapes import FIRST, SECOND
from connectomebench.proofread.graph.sums import Floats, Sums, Whole
from connectomebench.proofread.graph.surroundings import surroundings
from connectomebench.volumes.blocks import Block, Voxel
from connectomebench.volumes.chunks import Chunk, face_voxels, first_least, growth
from connectomebench.volumes.runs import Runs, unravelled
from connectomebench.volumes.volume import Numbers

GREY_EDGES = (-1.5, -1, -0.5, 0, 0.5, 1, 1.5)
"""In standard deviations from the volume's mean."""
PIECE, CONTACT, PROFILES, SLABS = "piece ", "contact ", "profiles ", "slabs "


@dataclass(frozen=True)
class Measured:
    """A volume, and how it is measured."""

    automatic: Patchwork
    greys: tuple[Grey, ...]
    region: Block
    origin: Voxel
    """From which moments are taken."""
    voxel_nm: Point
    unit_nm: float
    grow_voxels: int


def measure(subject: Measured, chunk: Chunk) -> Arrays:
    """The `ids` of the segments in and around the chunk, and by their numbers, the parts of a Graph."""
    region, inner = subject.region, chunk.inner(subject.region)
    labels, ids = subject.automatic.numbered(chunk.read(subject.automatic, region))
    window = chunk.window(region)
    grid = [np.arange(window.low[0], window.high[0]), np.arange(window.low[1], window.high[1]), np.array(chunk.slices)]
    from_origin = [along - low for along, low in zip(grid, subject.origin, strict=True)]
    grid_nm = [(along + 0.5) * nm for along, nm in zip(from_origin, subject.voxel_nm, strict=True)]
    core_nm = [along[span] for along, span in zip(grid_nm, inner[::-1], strict=True)]
    runs = Runs.of(core := np.ascontiguousarray(labels[inner]))
    pieces = _pieces(subject, core, runs, len(ids), core_nm)

    whole, shifts = growth(labels, subject.grow_voxels)
    faces, bare_nm2 = _Faces.within(whole, inner, subject.voxel_nm, len(ids))
    pieces["bare"] = bare_nm2
    rows, pairs = pd.factorize(faces.ends[0] * np.int64(len(ids)) + faces.ends[1], size_hint=1024)
    contacts, middle = _contacts(subject, whole, faces, rows, grid_nm)
    grown = np.flatnonzero(shifts.take(faces.places)) % max(1, len(rows))
    contacts["gap"] = np.bincount(rows[grown], faces.areas_nm2[grown] / 2, len(pairs)).astype(float)
    is_blind, membranes = np.zeros(len(rows), bool), {}
    for grey in subject.greys:
        for name, values in grey.blurred(chunk.read(grey.volume, region), subject.voxel_nm, subject.unit_nm):
            at_faces = values.take(faces.places).mean(axis=0)
            contacts[name] = _grey_sums(rows, len(pairs), at_faces)
            if name.endswith(SHARP):
                pieces[name] = _grey_sums(core.ravel(), len(ids), values[inner].ravel())
                sums = membrane_sums(values, faces.places.T, from_origin, subject.voxel_nm, subject.unit_nm)
                membranes[PROFILES + grey.role], membranes[SLABS + grey.role] = sums
                is_blind |= np.isnan(at_faces)
    contacts["blank"] = np.bincount(rows[is_blind], faces.areas_nm2[is_blind], len(pairs)).astype(float)

    places = faces.places[:, middle].T
    inside = unravelled(places + shifts.take(places), labels.shape)
    sites = np.stack([whole.take(places), *(along[index] for along, index in zip(grid, inside, strict=True))], axis=-1)
    inmost = _inmost(core, runs, [along[span] for along, span in zip(grid, inner[::-1], strict=True)])
    named = {PIECE + name: sums for name, sums in pieces.items()} | {CONTACT + n: s for n, s in contacts.items()}
    return named | membranes | {"ids": ids, "sites": sites, "inmost": inmost, "corner": np.array(chunk.core.low)}


@dataclass(frozen=True)
class _Faces:
    """Between voxels of two labels. `places` and `ends` have two rows, and the lower label is in the first."""

    places: Whole
    """In the flattened array."""
    ends: Numbers
    directions: NDArray[np.int8]
    """Towards the second voxel: 0 to 5 for +x, -x, +y, -y, +z and -z."""
    areas_nm2: Floats

    @classmethod
    def within(cls, labels: Numbers, inner: tuple[slice, ...], voxel_nm: Point, count: int) -> tuple["_Faces", Floats]:
        """And the area of each of so many labels against background."""
        parts, bare_nm2 = [], np.zeros(count)
        for axis, area_nm2 in enumerate(_sides_nm2(voxel_nm)):
            places = face_voxels(labels, inner, axis)
            here, there = labels.take(places)
            is_bare = (here == 0) | (there == 0)
            bare_nm2 += area_nm2 * np.bincount(here[is_bare] + there[is_bare], minlength=count)
            places, is_turned = places.compress(~is_bare, axis=1), (here > there)[~is_bare]
            steps = (places[1] - places[0]) * is_turned
            places[0] += steps
            places[1] -= steps
            parts.append((places, is_turned + np.int8(2 * axis), np.full(len(is_turned), area_nm2)))
        places, directions, areas_nm2 = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
        return cls(places, labels.take(places), directions, areas_nm2), bare_nm2


def _sides_nm2(voxel_nm: Point) -> Floats:
    return np.asarray(np.prod(voxel_nm) / np.array(voxel_nm))


def _contacts(
    subject: Measured, labels: Numbers, faces: _Faces, rows: Whole, grid_nm: list[Floats]
) -> tuple[Sums, Whole]:
    """The sums over each contact's faces, and the face nearest to its middle."""
    count, voxels = rows.max(initial=-1) + 1, unravelled(np.minimum(*faces.places), labels.shape)
    points_nm = [
        _with_halves(along).take(2 * index + (faces.directions >> 1 == axis))
        for axis, (along, index) in enumerate(zip(grid_nm, voxels, strict=True))
    ]
    moments = _moments(rows, count, faces.areas_nm2, points_nm)
    middles_nm = moments[:, 1:4].T / moments[:, 0]
    x, y, z = (along - middle[rows] for along, middle in zip(points_nm, middles_nm, strict=True))
    nearest = first_least(np.sqrt(x * x + y * y + z * z), rows)
    centres = np.mean(unravelled(faces.places[:, nearest], labels.shape), axis=1).T + 0.5
    by_direction = np.bincount(6 * rows + faces.directions, minlength=6 * count).reshape(count, 3, 2)
    facing, normals = (by_direction @ signs * _sides_nm2(subject.voxel_nm) for signs in ((1, 1), (1, -1)))
    both, each = surroundings(labels, subject.voxel_nm, subject.unit_nm, centres, normals, faces.ends[:, nearest].T)
    contacts = {
        "moments": moments,
        "facing": facing,
        "side normal": np.stack([normals, -normals], axis=1),
        "around": both * moments[:, :1],
        "side around": each * moments[:, :1, None],
    }
    return contacts, nearest


def _with_halves(along: Floats) -> Floats:
    """With the middle of each two values between them."""
    twice = along.repeat(2)
    return (twice[:-1] + twice[1:]) / 2


def _pieces(subject: Measured, labels: Numbers, runs: Runs, count: int, grid_nm: list[Floats]) -> Sums:
    rows, lengths, step_nm = labels.take(runs.starts).astype(np.intp), runs.lengths.astype(float), subject.voxel_nm[0]
    x, y, z = (along[index] for along, index in zip(grid_nm, runs.first_voxels, strict=True))
    moments = _moments(rows, count, lengths, [x + (lengths - 1) / 2 * step_nm, y, z])
    # A run counts as lying at its middle, which leaves out only its own spread in x.
    moments[:, 4] += np.bincount(rows, lengths * (lengths**2 - 1) / 12, count) * step_nm**2
    walls = np.zeros(count)
    for axis, (along, nm) in enumerate(zip(grid_nm, subject.voxel_nm, strict=True)):
        places = along / nm + subject.origin[axis]
        for index in np.flatnonzero((places < subject.region.low[axis] + 1) | (places > subject.region.high[axis] - 1)):
            walls += np.bincount(labels.take(index, 2 - axis).ravel(), minlength=count) * np.prod(subject.voxel_nm) / nm
    return {"voxels": moments[:, 0], "moments": moments * np.prod(subject.voxel_nm), "walls": walls}


def _inmost(labels: Numbers, runs: Runs, grid: list[Whole]) -> Whole:
    """Rows of a label, a depth, and the x, y and z of a voxel well inside: of the middles of its runs, the deepest."""
    middles = runs.starts + runs.lengths // 2
    own, voxels = labels.take(middles), unravelled(middles, labels.shape)
    depths = runs.lengths.copy()
    for along, side, stride in zip(voxels[1:], labels.shape[1::-1], (labels.shape[2], labels[0].size), strict=True):
        for step, is_inside in ((-stride, along > 0), (stride, along < side - 1)):
            depths += labels.shape[2] * (is_inside & (labels.take(middles + step, mode="clip") == own))
    best = first_least(-depths, pd.factorize(own, size_hint=1024)[0])
    places = (along[index[best]] for along, index in zip(grid, voxels, strict=True))
    return np.column_stack([own[best], depths[best], *places])


def _moments(rows: NDArray[Any], count: int, weights: Floats, xyz: list[Floats]) -> Floats:
    weighted = [weights * along for along in xyz]
    sums = [np.bincount(rows, term, count) for term in (weights, *weighted)]
    sums += [np.bincount(rows, weighted[one] * xyz[other], count) for one, other in zip(FIRST, SECOND, strict=True)]
    return np.column_stack(sums).astype(float)


def _grey_sums(rows: NDArray[Any], count: int, values: NDArray[np.floating]) -> Floats:
    """The sum, the sum of squares, and a histogram, of the values that are not blank."""
    if (is_blank := np.isnan(values)).any():
        rows, values = rows[~is_blank], values[~is_blank]
    bins = len(GREY_EDGES) + 1
    histogram = np.bincount(rows * bins + np.digitize(values, GREY_EDGES), minlength=count * bins).reshape(-1, bins)
    return np.column_stack([np.bincount(rows, values, count), np.bincount(rows, values**2, count), histogram])
