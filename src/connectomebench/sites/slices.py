"""A site's EM as two pictures: three planes through it, and a stack of parallel slices.

Each has a row of panels with the pieces tinted, and under it the same slices plain.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from connectomebench.core.geometry import Box, Point
from connectomebench.sites import CELL_NM, Shot, cube

LEAST_PAIR_NM, MOST_PAIR_NM, SINGLE_NM = 768, 1024, 1536
"""The width of a panel. A pair's follows the frame of its shapes."""
MOST_VOXELS = 256
"""Across a panel, which keeps the work small where voxels are fine."""
PAIR_REACH_NM = 40
"""How far from the centre a plane may lie. That of one segment may lie anywhere in the centre's cell."""
STACK_SLICES, PAIR_STEP_NM, SINGLE_STEP_NM = 5, 30, 120
ANISOTROPY = 1.5
"""Where voxels are this much longer than wide, only the sections are sharp."""
LEAST_SPREAD = 0.25
"""Of the largest section's spread of greys, so that a blank section stays blank."""
PLANE_PX, STACK_PX, TITLE_PX, GAP_PX = 320, 200, 24, 4
BAR_NM = 200
CONTRAST_PERCENTILES = (1, 99)
GREYS = 32
"""No eye tells more apart in noisy EM, and each doubling makes the files larger."""
TINTS, TINT_SHARE = ((0x1F, 0x77, 0xFF), (0xFF, 0x7F, 0x0E)), 0.35
OUTSIDE = 3

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Cutout:
    """Voxels in z, y, x order."""

    grey: NDArray[np.float32]
    pieces: Bytes
    """1 for blue, 2 for orange, 0 for any other tissue, and OUTSIDE beyond the volume."""
    low_nm: Point
    """The outer corner of the first voxel."""
    voxel_nm: Point

    @property
    def is_sectioned(self) -> bool:
        return max(self.voxel_nm) > ANISOTROPY * min(self.voxel_nm)

    def in_one_colour(self) -> "Cutout":
        return replace(self, pieces=np.where(self.pieces == 2, 1, self.pieces))

    def plane(self, voxels: NDArray[np.generic], axis: int, index: int) -> NDArray[np.generic]:
        """Across x, y or z, with the other two axes in z, y, x order."""
        return np.moveaxis(voxels, 2 - axis, 0)[index, ...]

    def index(self, axis: int, at_nm: float) -> int:
        found = (at_nm - self.low_nm[axis]) // self.voxel_nm[axis]
        return int(np.clip(found, 0, self.pieces.shape[2 - axis] - 1))


@dataclass(frozen=True)
class Panel:
    """One slice, and the words above it."""

    axis: int
    index: int
    title: str


def window(shot: Shot, voxel_nm: Point) -> Box:
    """The cube that a shot's slices show."""
    pair_nm = min(max(shot.frame_nm or MOST_PAIR_NM, LEAST_PAIR_NM), MOST_PAIR_NM)
    width_nm = min(pair_nm if len(shot.segments) == 2 else SINGLE_NM, MOST_VOXELS * min(voxel_nm))
    return cube(shot.box.center_nm, width_nm / 2)


def draw_slices(shot: Shot, cutout: Cutout) -> tuple[bytes, bytes]:
    """The PNG files of the planes and of the stack. The cutout covers the shot's window."""
    box, count, cutout = window(shot, cutout.voxel_nm), len(shot.segments), levelled(cutout)
    reach_nm, step_nm = (PAIR_REACH_NM, PAIR_STEP_NM) if count == 2 else (CELL_NM / 4, SINGLE_STEP_NM)
    best = [_best_slice(cutout, axis, box.center_nm[axis], reach_nm, count) for axis in range(3)]
    planes = [Panel(axis, index, f"along {'xyz'[axis]}") for axis, (_, index) in enumerate(best)]
    middle = planes[int(np.argmax(cutout.voxel_nm if cutout.is_sectioned else [shown for shown, _ in best]))]
    stack = _stack(cutout, middle, step_nm)
    if shot.joined:
        cutout = cutout.in_one_colour()
    return draw_panels(cutout, box, planes, PLANE_PX), draw_panels(cutout, box, stack, STACK_PX)


def levelled(cutout: Cutout) -> Cutout:
    """Gives all sections one contrast. They are imaged one by one, and would stripe the planes across them."""
    if not cutout.is_sectioned:
        return cutout
    across = tuple(axis for axis in range(3) if 2 - axis != np.argmax(cutout.voxel_nm))
    is_inside = cutout.pieces != OUTSIDE
    counts = is_inside.sum(axis=across, keepdims=True, dtype=np.float32).clip(1)
    centred = is_inside * (cutout.grey - cutout.grey.sum(axis=across, keepdims=True, where=is_inside) / counts)
    spreads = np.sqrt((centred**2).sum(axis=across, keepdims=True) / counts)
    return replace(cutout, grey=centred / spreads.clip(LEAST_SPREAD * spreads.max() or 1))


