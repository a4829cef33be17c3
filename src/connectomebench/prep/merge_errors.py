"""Merge-error items (paper 4.3): a segment just before it was cut, and one without such an error."""

import math

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.geometry import Box, Mesh, Point, as_point
from connectomebench.prep.scenes import TOO_FAR_APART, Sampler, Shot
from connectomebench.sources.segmentation import Edit, LeftOutError
from connectomebench.tasks.items import MIN_MARGIN_NM

MAX_AMOUNT_RATIO = 1.5
PLACES_TRIED = 24
FACES_MEASURED = 20_000
# Matching near the centre too favours branch points, so that a junction there does not give the answer.
REACHES = np.array([1, 1 / 4, 1 / 16])
REACH_WEIGHTS = np.array([3, 1, 1])


def margin_nm(one: Mesh, other: Mesh) -> int:
    """Half the crop's width: twice the smaller piece's longest side, and at least 4096 nm."""
    return int(max(MIN_MARGIN_NM, 2 * min(max(one.bounds.size_nm), max(other.bounds.size_nm))))


def merge_shots(sampler: Sampler, edit: Edit) -> list[Shot]:
    """The segment with the error, then one without."""
    site = Box.around(edit.click_nm, MIN_MARGIN_NM) if edit.click_nm and sampler.protocol.matched_negatives else None
    pieces = (sampler.source.mesh(piece, site) for piece in edit.pieces)
    one, other, *_ = sorted(pieces, key=lambda mesh: -len(mesh.vertices_nm))
    interface = sampler.interface(one, other, edit)
    if not interface:
        raise LeftOutError(TOO_FAR_APART)
    half_nm = margin_nm(one, other)
    if sampler.protocol.matched_negatives:
        error = Shot((edit.whole,), interface.contact_nm, half_nm, edit.neuron)
        return [error, _matched_negative(sampler, edit, error)]
    return [Shot((segment,), interface.mean_nm, half_nm, edit.neuron) for segment in (edit.whole, edit.neuron)]


def _matched_negative(sampler: Sampler, edit: Edit, error: Shot) -> Shot:
    """The place on an error-free segment that has the most similar amount of surface around it."""
    random = sampler.random(edit)
    wanted = _amounts(sampler.in_box(edit.whole, error.box), [error.center_nm], error.half_nm)
    # Where meshes must be downloaded, only the site's surroundings are searched.
    region = error.box.grown(error.half_nm) if edit.click_nm else None
    best, least = None, math.inf
    for segment, neuron in sampler.source.error_free(edit):
        mesh = sampler.source.mesh(segment, region and region.grown(error.half_nm))
        vertices = mesh.vertices_nm[region.holds(mesh.vertices_nm)] if region else mesh.vertices_nm
        if not len(vertices):
            continue
        places = [as_point(vertex) for vertex in random.choice(vertices, PLACES_TRIED)]
        mismatches = np.abs(np.log(_amounts(mesh, places, error.half_nm) / wanted))
        for place, mismatch in zip(places, mismatches, strict=True):
            if mismatch[0] <= math.log(MAX_AMOUNT_RATIO) and (cost := mismatch @ REACH_WEIGHTS) < least:
                best, least = Shot((segment,), place, error.half_nm, neuron), cost
    if best is None:
        raise LeftOutError("no error-free segment has a similar amount in view")
    return best


def _amounts(mesh: Mesh, places_nm: list[Point], half_nm: float) -> NDArray[np.float64]:
    """The surface area within each reach of each place, estimated from a sample of the faces."""
    step = len(mesh.faces) // FACES_MEASURED + 1
    corners, areas = mesh.vertices_nm[mesh.faces[::step, 0]], mesh.face_areas_nm2[::step] * step
    distances = (np.abs(corners - np.array(place, np.float32)).max(axis=1) for place in places_nm)
    return np.array([1 + (distance <= half_nm * REACHES[:, None]) @ areas for distance in distances])
