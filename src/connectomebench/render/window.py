"""One offscreen VTK window, which a worker keeps for all its scenes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import vtkmodules.vtkRenderingOpenGL2  # noqa: F401  (registers the OpenGL windows)
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints, vtkUnsignedCharArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleMeshPointNormals
from vtkmodules.vtkRenderingCore import vtkActor, vtkLight, vtkPolyDataMapper, vtkRenderer, vtkRenderWindow

from connectomebench.core.geometry import Mesh
from connectomebench.core.records import PICTURE_PX
from connectomebench.render.views import View

COLOURS = ((0x1F, 0x77, 0xB4), (0xFF, 0x7F, 0x0E))
AMBIENT, DIFFUSE = 0.35, 0.7
LIGHT_FROM = (-0.35, 0.45, 1.0)
"""As the camera sees it: a little to the left and above."""


class Window:
    def __init__(self) -> None:
        self._renderer = vtkRenderer()
        self._renderer.GetActiveCamera().ParallelProjectionOn()
        light = vtkLight()
        light.SetLightTypeToCameraLight()
        light.SetPosition(*LIGHT_FROM)
        self._renderer.AddLight(light)
        self._actors = [self._actor(colour) for colour in COLOURS]
        self._window = vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetSize(PICTURE_PX, PICTURE_PX)
        self._window.SetMultiSamples(0)
        self._window.SetAlphaBitPlanes(True)
        self._window.SwapBuffersOff()  # Nothing is shown, so the copy to the front buffer is wasted.
        self._window.AddRenderer(self._renderer)
        self._pixels = vtkUnsignedCharArray()
        self._depth_nm = 1.0

    def describe(self) -> str:
        self._window.Render()
        lines = self._window.ReportCapabilities().splitlines()
        return next(line.split(":", 1)[1].strip() for line in lines if "renderer string" in line)

    def show(self, meshes: Sequence[Mesh], white: bool) -> None:
        """Puts meshes that lie around the origin before the camera, on white or on nothing."""
        self._renderer.SetBackground(*[float(white)] * 3)
        self._renderer.SetBackgroundAlpha(float(white))
        for index, actor in enumerate(self._actors):
            actor.SetVisibility(index < len(meshes))
        for actor, mesh in zip(self._actors, meshes, strict=False):
            actor.GetMapper().SetInputData(_with_normals(mesh))
        self._depth_nm = 1 + max(float(np.abs(mesh.vertices_nm).max()) for mesh in meshes)

    def capture(self, view: View, frame_nm: float) -> NDArray[np.uint8]:
        """RGBA, top row first. Valid until the next capture."""
        camera = self._renderer.GetActiveCamera()
        camera.SetFocalPoint(0, 0, 0)
        camera.SetPosition(*np.multiply(view.looks_along, -2 * self._depth_nm))
        camera.SetViewUp(*np.negative(view.down))
        camera.SetParallelScale(frame_nm / 2)
        camera.SetClippingRange(self._depth_nm / 2, 4 * self._depth_nm)
        self._window.Render()
        self._window.GetRGBACharPixelData(0, 0, PICTURE_PX - 1, PICTURE_PX - 1, 0, self._pixels, 0)
        # One word per pixel, which makes flipping several times faster.
        words = vtk_to_numpy(self._pixels).reshape(-1).view(np.uint32).reshape(PICTURE_PX, PICTURE_PX)
        upright = np.ascontiguousarray(words[::-1, :: -1 if view.is_mirrored else 1])
        return upright.view(np.uint8).reshape(PICTURE_PX, PICTURE_PX, 4)

    def _actor(self, colour: tuple[int, int, int]) -> Any:
        actor = vtkActor()
        actor.SetMapper(vtkPolyDataMapper())
        actor.GetProperty().SetColor(*np.divide(colour, 255))
        actor.GetProperty().SetAmbient(AMBIENT)
        actor.GetProperty().SetDiffuse(DIFFUSE)
        self._renderer.AddActor(actor)
        return actor


def _with_normals(mesh: Mesh) -> Any:
    points, triangles, surface = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(mesh.vertices_nm, deep=True))
    triangles.SetData(3, numpy_to_vtk(mesh.faces.ravel(), deep=True))
    surface.SetPoints(points)
    surface.SetPolys(triangles)
    normals = vtkTriangleMeshPointNormals()
    normals.SetInputData(surface)
    normals.Update()
    return normals.GetOutput()
