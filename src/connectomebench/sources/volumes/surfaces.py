"""The surfaces of all labels of a volume, meshed in one pass so that touching labels share vertices."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.geometry import Mesh, Point

FIELDS = ("vertices_nm", "faces", "starts")


@dataclass(frozen=True)
class Surfaces:
    vertices_nm: NDArray[np.float32]
    faces: NDArray[np.int32]
    """Sorted by label."""
    starts: NDArray[np.int64]
    """The first face of each label."""

    @classmethod
    def of(cls, labels_zyx: NDArray[np.int32], voxel_nm: Point) -> "Surfaces":
        """Labels are 0 for background and small numbers otherwise. The volume's corner lies at 0 nm."""
        from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
        from vtkmodules.vtkCommonDataModel import vtkImageData
        from vtkmodules.vtkFiltersCore import vtkSurfaceNets3D

        count = int(labels_zyx.max())
        if count == 0:
            return cls(np.empty((0, 3), np.float32), np.empty((0, 3), np.int32), np.zeros(2, np.int64))
        padded = np.pad(labels_zyx, 1)  # Closes the surfaces at the volume's edge.
        image = vtkImageData()
        image.SetDimensions(*padded.shape[::-1])
        image.SetSpacing(*voxel_nm)
        image.SetOrigin(*(-size / 2 for size in voxel_nm))
        image.GetPointData().SetScalars(numpy_to_vtk(padded.ravel()))
        nets = vtkSurfaceNets3D()
        nets.SetInputData(image)
        nets.GenerateLabels(count, 1, count)
        nets.SetOutputMeshTypeToTriangles()
        nets.Update()
        output = nets.GetOutput()
        faces = vtk_to_numpy(output.GetPolys().GetConnectivityArray()).astype(np.int32).reshape(-1, 3)
        inner, outer = vtk_to_numpy(output.GetCellData().GetArray("BoundaryLabels")).T
        # A face between two labels belongs to both, and points out of each.
        owners = np.concatenate([inner[inner > 0], outer[outer > 0]])
        faces = np.concatenate([faces[inner > 0], faces[outer > 0, ::-1]])
        starts = np.concatenate([[0], np.bincount(owners, minlength=count + 1).cumsum()])
        vertices = vtk_to_numpy(output.GetPoints().GetData()).astype(np.float32)
        return cls(vertices, faces[np.argsort(owners, kind="stable")], starts)

    def mesh(self, label: int) -> Mesh:
        return Mesh.of(self.vertices_nm, self.faces[self.starts[label] : self.starts[label + 1]])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name in FIELDS:
            np.save(folder / f"{name}.npy", getattr(self, name))

    @classmethod
    def open(cls, folder: Path) -> "Surfaces":
        """Mapped, not read, so that all workers share one copy."""
        return cls(*(np.load(folder / f"{name}.npy", mmap_mode="r") for name in FIELDS))
