"""The errors and surfaces of small volumes, from whole arrays. It shares no code with the product's chunks."""

import numpy as np
import pandas as pd

from connectomebench.core.geometry import Mesh


def renumbered(labels):
    ids = np.union1d(labels, np.zeros(1, labels.dtype))
    return ids.searchsorted(labels).astype(np.int32), ids


def errors(labels, bodies, min_voxels, grow_voxels):
    """The pairs of segments to join, and for each segment to cut, its second body."""
    shared = pd.DataFrame({"segment": labels.ravel(), "body": bodies.ravel()}).query("segment > 0 and body > 0")
    shared = shared.value_counts().reset_index(name="held")
    shared["share"] = shared.held / shared.groupby("segment").held.transform("sum")
    first, second = (shared.groupby("segment").nth(rank).query(f"held >= {min_voxels}") for rank in range(2))
    clean = dict(first.query("share >= 0.8")[["segment", "body"]].values.tolist())
    joins = [(one, other) for one, other in _touching(labels, grow_voxels) if clean.get(one, 0) == clean.get(other)]
    return list(map(list, joins)), dict(sorted(second.query("share >= 0.1")[["segment", "body"]].values.tolist()))


def _touching(labels, grow_voxels):
    labels = labels[labels.any(axis=(1, 2))]  # Blank slices are lost sections.
    for _ in range(grow_voxels):
        before, labels = labels, labels.copy()
        for axis in range(3):
            target, source = np.moveaxis(labels, axis, 0), np.moveaxis(before, axis, 0)
            np.copyto(target[1:], source[:-1], where=target[1:] == 0)
            np.copyto(target[:-1], source[1:], where=target[:-1] == 0)
    turned = (np.moveaxis(labels, axis, 0) for axis in range(3))
    pairs = np.concatenate([np.stack([a[1:], a[:-1]], axis=-1)[a[1:] != a[:-1]] for a in turned])
    return pd.DataFrame(np.sort(pairs)).drop_duplicates().sort_values([0, 1]).values.tolist()


class Surfaces:
    """All labels, meshed in one pass so that those that touch share vertices."""

    def __init__(self, labels, voxel_nm):
        from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
        from vtkmodules.vtkCommonDataModel import vtkImageData
        from vtkmodules.vtkFiltersCore import vtkSurfaceNets3D

        padded, image, nets = np.pad(labels, 1).astype(np.int32), vtkImageData(), vtkSurfaceNets3D()
        image.SetDimensions(*padded.shape[::-1])
        image.SetSpacing(*voxel_nm)
        image.SetOrigin(*(-size / 2 for size in voxel_nm))
        image.GetPointData().SetScalars(numpy_to_vtk(padded.ravel()))
        nets.SetInputData(image)
        nets.GenerateLabels(int(labels.max()), 1, int(labels.max()))
        nets.SetOutputMeshTypeToTriangles()
        nets.Update()
        output = nets.GetOutput()
        faces = vtk_to_numpy(output.GetPolys().GetConnectivityArray()).astype(np.int32).reshape(-1, 3)
        owners = vtk_to_numpy(output.GetCellData().GetArray("BoundaryLabels")).T.ravel()
        order = np.argsort(owners, kind="stable")
        self._owners, self._faces = owners[order], np.concatenate([faces, faces[:, ::-1]])[order]
        self._vertices_nm = vtk_to_numpy(output.GetPoints().GetData()).astype(np.float32)

    def mesh(self, label):
        return Mesh.of(self._vertices_nm, self._faces[slice(*self._owners.searchsorted(np.int32([label, label + 1])))])
