"""From a row's arrays to pictures in our colours: three of the shapes, and the EM tinted above and plain below.

Two things would give a merge error away, and neither is shown: its two pieces have a mask each, and the oblique plane
is fitted to them.
"""

import io
from collections.abc import Mapping, Sequence
from typing import Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError  # noqa: N812

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from connectomebench.core.records import Subject
from connectomebench.sites.slices import GAP_PX, TINT_SHARE, TINTS
from connectomebench.sources.segmentation import DamagedError

SIDE_PX = 224
GEOMETRY = (3, 7, SIDE_PX, SIDE_PX)
"""For each view: silhouette, depth, three components of the normal, and the masks of pieces A and B."""
MAX_GEOMETRY_BYTES = 10**7
PLANES, OBLIQUE = ("em_xy_before", "em_xz_before", "em_yz_before"), "em_best_before"
OVERLAP = (150, 150, 150)
"""The masks do not say which piece is in front."""
AMBIENT, WHITE = 0.45, 255

Floats = NDArray[np.float32]


def em_columns(subject: Subject) -> list[tuple[str, ...]]:
    """The panels of each EM picture."""
    return [PLANES, (OBLIQUE,)] if subject == Subject.SPLIT else [PLANES]


def shape_pngs(row: Mapping[str, Any], subject: Subject) -> list[bytes]:
    return [_png(_shaded(view, subject)) for view in _geometry(row["geometry"])]


def em_pngs(row: Mapping[str, Any], subject: Subject) -> list[bytes]:
    return [_png(_panels([_em(row, column) for column in columns], subject)) for columns in em_columns(subject)]


def _shaded(view: Floats, subject: Subject) -> Floats:
    is_drawn, normals, (first, second) = view[0] > 0.5, view[2:5], view[5:] > 0.5
    colours = np.full((SIDE_PX, SIDE_PX, 3), TINTS[0], np.float32)
    if subject == Subject.SPLIT:
        colours[second], colours[first & second] = TINTS[1], OVERLAP
    # Whatever frame the normals are in, the component towards the viewer is the one that does not cancel out.
    facing = np.abs(normals[np.abs(normals.sum(axis=(1, 2))).argmax()]).clip(0, 1)
    return np.where(is_drawn[..., None], colours * (AMBIENT + (1 - AMBIENT) * facing)[..., None], WHITE)


def _panels(slices: Sequence[Floats], subject: Subject) -> Floats:
    step = SIDE_PX + GAP_PX
    picture = np.full((2 * step - GAP_PX, len(slices) * step - GAP_PX, 3), WHITE, np.float32)
    for number, channels in enumerate(slices):
        grey, first, second = np.moveaxis(channels, 2, 0)
        # The masks are blurred, so they are added before the threshold, or a seam would stay between them.
        masks = (first, second) if subject == Subject.SPLIT else (first + second,)
        column = picture[:, number * step : number * step + SIDE_PX]
        tinted = column[:SIDE_PX]
        tinted[:] = column[step:] = grey[..., None]
        for mask, tint in zip(masks, TINTS, strict=False):
            tinted[mask > WHITE / 2] = (1 - TINT_SHARE) * grey[mask > WHITE / 2, None] + TINT_SHARE * np.array(tint)
    return picture


def _geometry(data: bytes | None) -> Floats:
    try:
        with ZipFile(io.BytesIO(data or b"")) as archive:
            if archive.getinfo("arr_0.npy").file_size > MAX_GEOMETRY_BYTES:
                raise ValueError("it is too large")
            array = np.load(io.BytesIO(archive.read("arr_0.npy")), allow_pickle=False)
        if array.shape != GEOMETRY:
            raise ValueError(f"its shape is {array.shape}")
        return np.asarray(np.nan_to_num(array), np.float32)
    except (BadZipFile, ZlibError, KeyError, ValueError, EOFError, MemoryError) as error:
        raise DamagedError(f"expected in geometry an npz whose arr_0 has the shape {GEOMETRY} ({error})") from None


def _em(row: Mapping[str, Any], column: str) -> Floats:
    try:
        with Image.open(io.BytesIO((row[column] or {}).get("bytes") or b""), formats=["PNG"]) as image:
            if (image.mode, image.size) != ("RGB", (SIDE_PX, SIDE_PX)):
                raise ValueError(f"it is {image.mode}, {image.width} x {image.height}")
            return np.asarray(image, np.float32)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DamagedError(f"expected in {column} an RGB PNG of {SIDE_PX} x {SIDE_PX} pixels ({error})") from None


def _png(pixels: Floats) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels.round().astype(np.uint8)).save(file, "png")
    return file.getvalue()
