"""The scale bar of the strict protocol."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

MARGIN_PX, BAR_PX, TEXT_PX = 24, 8, 30
LONGEST_SHARE = 0.25


def bar_length_nm(frame_nm: float) -> float:
    """The longest of 1, 2 and 5 times a power of ten that fits a quarter of the frame."""
    longest = frame_nm * LONGEST_SHARE
    power = 10.0 ** math.floor(math.log10(longest))
    return max((step * power for step in (2, 5) if step * power <= longest), default=power)


def draw_scale_bar(rgba: NDArray[np.uint8], frame_nm: float) -> None:
    length_nm = bar_length_nm(frame_nm)
    bottom, width_px = len(rgba) - MARGIN_PX, round(length_nm / frame_nm * len(rgba))
    rgba[bottom - BAR_PX : bottom, MARGIN_PX : MARGIN_PX + width_px, :3] = 0
    light = _lettering(f"{length_nm / 1000:g} um" if length_nm >= 1000 else f"{length_nm:g} nm")
    patch = rgba[bottom - BAR_PX - len(light) : bottom - BAR_PX, MARGIN_PX : MARGIN_PX + light.shape[1], :3]
    patch[:] = patch * light[..., None]


@cache
def _lettering(text: str) -> NDArray[np.float64]:
    image = Image.new("L", (5 * TEXT_PX, TEXT_PX * 4 // 3), "white")
    ImageDraw.Draw(image).text((0, 0), text, fill="black", font=ImageFont.load_default(TEXT_PX))
    return np.asarray(np.asarray(image) / 255)
