"""What one chunk adds to the graph. Nothing here is handed the proofread volume."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.core.geometry import Point
from connectomebench.core.workspace.cached_files import Arrays
from connectomebench.proofread.graph.greys import SHARP, Grey
from connectomebench.proofread.graph.membranes import membrane_sums
from connectomebench.proofread.graph.patchwork import Patchwork
from connectomebench.proofread.graph.shapes import FIRST, SECOND, length
from connectomebench.proofread.graph.sums import Floats, Sums, Whole, summed, turned
from connectomebench.proofread.graph.surroundings import surroundings
from connectomebench.volumes.blocks import Block, Voxel
from connectomebench.volumes.chunks import Chunk, face_voxels, grown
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
    pieces = _pieces(subject, labels[inner], len(ids), core_nm)

    # Each voxel of background takes the place, and so the label, of the voxel that has grown into it.
    places = np.arange(1, labels.size + 1, dtype=np.int32).reshape(labels.shape)
    origins = grown(places * (labels > 0), subject.grow_voxels) - 1
    whole = np.where(origins >= 0, labels.take(origins), 0)
    faces = _Faces.within(whole, inner, subject.voxel_nm)
    is_contact = faces.ends[:, 0] > 0
    pieces["bare"] = np.bincount(faces.ends[:, 1], faces.areas_nm2 * ~is_contact, len(ids)).astype(float)
    faces = faces[is_contact]
    rows, pairs = pd.factorize(faces.ends @ (len(ids), 1))
    contacts, middle = _contacts(subject, whole, faces, rows, grid_nm)
    is_grown = origins.take(faces.places) != faces.places
    contacts["gap"] = np.bincount(rows, faces.areas_nm2 * is_grown.mean(axis=1)).astype(float)
    is_blind, membranes = np.zeros(len(rows), bool), {}
    for grey in subject.greys:
        for name, values in grey.blurred(chunk.read(grey.volume, region), subject.voxel_nm, subject.unit_nm):
            at_faces = values.take(faces.places).mean(axis=1)
            contacts[name] = _grey_sums(rows, len(pairs), at_faces)
            if name.endswith(SHARP):
                pieces[name] = _grey_sums(labels[inner].ravel(), len(ids), values[inner].ravel())
                sums = membrane_sums(values, faces.places, from_origin, subject.voxel_nm, subject.unit_nm)
                membranes[PROFILES + grey.role], membranes[SLABS + grey.role] = sums
                is_blind |= np.isnan(at_faces)
    contacts["blank"] = np.bincount(rows, faces.areas_nm2 * is_blind).astype(float)

    inside = np.unravel_index(origins.take(middle.places), labels.shape)[::-1]
    sites = np.stack([middle.ends, *(along[index] for along, index in zip(grid, inside, strict=True))], axis=-1)
    named = {PIECE + name: sums for name, sums in pieces.items()} | {CONTACT + n: s for n, s in contacts.items()}
    return named | membranes | {"ids": ids, "sites": sites, "corner": np.array(chunk.core.low)}


@dataclass(frozen=True)
class _Faces:
    """Between voxels of different labels. Each has the lower label first."""

    places: Whole
    """Of its two voxels, in the flattened array."""
    ends: Whole
    normals_nm2: Floats
    """Towards the second voxel, and as long as the face is large."""

    @classmethod
    def within(cls, labels: Numbers, inner: tuple[slice, ...], voxel_nm: Point) -> "_Faces":
        places = [face_voxels(labels, inner, axis) for axis in range(3)]
        sides_nm2 = np.diag(np.prod(voxel_nm) / np.array(voxel_nm))
        both, normals_nm2 = np.concatenate(places), np.repeat(sides_nm2, list(map(len, places)), axis=0)
        is_turned = np.diff(labels.take(both))[:, 0] < 0
        both, normals_nm2[is_turned] = turned(both, is_turned), -normals_nm2[is_turned]
        return cls(both, labels.take(both).astype(np.int64), normals_nm2)

    def __getitem__(self, rows: NDArray[Any]) -> "_Faces":
        return _Faces(self.places[rows], self.ends[rows], self.normals_nm2[rows])

    @cached_property
    def areas_nm2(self) -> Floats:
        return np.asarray(np.abs(self.normals_nm2) @ np.ones(3))


def _contacts(
    subject: Measured, labels: Numbers, faces: _Faces, rows: Whole, grid_nm: list[Floats]
) -> tuple[Sums, _Faces]:
    """The sums over each contact's faces, and the face nearest to its middle."""
    count, voxels = rows.max(initial=-1) + 1, np.unravel_index(faces.places, labels.shape)[::-1]
    points_nm = [along[index] @ (0.5, 0.5) for along, index in zip(grid_nm, voxels, strict=True)]
    moments = _moments(rows, count, faces.areas_nm2, points_nm)
    away_nm = length(np.column_stack(points_nm) - (moments[:, 1:4] / moments[:, :1])[rows])
    nearest = pd.Series(away_nm).groupby(rows).idxmin().to_numpy(np.int64)
    centres = np.column_stack([index[nearest].mean(axis=1) + 0.5 for index in voxels])
    sums = summed({"normal": faces.normals_nm2, "facing": np.abs(faces.normals_nm2)}, rows, count)
    both, each = surroundings(labels, subject.voxel_nm, subject.unit_nm, centres, sums["normal"], faces.ends[nearest])
    contacts = {
        "moments": moments,
        "facing": sums["facing"],
        "side normal": np.stack([sums["normal"], -sums["normal"]], axis=1),
        "around": both * moments[:, :1],
        "side around": each * moments[:, :1, None],
    }
    return contacts, faces[nearest]


def _pieces(subject: Measured, labels: Numbers, count: int, grid_nm: list[Floats]) -> Sums:
    x, y, z = grid_nm
    columns = [np.broadcast_to(along, labels.shape).ravel() for along in (x, y[:, None], z[:, None, None])]
    moments = _moments(labels.ravel().astype(np.intp), count, None, columns)
    walls = np.zeros(count)
    for axis, (along, nm) in enumerate(zip(grid_nm, subject.voxel_nm, strict=True)):
        places = along / nm + subject.origin[axis]
        for index in np.flatnonzero((places < subject.region.low[axis] + 1) | (places > subject.region.high[axis] - 1)):
            walls += np.bincount(labels.take(index, 2 - axis).ravel(), minlength=count) * np.prod(subject.voxel_nm) / nm
    return {"voxels": moments[:, 0], "moments": moments * np.prod(subject.voxel_nm), "walls": walls}


def _moments(rows: NDArray[Any], count: int, weights: Floats | None, xyz: list[Floats]) -> Floats:
    weighted = xyz if weights is None else [weights * along for along in xyz]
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
