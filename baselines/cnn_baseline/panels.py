"""From an option's pictures to small square panels: one for each view of the shapes, and for each slice of EM."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from connectomebench.public import Option, Picture, machine, slice_panels, tints

SIDE_PX = 48
MIDDLE_SHARE = 0.7
"""Of an EM panel's width. The contact is in the middle, and membranes need the pixels."""

Bytes = NDArray[np.uint8]


def panels_of(options: Sequence[Option]) -> Bytes:
    """Options x panels x channels x rows x columns. The channels are EM, the shapes' shading, blue and orange."""
    first = _panels(options[0])
    every = np.empty((len(options), *first.shape), np.uint8)
    with ThreadPoolExecutor(machine.cores()) as threads:
        for number, panels in enumerate(threads.map(_panels, options)):
            every[number] = panels
    return every


def _panels(option: Option) -> Bytes:
    shapes = [_of_shapes(picture) for picture in option.pictures]
    slices = [_of_em(grey, pieces) for picture in option.slices for grey, pieces in slice_panels(picture.png())]
    return np.array([*shapes, *slices])


def _of_shapes(picture: Picture) -> list[Bytes]:
    small = picture.rgb().resize((2 * SIDE_PX, 2 * SIDE_PX), Image.Resampling.BOX)
    shading, blue, orange = (_small(layer, 1) for layer in (np.asarray(small.convert("L")), *tints(small)))
    return [np.zeros_like(shading), shading, blue, orange]


def _of_em(grey: Bytes, pieces: Bytes) -> list[Bytes]:
    em, blue, orange = (_small(layer, MIDDLE_SHARE) for layer in (grey, pieces == 1, pieces == 2))
    return [em, np.zeros_like(em), blue, orange]


def _small(layer: Bytes | NDArray[np.bool_], share: float) -> Bytes:
    image = Image.fromarray(layer).convert("L")
    low, high = image.width * (1 - share) / 2, image.width * (1 + share) / 2
    return np.asarray(image.resize((SIDE_PX, SIDE_PX), Image.Resampling.BOX, (low, low, high, high)))
