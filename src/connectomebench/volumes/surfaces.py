"""Surfaces, meshed a tile at a time and only when asked for. Labels that touch in a tile share their vertices."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from connectomebench.core.geometry import Mesh
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import PLACE_BITS
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.volume import Ids, Numbers, Volume

TILE = 64
HALO = 4
"""Smoothing reaches further, but too faintly to leave a seam."""
LABELS_KEPT, BYTES_KEPT = 80, 300 * 10**6
"""Of tiles that were read, and of those that were meshed. A tile of dense tissue gives 9 MB."""


@dataclass(frozen=True)
class Surface:
    """Of one label, in one tile."""

    corners: NDArray[np.int64]
    """For each vertex, the voxel corner that it stands for, as one number. That is the same in every tile."""
    vertices_nm: NDArray[np.float32]
    faces: NDArray[np.int32]


def tiles(blocks: Iterable[Block], region: Block) -> Iterator[Block]:
    """Those that may hold the surface of what lies in the blocks."""
    found: set[tuple[int, ...]] = set()
    for block in blocks:
        first = np.subtract(block.low, region.low) // TILE
        last = (np.minimum(block.high, np.subtract(region.high, 1)) - region.low) // TILE
        found.update(product(*map(range, first, last + 1)))
    for index in sorted(found):
        low = np.add(region.low, np.multiply(index, TILE))
        yield Block.of(low, low + TILE) & region


def welded(surfaces: Iterable[Surface | None]) -> Mesh:
    found = [surface for surface in surfaces if surface]
    if not found:
        return Mesh(np.empty((0, 3), np.float32), np.empty((0, 3), np.int32))
    whole = Mesh.joined([Mesh(surface.vertices_nm, surface.faces) for surface in found])
    _, first, numbers = np.unique(np.concatenate([s.corners for s in found]), return_index=True, return_inverse=True)
    return Mesh(whole.vertices_nm.take(first, axis=0), numbers.astype(np.int32).take(whole.faces))


def among_neighbours(layout: Layout, tile: Block, segment_id: int) -> Surface | None:
    """Smoothed together with all that it touches, so that two pieces of a neuron meet as one skin."""
    _, number = _labelled(layout.automatic, layout.region, tile, segment_id)
    return _all_segments(layout, tile).of(number) if number else None


def alone(layout: Layout, volume: Volume, tile: Block, label_id: int) -> Surface | None:
    """Far quicker, where a label is shown by itself."""
    numbers, number = _labelled(volume, layout.region, tile, label_id)
    return _Nets.around(numbers == number, layout, tile).of(1) if number else None


def of_mask(layout: Layout, tile: Block, mask: NDArray[np.bool_]) -> Surface:
    """The mask covers the tile and its halo, within the region."""
    return _Nets.around(mask, layout, tile).of(1)


def of_numbers(numbers: NDArray[np.uint8], voxel_nm: tuple[float, ...]) -> list[Mesh]:
    """The surfaces of 1, 2, ... in a small array, from its corner."""
    _, vertices_nm, faces, sides = _surface_nets(numbers, voxel_nm)
    return [
        Mesh(vertices_nm, np.concatenate([faces[sides[:, 0] == number], faces[sides[:, 1] == number][:, ::-1]]))
        for number in range(1, int(numbers.max()) + 1)
    ]


def piece(layout: Layout, truth: Volume, tile: Block, segment_id: int, body_id: int) -> Surface | None:
    """The part of a segment that lies in one body, which shares its vertices with the segment's other parts."""
    segments, segment = _labelled(layout.automatic, layout.region, tile, segment_id)
    bodies, body = _labelled(truth, layout.region, tile, body_id) if segment else (segments, 0)
    return _Nets.around(bodies * (segments == segment), layout, tile).of(body) if body else None


def _labelled(volume: Volume, region: Block, tile: Block, label_id: int) -> tuple[Numbers, int]:
    """The tile with its halo, and the label's number there, which is 0 if it is absent."""
    numbers, ids = _labels(volume, tile.grown(HALO) & region)
    return numbers, int((ids == np.uint64(label_id)).argmax())


@lru_cache(maxsize=LABELS_KEPT)
def _labels(volume: Volume, block: Block) -> tuple[Numbers, Ids]:
    numbers, ids = volume.labels(block)
    return numbers.astype(np.min_scalar_type(len(ids))), ids


