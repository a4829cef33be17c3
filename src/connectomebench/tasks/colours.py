"""The colours of a finished picture: blue, orange, and what shows through its background."""

import io
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

MIN_TINT = 12


def flattened(png: bytes, background: str) -> "Image":
    import PIL.Image

    picture = PIL.Image.open(io.BytesIO(png)).convert("RGBA")
    flat = PIL.Image.new("RGB", picture.size, background)
    flat.paste(picture, mask=picture)
    return flat


def flattened_png(png: bytes, background: str) -> bytes:
    file = io.BytesIO()
    flattened(png, background).save(file, "png", compress_level=3)
    return file.getvalue()


def colour_counts(png: bytes) -> tuple[int, int]:
    """How many pixels are blue, and how many orange."""
    import PIL.Image

    red, _, blue, alpha = map(np.asarray, PIL.Image.open(io.BytesIO(png)).convert("RGBA").split())
    tint, visible = blue.astype(np.int16) - red, alpha > 0
    return int(np.count_nonzero((tint > MIN_TINT) & visible)), int(
        np.count_nonzero((tint < -MIN_TINT) & visible)
    )
