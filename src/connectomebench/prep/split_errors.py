"""Split-error sites (paper 4.2): a segment with its true partner, and with a neighbour that is not."""

from contextlib import suppress
from dataclasses import replace

from connectomebench.core.geometry import MAX_GAP_NM, Box, Mesh, Point, find_interface
from connectomebench.prep.scenes import TOO_FAR_APART, CutOffError, Lineup, Sampler, Staged
from connectomebench.sites import PAIR_HALF_NM, Shot, Site, cube
from connectomebench.sources.segmentation import Edit, LeftOutError, search_slab

MAX_SIZE_RATIO = 3


def paper_split(sampler: Sampler, edit: Edit) -> list[Staged]:
    """The true join, then a false one if there is any, both around the true interface."""
    segmentation = sampler.segmentation
    meshes = {piece: segmentation.mesh(piece) for piece in edit.pieces}
    blue, partner = _largest_two(sampler, meshes)
    if not (interface := find_interface(meshes[blue], meshes[partner], MAX_GAP_NM)):
        raise LeftOutError(TOO_FAR_APART)
    neighbours = segmentation.neighbours(search_slab(interface.mean_nm, interface.gap_nm), edit)
    pool = sorted(set(neighbours) - set(edit.pieces))
    oranges = [partner, pool[sampler.random(edit).integers(len(pool))]] if pool else [partner]
    box = cube(interface.mean_nm, PAIR_HALF_NM)
    return [Staged(Shot((blue, orange), box), (edit.neuron,)) for orange in oranges]


def split_lineup(sampler: Sampler, edit: Edit) -> Lineup:
    segmentation = sampler.segmentation
    near_nm = edit.near_nm or _contact_of_whole_pieces(sampler, edit)
    meshes = {piece: segmentation.mesh(piece, Box.around(near_nm, PAIR_HALF_NM)) for piece in edit.pieces}
    pair = _largest_two(sampler, meshes)
    if not (true := sampler.staged(Site(pair, near_nm), [meshes[piece] for piece in pair], edit.neuron)):
        raise LeftOutError(f"{TOO_FAR_APART}, or one barely shows")
    blue, partner = true.shot.segments
    if not (strangers := segmentation.strangers(replace(edit, near_nm=near_nm), true.shot)):
        raise LeftOutError("no neighbour ends up in another neuron")
    false, wanted_nm2 = [], meshes[partner].area_within(Site(pair, near_nm).region)
    for stranger in strangers:
        site = Site((blue, stranger.segment), stranger.near_nm)
        orange = segmentation.mesh(stranger.segment, site.region)
        is_alike = wanted_nm2 / MAX_SIZE_RATIO <= orange.area_within(site.region) <= wanted_nm2 * MAX_SIZE_RATIO
        if is_alike and segmentation.is_big_enough(stranger.segment, orange):
            both = [meshes[blue] if stranger.near_nm == near_nm else segmentation.mesh(blue, site.region), orange]
            with suppress(CutOffError):
                staged = sampler.staged(site, both, edit.neuron, stranger.neuron)
                if staged and staged.shot.segments[0] == blue:
                    false.append(staged)
    if not false:
        raise LeftOutError(f"no neighbour is within {MAX_SIZE_RATIO}x of the partner's size, and smaller than blue")
    return Lineup(true, tuple(false))


def _contact_of_whole_pieces(sampler: Sampler, edit: Edit) -> Point:
    """For an edit whose place was not recorded."""
    meshes = {piece: sampler.segmentation.mesh(piece) for piece in edit.pieces}
    one, other = _largest_two(sampler, meshes)
    if interface := find_interface(meshes[one], meshes[other], MAX_GAP_NM):
        return interface.contact_nm
    raise LeftOutError(TOO_FAR_APART)


def _largest_two(sampler: Sampler, meshes: dict[int, Mesh]) -> tuple[int, int]:
    if not all(sampler.segmentation.is_big_enough(piece, mesh) for piece, mesh in meshes.items()):
        raise LeftOutError("a piece is too small")
    one, other, *_ = sorted(meshes, key=lambda piece: -len(meshes[piece].vertices_nm))
    return one, other
