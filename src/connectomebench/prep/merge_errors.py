"""Merge-error sites (paper 4.3): a segment just before it was cut, and one without such an error."""

from connectomebench.core.geometry import MAX_GAP_NM, Box, Mesh, Point, as_point, find_interface, interface_near
from connectomebench.prep.scenes import TOO_FAR_APART, Lineup, Sampler, Staged
from connectomebench.sites import CELL_NM, SINGLE_HALF_NM, Shot, Site, cube
from connectomebench.sources.segmentation import Edit, LeftOutError

PLACES_TRIED = 32


def margin_nm(one: Mesh, other: Mesh) -> int:
    """Half the crop's width: twice the smaller piece's longest side, and at least 4096 nm."""
    return int(max(SINGLE_HALF_NM, 2 * min(max(one.bounds.size_nm), max(other.bounds.size_nm))))


def paper_merge(sampler: Sampler, edit: Edit) -> list[Staged]:
    """The segment with the error, then the proofread neuron in the same box."""
    one, other = _largest_pieces(sampler, edit, None)
    if not (interface := find_interface(one, other, MAX_GAP_NM)):
        raise LeftOutError(TOO_FAR_APART)
    box = cube(interface.mean_nm, margin_nm(one, other))
    return [Staged(Shot((segment,), box), (edit.neuron,)) for segment in (edit.whole, edit.neuron)]


def merge_lineup(sampler: Sampler, edit: Edit) -> Lineup:
    segmentation = sampler.segmentation
    random = sampler.random(edit)
    site = Site((edit.whole,), _junction_nm(sampler, edit))
    whole = segmentation.mesh(edit.whole, site.region)
    if not (true := sampler.staged(site, [whole], edit.neuron, *edit.other_neurons)):
        raise LeftOutError("a segment has no surface in the crop")
    false, segments = {}, segmentation.error_free(edit, true.shot)
    for segment, neuron, searched in segments:
        mesh = segmentation.mesh(segment, searched.grown(site.region.size_nm[0] / 2))
        areas = mesh.vertex_areas_nm2 * searched.holds(mesh.vertices_nm)
        if not areas.any():
            continue
        places = random.choice(mesh.vertices_nm, PLACES_TRIED // len(segments), p=areas / areas.sum())
        for place in {tuple(place // CELL_NM): place for place in places}.values():
            if staged := sampler.staged(Site((segment,), as_point(place)), [mesh], neuron):
                false[staged.shot] = staged
    if not false:
        raise LeftOutError("there is no error-free segment to show beside it")
    return Lineup(true, tuple(false.values()))


def _junction_nm(sampler: Sampler, edit: Edit) -> Point:
    """Pieces may touch twice, and only the contact that the proofreader clicked is known to be the edit's."""
    if edit.near_nm:
        pieces = _largest_pieces(sampler, edit, Box.around(edit.near_nm, SINGLE_HALF_NM))
        interface = interface_near(*pieces, edit.near_nm, MAX_GAP_NM)
    else:
        interface = find_interface(*_largest_pieces(sampler, edit, edit.within), MAX_GAP_NM)
    if not interface:
        raise LeftOutError(TOO_FAR_APART)
    return interface.contact_nm


def _largest_pieces(sampler: Sampler, edit: Edit, box: Box | None) -> tuple[Mesh, Mesh]:
    pieces = (sampler.segmentation.mesh(piece, box) for piece in edit.pieces)
    one, other, *_ = sorted(pieces, key=lambda mesh: -len(mesh.vertices_nm))
    return one, other
