"""Tells blue from orange in a finished picture."""

import io

import numpy as np

MIN_TINT = 12


def colour_counts(png: bytes) -> tuple[int, int]:
    """How many pixels are blue, and how many orange."""
    from PIL import Image

    red, _, blue, alpha = map(np.asarray, Image.open(io.BytesIO(png)).convert("RGBA").split())
    tint, visible = blue.astype(np.int16) - red, alpha > 0
    return int(np.count_nonzero((tint > MIN_TINT) & visible)), int(np.count_nonzero((tint < -MIN_TINT) & visible))