def draw_panels(cutout: Cutout, box: Box, panels: Sequence[Panel], side_px: int) -> bytes:
    """The box's slices side by side in one PNG file, in one contrast, with a scale bar."""
    size = (len(panels) * (side_px + GAP_PX) - GAP_PX, TITLE_PX + 2 * side_px + GAP_PX)
    picture = Image.new("L", size, GREYS - 1)  # It holds places in the palette.
    pen, span = ImageDraw.Draw(picture), _contrast(cutout)
    for number, panel in enumerate(panels):
        left = number * (side_px + GAP_PX)
        marked, plain = _drawn(cutout, box, panel, side_px, span)
        picture.paste(marked, (left, TITLE_PX))
        picture.paste(plain, (left, TITLE_PX + side_px + GAP_PX))
        pen.text((left + 2, 2), panel.title, 0, _font())
    bar_px = round(BAR_NM / box.size_nm[0] * side_px)
    pen.rectangle((size[0] - bar_px - 2, 10, size[0] - 3, 14), 0)
    pen.text((size[0] - bar_px - 6, 2), f"{BAR_NM} nm", 0, _font(), anchor="ra")
    picture.putpalette(_palette())
    file = io.BytesIO()
    picture.save(file, "png", compress_level=1)
    return file.getvalue()


def slice_panels(png: bytes) -> list[tuple[Bytes, Bytes]]:
    """Takes one of these pictures apart: each slice's greys, and 1 where it is blue and 2 where it is orange."""
    picture = Image.open(io.BytesIO(png))
    pixels = np.asarray(picture)
    if picture.mode == "P":
        side_px = (picture.height - TITLE_PX - GAP_PX) // 2
        pieces, levels = np.divmod(pixels[TITLE_PX : TITLE_PX + side_px], GREYS)
        greys = levels * np.uint8(255 // (GREYS - 1)) * (pieces != OUTSIDE)
    else:  # Those of ConnectomeBench2 have neither a palette nor titles.
        side_px = (picture.height - GAP_PX) // 2
        red, _, blue = np.moveaxis(pixels[:side_px], 2, 0)
        greys, pieces = pixels[-side_px:, :, 0], np.select([blue > red, red > blue], [1, 2]).astype(np.uint8)
    columns = (slice(left, left + side_px) for left in range(0, picture.width, side_px + GAP_PX))
    return [(greys[:, column], pieces[:, column]) for column in columns]


def _best_slice(cutout: Cutout, axis: int, centre_nm: float, reach_nm: float, count: int) -> tuple[float, int]:
    """Of the slices near the centre, the one that shows most of the less visible piece, with that area first."""
    first, middle, last = (cutout.index(axis, centre_nm + way * reach_nm) for way in (-1, 0, 1))
    nearest_first = sorted(range(first, last + 1), key=lambda index: abs(index - middle))
    planes = (cutout.plane(cutout.pieces, axis, index) for index in nearest_first)
    shown = [min(np.count_nonzero(plane == piece) for piece in range(1, count + 1)) for plane in planes]
    best = int(np.argmax(shown))
    return shown[best] / cutout.voxel_nm[axis], nearest_first[best]


def _stack(cutout: Cutout, middle: Panel, step_nm: float) -> list[Panel]:
    axis, slice_nm = middle.axis, cutout.voxel_nm[middle.axis]
    offsets = max(1, round(step_nm / slice_nm)) * (np.arange(STACK_SLICES) - STACK_SLICES // 2)
    indices = (middle.index + offsets).clip(0, cutout.pieces.shape[2 - axis] - 1).tolist()
    return [Panel(axis, index, f"{'xyz'[axis]} {(index - middle.index) * slice_nm:+.0f} nm") for index in indices]


def _contrast(cutout: Cutout) -> tuple[float, float]:
    """The grey values that become black and white."""
    sample = (slice(None, None, 2),) * 3
    greys = cutout.grey[sample][cutout.pieces[sample] != OUTSIDE]
    dark, light = np.percentile(greys, CONTRAST_PERCENTILES).tolist() if len(greys) else (0, 0)
    return dark, (light if light > dark else dark + 1)


def _drawn(cutout: Cutout, box: Box, panel: Panel, side_px: int, span: tuple[float, float]) -> list[Image.Image]:
    """The panel tinted, and plain."""
    greys, pieces = (cutout.plane(voxels, panel.axis, panel.index) for voxels in (cutout.grey, cutout.pieces))
    across, down = (axis for axis in range(3) if axis != panel.axis)
    low, high = (np.subtract(end, cutout.low_nm) / cutout.voxel_nm for end in (box.low_nm, box.high_nm))
    shown = (low[across], low[down], min(high[across], pieces.shape[1]), min(high[down], pieces.shape[0]))
    smooth = np.asarray(Image.fromarray(greys).resize((side_px, side_px), Image.Resampling.BICUBIC, shown))
    sharp = np.asarray(Image.fromarray(pieces).resize((side_px, side_px), Image.Resampling.NEAREST, shown))
    levels = ((smooth - span[0]) * (GREYS / (span[1] - span[0]))).clip(0, GREYS - 1).astype(np.uint8)
    rows = (levels + GREYS * marks for marks in (sharp, sharp * (sharp == OUTSIDE)))
    return [Image.fromarray(_as_the_shapes_are_seen(row, panel.axis)) for row in rows]


def _as_the_shapes_are_seen(plane: Bytes, axis: int) -> Bytes:
    """So that a plane can be laid over the view of the shapes along the same axis."""
    return (plane.T[:, ::-1], plane, plane[:, ::-1])[axis]


@cache
def _palette() -> bytes:
    """The greys, then the same in each tint, then white for what lies outside."""
    greys = np.linspace(0, 255, GREYS)[:, None].repeat(3, axis=1)
    tinted = [(1 - TINT_SHARE) * greys + TINT_SHARE * np.array(tint) for tint in TINTS]
    return np.vstack([greys, *tinted, np.full_like(greys, 255)]).round().astype(np.uint8).tobytes()


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(16)
