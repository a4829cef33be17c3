"""What a worker does with a scene."""

from collections.abc import Sequence
from functools import cache
from threading import get_ident
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from connectomebench.core.geometry import Mesh
from connectomebench.core.records import PICTURE_PX, VIEWS, Scene
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.core.workspace.pictures import PictureStore
from connectomebench.render.backend import choose_backend
from connectomebench.render.png import encode_png
from connectomebench.render.scale_bar import draw_scale_bar
from connectomebench.render.views import CAMERAS, joint_bounds, zoomed_frame_nm

if TYPE_CHECKING:
    from connectomebench.render.window import Window


@cache
def _window(thread: int) -> "Window":
    """An OpenGL context belongs to one thread, and a Dask worker may have several."""
    choose_backend()
    from connectomebench.render.window import Window

    return Window()


def draw(meshes: Sequence[Mesh], frame_nm: float | None, scale_bar: bool) -> list[bytes]:
    """The three PNG files of cropped meshes that lie around the origin."""
    window, bounds = _window(get_ident()), joint_bounds(meshes)
    window.show(meshes, frame_nm or bounds.diagonal_nm)
    pngs = []
    for view in map(CAMERAS.__getitem__, VIEWS):
        width_nm = frame_nm or zoomed_frame_nm(bounds, view)
        pixels = _picture(*window.capture(view, width_nm), is_white=scale_bar)
        if scale_bar:
            draw_scale_bar(pixels, width_nm)
        pngs.append(encode_png(pixels))
    return pngs


def _picture(part: Image.Image, corner: tuple[int, int], is_white: bool) -> NDArray[np.uint8]:
    pixels = np.full((PICTURE_PX, PICTURE_PX, 4), 255 if is_white else 0, np.uint8)
    left, top = corner
    content = pixels[top : top + part.height, left : left + part.width]
    if is_white:
        content[:] = np.asarray(part)
        words = content.view(np.uint32)
        words += (255 - (words >> 24)) * 0x01010101  # What each pixel lacks in cover, it gets in white.
    else:
        content[:] = np.asarray(part.convert("RGBA"))
    return pixels


def draw_shard(meshes: MeshStore, pictures: PictureStore, scenes: list[Scene]) -> tuple[int, str]:
    """Returns how many scenes were drawn, and by what."""
    for scene in scenes:
        pictures.add(scene, draw(meshes.in_view(scene), scene.frame_nm, scene.scale_bar))
    return len(scenes), choose_backend()
