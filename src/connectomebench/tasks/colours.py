"""The colours of a finished picture: blue, orange, and what shows through its background."""

import io
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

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


def tints(image: "Image") -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which pixels are blue, and which orange."""
    red, _, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    tint, visible = blue.astype(np.int16) - red, alpha > 0
    return (tint > MIN_TINT) & visible, (tint < -MIN_TINT) & visible


def colour_counts(png: bytes) -> tuple[int, int]:
    import PIL.Image

    blue, orange = tints(PIL.Image.open(io.BytesIO(png)))
    return int(np.count_nonzero(blue)), int(np.count_nonzero(orange))
