"""The EM pictures show the right voxels, the right way round."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from connectomebench.core.geometry import Box
from connectomebench.render.views import CAMERAS
from connectomebench.sites import Shot
from connectomebench.sites.slices import GAP_PX, OUTSIDE, PLANE_PX, STACK_PX, TITLE_PX, Cutout, draw_slices, window
from connectomebench.tasks.colours import tints
from connectomebench.volumes.blocks import Block

PAIR = Shot((1, 2), Box.around((0, 0, 0), 576), 1024)


def cutout(voxel_nm, orange_nm=(0, 0, 0), shot=PAIR):
    """Noisy blue tissue, with an orange ball of radius 150 nm."""
    block = Block.covering(window(shot, voxel_nm), voxel_nm)
    spans = zip(block.low, block.high, voxel_nm, orange_nm, strict=True)
    x, y, z = ((np.arange(low, high) + 0.5) * nm - at for low, high, nm, at in spans)
    is_orange = z[:, None, None] ** 2 + y[:, None] ** 2 + x**2 < 150**2
    grey = np.random.default_rng(0).uniform(100, 120, is_orange.shape).astype(np.float32)
    return Cutout(grey, np.uint8(1) + is_orange, block.in_nm(voxel_nm).low_nm, voxel_nm)


def panels(png, side, row):
    picture, top = Image.open(io.BytesIO(png)).convert("RGB"), TITLE_PX + row * (side + GAP_PX)
    return [picture.crop((left, top, left + side, top + side)) for left in range(0, picture.width, side + GAP_PX)]


@settings(max_examples=6)
@given(st.tuples(*[st.sampled_from([-70, 70])] * 3), st.sampled_from([(16, 16, 16), (12, 12, 40)]))
def test_a_ball_is_round_and_lies_where_the_shapes_show_it(orange_nm, voxel_nm):
    planes, _ = draw_slices(PAIR, cutout(voxel_nm, orange_nm))
    for panel, camera in zip(panels(planes, PLANE_PX, 0), CAMERAS.values(), strict=True):
        rows, columns = (np.subtract(at, PLANE_PX / 2) * 1024 / PLANE_PX for at in np.nonzero(tints(panel)[1]))
        expected = np.dot([camera.right, camera.down], orange_nm)
        assert (columns.mean(), rows.mean()) == pytest.approx(expected, abs=12)
        assert columns.std() == pytest.approx(rows.std(), rel=0.1)


def test_the_lower_row_is_plain_and_has_the_full_contrast_whatever_the_scale_of_the_image():
    faint = cutout((16, 16, 16))
    bright = Cutout(faint.grey * 256, faint.pieces, faint.low_nm, faint.voxel_nm)
    assert draw_slices(PAIR, faint) == draw_slices(PAIR, bright)
    for panel in map(np.asarray, panels(draw_slices(PAIR, faint)[0], PLANE_PX, 1)):
        assert (panel == panel[..., :1]).all() and (panel.min(), panel.max()) == (0, 255)


def test_the_stack_steps_through_the_sections_and_is_white_beyond_the_volume():
    thick = cutout((12, 12, 40), (0, 0, -100))
    thick.pieces[thick.index(2, 0) :] = OUTSIDE
    stack = panels(draw_slices(PAIR, thick)[1], STACK_PX, 0)
    areas = [int(tints(panel)[1].sum()) for panel in stack]
    assert areas[0] > areas[2] > areas[3] == 0 and np.asarray(stack[4]).min() == 255


def test_a_blank_image_gives_blank_panels():
    blank = cutout((16, 16, 16))
    blank.grey[:] = 7
    assert all(np.ptp(panel) == 0 for panel in panels(draw_slices(PAIR, blank)[0], PLANE_PX, 1))
