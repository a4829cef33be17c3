"""What the probes read from pictures and meshes. Each is loaded once, for all of them."""

import io
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from connectomebench.core import machine
from connectomebench.core.geometry import Box, Mesh, Point, interface_near
from connectomebench.sites.piece import PieceShape
from connectomebench.solvers.base import Context
from connectomebench.tasks.colours import tints
from connectomebench.tasks.questions import Option, Picture, Question

CONTACT_REACH_NM = 2000
CENTRE = (0.0, 0.0, 0.0)
MARKS = 64
"""Faces by which a piece is known again."""
MIXERS = np.random.default_rng(0).integers(2**31, size=(3, 3))

Measures = dict[str, list[float]]


def of_pictures(questions: Sequence[Question], context: Context) -> dict[str, Measures]:
    """By the picture's key."""
    pictures = {picture.key: picture for question in questions for picture in question.pictures}
    with ThreadPoolExecutor(machine.cores()) as threads:
        return context.cache.remember_all("measures", pictures, lambda missing: threads.map(_of_picture, missing))


def of_meshes(questions: Sequence[Question], context: Context) -> dict[str, Measures]:
    """By the option's key."""
    options = {option.key: option for question in questions for option in question.options}
    return context.cache.remember_all("mesh measures", options, lambda missing: map(_of_option, missing))


def _of_picture(picture: Picture) -> Measures:
    """In pixels. For staging: how deep the centre lies in the shape, and how near and far each colour comes to it."""
    blue, orange = tints(Image.open(io.BytesIO(picture.png())))
    radii = _radii(*blue.shape)
    staging = [radii[~(blue | orange)].min(initial=len(radii))]
    for colour in (radii[blue], radii[orange]):
        staging += [colour.min(initial=len(radii)), colour.max(initial=0)]
    return {
        "counts": [int(np.count_nonzero(blue)), int(np.count_nonzero(orange))],
        "staging": list(map(float, staging)),
    }


@lru_cache(maxsize=2)
def _radii(height: int, width: int) -> NDArray[np.float32]:
    rows, columns = (np.arange(length, dtype=np.float32) - (length - 1) / 2 for length in (height, width))
    return np.asarray(np.hypot.outer(rows, columns))


def _of_option(option: Option) -> Measures:
    meshes = option.meshes()
    found = {"staging": _staging(meshes)}
    for colour, mesh in zip(("blue", "orange"), meshes, strict=False):
        found[f"{colour} marks"] = _marks(mesh, option.center_nm)
        if len(meshes) == 2:  # In a box of its own, which tells nothing of the other.
            found[colour] = PieceShape.within(
                mesh, Box.around(CENTRE, float(mesh.reaches_nm(CENTRE).max()) + 1)
            ).measures()
    return found


def _staging(meshes: Sequence[Mesh]) -> list[float]:
    """How far the centre is from each piece and from their contact, and which is larger. Zeros without meshes."""
    to_pieces_nm = [float(mesh.distances_nm(CENTRE).min()) for mesh in meshes]
    if len(meshes) < 2:
        return [*(to_pieces_nm or [0]), 0, 0, 0, 0]
    contact = interface_near(meshes[0], meshes[1], CENTRE, CONTACT_REACH_NM)
    to_contact_nm = math.dist(contact.contact_nm, CENTRE) if contact else CONTACT_REACH_NM
    ratio = meshes[0].area_nm2 / max(1, meshes[1].area_nm2)
    return [*to_pieces_nm, to_contact_nm, ratio, float(ratio > 1)]


def _marks(mesh: Mesh, center_nm: Point) -> list[float]:
    """The least hashes of its faces. Two crops of a segment share some; a neighbour's faces turn the other way."""
    corners = np.rint(mesh.vertices_nm + np.array(center_nm)).astype(np.int64) @ MIXERS
    hashes = sum(corners[mesh.faces[:, corner], corner] for corner in range(3)) * MIXERS[0, 0] % (2**48 - 59)
    return [float(mark) for mark in np.sort(hashes)[:MARKS]]
