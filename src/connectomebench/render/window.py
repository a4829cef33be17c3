"""One offscreen VTK window, which a worker keeps for all its scenes."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import vtkmodules.vtkRenderingOpenGL2  # noqa: F401  (registers the OpenGL windows)
from numpy.typing import NDArray
from PIL import Image
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints, vtkUnsignedCharArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleMeshPointNormals
from vtkmodules.vtkRenderingCore import vtkActor, vtkLight, vtkPolyDataMapper, vtkRenderer, vtkRenderWindow

from connectomebench.core.geometry import Mesh
from connectomebench.core.records import PICTURE_PX
from connectomebench.render.views import View, joint_bounds

SAMPLES = 2
"""Along each side of a pixel. In software this costs less than multisampling, as only the content need be drawn."""
SWELLING_PX = 0.45
"""Surfaces are moved out by this much, so that the thinnest process is a pixel wide and does not break into dots."""
THINNEST_NM = 20
"""With smaller pixels, no process is thinner than one."""
COLOURS = ((0x1F, 0x77, 0xB4), (0xFF, 0x7F, 0x0E))
AMBIENT, DIFFUSE = 0.35, 0.7
LIGHT_FROM = (-0.35, 0.45, 1.0)
"""As the camera sees it: a little to the left and above."""


class Window:
    def __init__(self, samples: int = SAMPLES) -> None:
        self._samples = samples
        self._renderer = vtkRenderer()
        self._renderer.GetActiveCamera().ParallelProjectionOn()
        light = vtkLight()
        light.SetLightTypeToCameraLight()
        light.SetPosition(*LIGHT_FROM)
        self._renderer.AddLight(light)
        self._renderer.SetBackgroundAlpha(0)
        self._actors = [self._actor(colour) for colour in COLOURS]
        self._window = vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetSize(samples * PICTURE_PX, samples * PICTURE_PX)
        self._window.SetMultiSamples(0)
        self._window.SetAlphaBitPlanes(True)
        self._window.SwapBuffersOff()  # Nothing is shown, so the copy to the front buffer is wasted.
        self._window.AddRenderer(self._renderer)
        self._pixels = vtkUnsignedCharArray()
        self._meshes: Sequence[Mesh] = ()
        self._margin_nm = 0.0

    def describe(self) -> str:
        self._window.Render()
        lines = self._window.ReportCapabilities().splitlines()
        return next(line.split(":", 1)[1].strip() for line in lines if "renderer string" in line)

    def show(self, meshes: Sequence[Mesh], frame_nm: float) -> None:
        """Puts meshes that lie around the origin before the camera, for pictures of about that width."""
        for actor, mesh in zip(self._actors, meshes, strict=False):
            actor.GetMapper().SetInputData(_surface(mesh, frame_nm / PICTURE_PX))
        self._meshes, self._margin_nm = meshes, 2 * frame_nm / PICTURE_PX

    def capture(self, view: View, frame_nm: float, only: int | None = None) -> tuple[Image.Image, tuple[int, int]]:
        """The part of the picture that holds anything, with premultiplied alpha, and where its top left corner is.

        It shows all meshes, or `only` the one of that index.
        """
        shown = range(len(self._meshes)) if only is None else [only]
        for index, actor in enumerate(self._actors):
            actor.SetVisibility(index in shown)
        bounds = joint_bounds([self._meshes[index] for index in shown]).grown(self._margin_nm)
        pixel_nm, axes = frame_nm / PICTURE_PX, np.array([view.right, view.down])
        corners_nm = np.array(list(product(*zip(bounds.low_nm, bounds.high_nm, strict=True))))
        ends_px = corners_nm @ axes.T / pixel_nm + PICTURE_PX / 2
        first = np.floor(ends_px.min(axis=0)).clip(0, PICTURE_PX - 1).astype(int)
        size = np.ceil(ends_px.max(axis=0)).clip(first + 1, PICTURE_PX).astype(int) - first
        middle_nm = (first + size / 2 - PICTURE_PX / 2) * pixel_nm @ axes
        depth_nm = max(np.abs(corners_nm).max(), np.abs(corners_nm @ view.looks_along).max())
        camera = self._renderer.GetActiveCamera()
        camera.SetFocalPoint(*middle_nm)
        camera.SetPosition(*(middle_nm - np.multiply(view.looks_along, 2 * depth_nm)))
        camera.SetViewUp(*np.negative(view.down))
        camera.SetParallelScale(size[1] * pixel_nm / 2)
        camera.SetClippingRange(depth_nm / 2, 4 * depth_nm)
        self._renderer.SetViewport(0, 0, *(size / PICTURE_PX))
        self._window.Render()
        width, height = (self._samples * size).tolist()
        self._window.GetRGBACharPixelData(0, 0, width - 1, height - 1, 0, self._pixels, 0)
        # As RGBX, each channel is averaged by itself.
        samples = Image.frombuffer("RGBX", (width, height), vtk_to_numpy(self._pixels), "raw", "RGBX", 0, 1)
        part = Image.frombytes("RGBa", tuple(size.tolist()), samples.reduce(self._samples).tobytes())
        turn = Image.Transpose.ROTATE_180 if view.is_mirrored else Image.Transpose.FLIP_TOP_BOTTOM
        return part.transpose(turn), (int(first[0]), int(first[1]))

    def _actor(self, colour: tuple[int, int, int]) -> Any:
        actor = vtkActor()
        actor.SetMapper(vtkPolyDataMapper())
        actor.GetProperty().SetColor(*np.divide(colour, 255))
        actor.GetProperty().SetLineWidth(self._samples)
        actor.GetProperty().SetAmbient(AMBIENT)
        actor.GetProperty().SetDiffuse(DIFFUSE)
        self._renderer.AddActor(actor)
        return actor


def _surface(mesh: Mesh, pixel_nm: float) -> Any:
    points, triangles, surface = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(mesh.vertices_nm, deep=True))
    triangles.SetData(3, numpy_to_vtk(mesh.faces.ravel(), deep=True))
    surface.SetPoints(points)
    surface.SetPolys(triangles)
    normals = vtkTriangleMeshPointNormals()
    normals.SetInputData(surface)
    normals.Update()
    shaded = normals.GetOutput()
    outward = vtk_to_numpy(shaded.GetPointData().GetNormals())
    vtk_to_numpy(shaded.GetPoints().GetData())[:] += SWELLING_PX * pixel_nm * outward
    if pixel_nm > THINNEST_NM:
        lines = vtkCellArray()
        lines.SetData(2, numpy_to_vtk(_long_edges_of_slivers(mesh, pixel_nm).ravel(), deep=True))
        shaded.SetLines(lines)
    return shaded


def _long_edges_of_slivers(mesh: Mesh, pixel_nm: float) -> NDArray[np.int32]:
    """Decimation leaves thin processes as needles and flat ribbons. Those cannot swell, and are drawn as lines."""
    edges = np.stack([mesh.faces, np.roll(mesh.faces, 1, axis=1)], axis=2)
    lengths_nm = np.linalg.norm(mesh.vertices_nm[edges[..., 0]] - mesh.vertices_nm[edges[..., 1]], axis=2)
    is_sliver = 2 * mesh.face_areas_nm2 < pixel_nm * lengths_nm.max(axis=1)
    return np.asarray(edges[is_sliver[:, None] & (lengths_nm > pixel_nm)])
