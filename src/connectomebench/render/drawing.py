"""What a worker does with a scene."""

from collections.abc import Iterator, Sequence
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
from connectomebench.render.views import CAMERAS, View, joint_bounds, turned, zoomed_frame_nm

if TYPE_CHECKING:
    from connectomebench.render.window import Window

FINE_SHADES = 0b111
"""The bits of a close-up's colours that are not kept. They barely show, and would more than double its file."""
GAP_PX = 8
THROUGH_SHARE = 0.7
"""Of orange, in the colour of what lies behind blue."""


@cache
def _window(thread: int, is_close_up: bool) -> "Window":
    """An OpenGL context belongs to one thread, and a Dask worker may have several.

    A close-up has no thin lines to smooth, and fills the picture, so it takes one sample a pixel.
    """
    choose_backend()
    from connectomebench.render.window import Window

    return Window(samples=1) if is_close_up else Window()


def draw(meshes: Sequence[Mesh], frame_nm: float | None, scale_bar: bool, is_site: bool = False) -> list[bytes]:
    """The three PNG files of cropped meshes that lie around the origin."""
    views = [CAMERAS[name] for name in VIEWS]
    return list(map(encode_png, _pictures(meshes, frame_nm, scale_bar, is_site and len(meshes) == 2, views)))


def draw_turned(meshes: Sequence[Mesh], frame_nm: float, angles: Sequence[tuple[float, float]]) -> bytes:
    """A site from each azimuth and elevation, side by side in one PNG file, at half the size."""
    pictures = _pictures(meshes, frame_nm, True, len(meshes) == 2, [turned(*angle) for angle in angles])
    halved = (np.asarray(Image.fromarray(pixels).reduce(2)) for pixels in pictures)
    return encode_png(
        np.hstack([np.pad(pixels, ((0, 0), (0, GAP_PX), (0, 0)), constant_values=255) for pixels in halved])
    )


def _pictures(
    meshes: Sequence[Mesh], frame_nm: float | None, scale_bar: bool, is_close_up: bool, views: Sequence[View]
) -> Iterator[NDArray[np.uint8]]:
    window, bounds = _window(get_ident(), is_close_up), joint_bounds(meshes)
    window.show(meshes, frame_nm or bounds.diagonal_nm)
    for view in views:
        width_nm = frame_nm or zoomed_frame_nm(bounds, view)
        pixels = _picture(*window.capture(view, width_nm), is_white=scale_bar)
        if is_close_up:
            _show_through(pixels, *window.capture(view, width_nm, only=1))
            pixels |= FINE_SHADES
        if scale_bar:
            draw_scale_bar(pixels, width_nm)
        yield pixels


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


def _show_through(pixels: NDArray[np.uint8], orange: Image.Image, corner: tuple[int, int]) -> None:
    """Lays the orange piece over the picture, half transparent. Where it is in front, that changes nothing."""
    left, top = corner
    patch = pixels[top : top + orange.height, left : left + orange.width]
    veil = orange.convert("RGBA")
    veil.putalpha(veil.getchannel("A").point(lambda cover: cover * THROUGH_SHARE))
    patch[:] = np.asarray(Image.alpha_composite(Image.fromarray(patch), veil))


def draw_shard(meshes: MeshStore, pictures: PictureStore, scenes: list[Scene]) -> tuple[int, str]:
    """Returns how many scenes were drawn, and by what."""
    for scene in scenes:
        pictures.add(scene, draw(meshes.in_view(scene), scene.frame_nm, scene.scale_bar, scene.is_site))
    return len(scenes), choose_backend()
