import io

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import label
from support import command
from trimesh.creation import cylinder, icosphere

from connectomebench.core.geometry import Mesh
from connectomebench.render.drawing import draw
from connectomebench.render.png import encode_png
from connectomebench.tasks.colours import tints


def ball(radius, center=(0, 0, 0)):
    sphere = icosphere(3, radius)
    return Mesh.of(sphere.vertices + center, sphere.faces)


def pictures(meshes, frame_nm, scale_bar=False):
    return [Image.open(io.BytesIO(png)) for png in draw(meshes, frame_nm, scale_bar)]


def test_an_asymmetric_shape_is_the_right_way_round_in_each_view():
    x, y, z = 100, 200, 300
    right_and_down = [(-z, y), (x, z), (-x, y)]
    for picture, expected in zip(pictures([ball(30), ball(30, (x, y, z))], 1024), right_and_down, strict=True):
        assert picture.size == (1024, 1024)
        assert np.argwhere(tints(picture)[1]).mean(axis=0)[::-1] - 511.5 == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(("view", "nearer"), [(0, (-99, 0, 0)), (1, (0, -99, 0)), (2, (0, 0, 99))])
def test_each_camera_stands_on_the_papers_side(view, nearer):
    assert tints(pictures([ball(30), ball(30, nearer)], 1024)[view])[1][512, 512]


def test_the_papers_framing_hides_size_and_is_transparent():
    small, large = (pictures([ball(radius)], None)[0] for radius in (200, 1800))
    assert tints(small)[0].sum() == pytest.approx(tints(large)[0].sum(), rel=0.002)
    assert tints(small)[0].mean() == pytest.approx(np.pi / 4, abs=0.01) and small.getpixel((0, 0)) == (0, 0, 0, 0)


def test_strict_framing_has_one_scale_a_true_bar_and_white():
    for picture in pictures([ball(512)], 4096, scale_bar=True):
        assert tints(picture)[0].any(axis=0).sum() == pytest.approx(256, abs=2)
        assert (np.asarray(picture)[996, :, :3] == 0).all(axis=1).sum() == 1000 / 4
        assert picture.getpixel((0, 0)) == (255, 255, 255, 255)


def test_the_png_encoder_loses_nothing():
    pixels = np.random.default_rng(0).integers(256, size=(33, 17, 4), dtype=np.uint8)
    assert np.array_equal(Image.open(io.BytesIO(encode_png(pixels))), pixels)


def test_a_missing_graphics_library_names_the_package(lab):
    next((lab / "work/tiny/pictures").rglob("*.png")).unlink()
    for library in ("OSMesa.so", "OSMesa.so.6", "OSMesa.so.8", "EGL.so", "EGL.so.1"):
        (lab / f"lib{library}").write_text("")
    said = command("render", lab / "study.toml", "--out", lab, code=1, LD_LIBRARY_PATH=lab)
    assert "apt-get install libosmesa6" in said


def test_edges_are_smoothed():
    cover = np.asarray(pictures([ball(300)], 1024)[0])[..., 3]
    assert np.count_nonzero((cover > 0) & (cover < 255)) > 1000, "of about 1,900 pixels of outline"


@pytest.mark.parametrize("sections", [3, 8], ids=["decimated", "round"])
def test_a_process_far_thinner_than_a_pixel_is_drawn_in_one_piece(sections):
    axon = cylinder(20, segment=[(-90_000, -70_000, -40_000), (90_000, 70_000, 40_000)], sections=sections)
    for picture in pictures([Mesh.of(axon.vertices, axon.faces)], 300_000, scale_bar=True):
        blue = tints(picture)[0]
        assert label(blue, np.ones((3, 3)))[1] == 1 and 450 < blue.sum() < 3000
