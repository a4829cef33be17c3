"""Split-error items (paper 4.2): a segment with its true partner, and with a neighbour that is not."""

import math

from connectomebench.core.geometry import Box, Interface, Mesh, Point
from connectomebench.prep.scenes import TOO_FAR_APART, Sampler, Shot
from connectomebench.sources.segmentation import Edit, LeftOutError
from connectomebench.tasks.items import CROP_HALF_NM

LATERAL_NM = 128
SLICE_NM = 40
MIN_SLICES, MAX_SLICES = 3, 22

MAX_SIZE_RATIO = 3
# Two gaps count as alike within this much plus this share of the true one.
GAP_SLACK_NM, GAP_SLACK_SHARE = 20, 0.25


def search_slab(center_nm: Point, gap_nm: float) -> Box:
    """Where distractors come from: 120 nm deep, and deeper by the slices that the gap spans, up to 880 nm."""
    slices = min(MIN_SLICES + int(gap_nm // SLICE_NM), MAX_SLICES)
    return Box.around(center_nm, (LATERAL_NM, LATERAL_NM, slices * SLICE_NM / 2))


def split_shots(sampler: Sampler, edit: Edit) -> list[Shot]:
    """The true join, then the false one if there is any."""
    return (_matched_shots if sampler.protocol.matched_negatives else _paper_shots)(sampler, edit)


def _paper_shots(sampler: Sampler, edit: Edit) -> list[Shot]:
    meshes = {piece: sampler.source.mesh(piece) for piece in edit.pieces}
    blue, partner, interface = _true_join(sampler, edit, meshes)
    neighbours = sampler.source.neighbours(search_slab(interface.mean_nm, interface.gap_nm), edit)
    pool = sorted(set(neighbours) - set(edit.pieces))
    candidates = [partner, pool[sampler.random(edit).integers(len(pool))]] if pool else [partner]
    return [Shot((blue, orange), interface.mean_nm, CROP_HALF_NM, edit.neuron) for orange in candidates]


def _matched_shots(sampler: Sampler, edit: Edit) -> list[Shot]:
    source = sampler.source
    if not (site_nm := edit.click_nm):
        site_nm = _true_join(sampler, edit, {piece: source.mesh(piece) for piece in edit.pieces})[2].contact_nm
    box = Box.around(site_nm, CROP_HALF_NM)
    meshes = {piece: sampler.in_box(piece, box) for piece in edit.pieces}
    blue, partner, true = _true_join(sampler, edit, meshes)

    neighbours = source.neighbours(search_slab(true.contact_nm, true.gap_nm), edit)
    strangers = [
        segment
        for segment, neuron in sorted(neighbours.items())
        if neuron not in (None, edit.neuron) and segment not in edit.pieces
    ]
    if not strangers:
        raise LeftOutError("no neighbour ends up in another neuron")

    meshes |= {segment: sampler.in_box(segment, box) for segment in strangers}
    mismatch = {
        segment: abs(math.log(meshes[segment].area_nm2 / meshes[partner].area_nm2))
        for segment in strangers
        if not meshes[segment].is_empty and source.is_big_enough(segment, meshes[segment])
    }
    alike = sorted((s for s in mismatch if mismatch[s] <= math.log(MAX_SIZE_RATIO)), key=mismatch.__getitem__)
    if not alike:
        raise LeftOutError(f"no neighbour is within {MAX_SIZE_RATIO}x of the partner's size")

    for segment in alike:
        false = sampler.interface(meshes[blue], meshes[segment], edit)
        if false and abs(false.gap_nm - true.gap_nm) <= GAP_SLACK_NM + GAP_SLACK_SHARE * true.gap_nm:
            return [
                Shot((blue, partner), true.contact_nm, CROP_HALF_NM, edit.neuron),
                Shot((blue, segment), false.contact_nm, CROP_HALF_NM, edit.neuron),
            ]
    raise LeftOutError("no neighbour of that size is as near as the partner")


def _true_join(sampler: Sampler, edit: Edit, meshes: dict[int, Mesh]) -> tuple[int, int, Interface]:
    """The piece with most vertices, the one with second most, and where they meet."""
    if not all(sampler.source.is_big_enough(piece, mesh) for piece, mesh in meshes.items()):
        raise LeftOutError("a piece is too small")
    blue, partner, *_ = sorted(meshes, key=lambda piece: -len(meshes[piece].vertices_nm))
    if interface := sampler.interface(meshes[blue], meshes[partner], edit):
        return blue, partner, interface
    raise LeftOutError(TOO_FAR_APART)