@cached(LRUCache(BYTES_KEPT, getsizeof=lambda nets: nets.bytes), lock=Lock())
def _all_segments(layout: Layout, tile: Block) -> "_Nets":
    return _Nets.around(_labels(layout.automatic, tile.grown(HALO) & layout.region)[0], layout, tile)


@dataclass(frozen=True)
class _Nets:
    """The faces of one tile, between any two labels."""

    whole: Surface
    """A face between two labels is there twice, and points out of each."""
    starts: NDArray[np.int64]
    """Each label's first face."""

    @classmethod
    def around(cls, numbers: NDArray[np.integer | np.bool_], layout: Layout, tile: Block) -> "_Nets":
        used = [np.flatnonzero(numbers.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        if not len(used[0]):
            nothing = np.empty((0, 3), np.int32)
            return cls(Surface(np.empty(0, np.int64), np.empty((0, 3), np.float32), nothing), np.zeros(0, np.int64))
        low = np.add((tile.grown(HALO) & layout.region).low, [along[0] for along in reversed(used)])
        tight = numbers[tuple(slice(along[0], along[-1] + 1) for along in used)]
        rough_nm, smooth_nm, faces, sides = _surface_nets(tight, layout.voxel_nm)
        corners = np.rint(rough_nm / layout.voxel_nm).astype(np.int64) + low
        # A face belongs to the tile that holds its lowest corner. Those on the region's far walls have none beyond.
        is_ours = np.ones(len(faces), bool)
        for axis, column in enumerate(corners.T):
            a, b, c = (column.take(vertex) for vertex in faces.T)
            lowest = np.minimum(np.minimum(a, b), np.minimum(c, layout.region.high[axis] - 1))
            is_ours &= (lowest >= tile.low[axis]) & (lowest < tile.high[axis])
        names = (corners - layout.region.low) @ (1 << PLACE_BITS * np.arange(3))
        vertices_nm = (smooth_nm + low * layout.voxel_nm).astype(np.float32)
        behind, before = (np.flatnonzero(is_ours & (side > 0)) for side in sides.T)
        owners = np.concatenate([sides[behind, 0], sides[before, 1]])
        faces = np.concatenate([faces.take(behind, axis=0), faces.take(before, axis=0)[:, ::-1]])
        order, starts = np.argsort(owners, kind="stable"), np.cumsum(np.append(0, np.bincount(owners)))
        return cls(Surface(names, vertices_nm, faces.take(order, axis=0)), starts)

    @property
    def bytes(self) -> int:
        return self.whole.corners.nbytes + self.whole.vertices_nm.nbytes + self.whole.faces.nbytes

    def of(self, number: int) -> Surface:
        start, end = self.starts[number : number + 2] if number + 1 < len(self.starts) else (0, 0)
        faces, used = pd.factorize(self.whole.faces[start:end].ravel())
        vertices_nm = self.whole.vertices_nm.take(used, axis=0)
        return Surface(self.whole.corners[used], vertices_nm, faces.reshape(-1, 3).astype(np.int32))


def _surface_nets(numbers: NDArray[np.integer | np.bool_], voxel_nm: tuple[float, ...]) -> tuple[NDArray[Any], ...]:
    """Vertices before and after smoothing, from the array's corner, faces, and the labels on their two sides."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkSurfaceNets3D

    padded = np.pad(numbers, 1).astype(np.int32)  # This closes the surfaces at the volume's edge.
    image = vtkImageData()
    image.SetDimensions(*padded.shape[::-1])
    image.SetSpacing(*voxel_nm)
    image.SetOrigin(*(-size / 2 for size in voxel_nm))
    image.GetPointData().SetScalars(numpy_to_vtk(padded.ravel()))
    nets, count = vtkSurfaceNets3D(), int(numbers.max())
    nets.SetInputData(image)
    nets.GenerateLabels(count, 1, count)
    vertices_nm = []
    for is_smooth in (False, True):
        nets.SetSmoothing(is_smooth)
        nets.Update()
        vertices_nm.append(vtk_to_numpy(nets.GetOutput().GetPoints().GetData()).copy())
    faces = vtk_to_numpy(nets.GetOutput().GetPolys().GetConnectivityArray()).astype(np.int32).reshape(-1, 3)
    return *vertices_nm, faces, vtk_to_numpy(nets.GetOutput().GetCellData().GetArray("BoundaryLabels")).copy()
