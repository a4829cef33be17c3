"""Merge-error sites of an agglomeration: two fragments that it joined wrongly, and two that it joined rightly.

Both are staged as a pair is, around the contact, and then drawn as one segment.
"""

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from connectomebench.prep.scenes import Lineup, Sampler, Staged
from connectomebench.sites import Site, is_cut_off, stage
from connectomebench.sites.cues import cues
from connectomebench.sources.segmentation import Join, LeftOutError, Omissions, WrongJoin
from connectomebench.sources.source import Offer

if TYPE_CHECKING:
    from connectomebench.sources.volumes.agglomeration import Agglomerated

BRIGHTNESS_WEIGHT = 3
"""Gives it the spread of the other cues."""
JOINS_KEPT = 4096
"""A right join is offered to many wrong ones, and staged once."""


def join_lineup(sampler: Sampler, edit: WrongJoin) -> Lineup:
    segmentation = cast("Agglomerated", sampler.segmentation)
    true = _staged(segmentation, edit.join)
    if isinstance(true, str):
        raise LeftOutError(true)
    options = (_staged(segmentation, join) for join in edit.alike)
    if not (false := [one for one in options if isinstance(one, Staged) and one.shot.frame_nm == true.shot.frame_nm]):
        raise LeftOutError("no right join has its scale")
    return Lineup(true, tuple(false))


def without_pairs(offer: Offer, shown: set[frozenset[int]]) -> Offer:
    """Leaves out the joins that split items show. Those are mostly right joins, which would give the answer away."""
    kept, left_out = [], Omissions()
    left_out.add(offer.left_out)
    for edit in offer.candidates:
        if not isinstance(edit, WrongJoin):
            kept.append(edit)
        elif frozenset(edit.pieces) in shown:
            left_out.counts["a split item shows the same pair"] += 1
        else:
            kept.append(replace(edit, alike=tuple(join for join in edit.alike if frozenset(join.pieces) not in shown)))
    return replace(offer, candidates=kept, left_out=left_out)


@lru_cache(maxsize=JOINS_KEPT)
def _staged(segmentation: "Agglomerated", join: Join) -> Staged | str:
    """Or why it cannot be shown. Right and wrong joins pass the same tests."""
    site = Site(join.pieces, join.near_nm)
    if not (pair := stage(site, [segmentation.mesh(piece, site.region) for piece in join.pieces])):
        return "a joined fragment barely shows"
    if is_cut_off(pair, segmentation.extent):
        return "the volume's edge cuts the contact off"
    if not segmentation.is_clear(pair):
        return "the truth is doubtful at the join"
    shot = replace(pair, joined=join.whole)
    of_shape = cues(shot, [segmentation.mesh(join.whole, shot.box)], segmentation.extent)
    # A membrane passes for cytoplasm mostly between bright cells, so their brightness alone would tell.
    brightness = round(BRIGHTNESS_WEIGHT * segmentation.brightness(pair), 3)
    return Staged(shot, join.neurons, (*of_shape, brightness))
