"""Proposes cuts in a volume that has no supervoxels. They run between fragments of our own, so none can be applied."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally, detail, say
from connectomebench.proofread.edits.agglomeration import Agglomeration
from connectomebench.proofread.edits.cutting import Cutting
from connectomebench.proofread.edits.joining import ENDS
from connectomebench.proofread.edits.points import points_of
from connectomebench.proofread.graph.fragments import Fragments
from connectomebench.proofread.graph.supervoxels import with_segments
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.proofread.learn.model import Model
from connectomebench.proofread.learn.training import train_on_fragments
from connectomebench.scoring.proofreading import NEVER
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.survey import NM3_PER_UM3

MOST_VOXELS = 50 * 10**6
"""Of a box. Its fragments are a second volume to store, measure and score."""
MOST_PROPOSED = 100


def proposals(tissue: Tissue, model: Model, workers: Workers, tally: Tally) -> pd.DataFrame | None:
    """A row for each point of each cut: its `box`, `rank` and `side`, with the cut's `segment` and `probability`."""
    found = []
    for number, box in enumerate(tissue.boxes):
        if not can_be_fragmented(box):
            say(f"  {box.spec.name}: no cuts are proposed in over {MOST_VOXELS:,} voxels, unless it has supervoxels")
        else:
            detail(f"  {box.spec.name}: looking for merge errors")
            pieces = _fragmented(box, tissue, model, workers, tally)
            found.append(_in_box(pieces, model, workers).assign(box=number))
    return pd.concat(found) if found else None


def can_be_fragmented(box: FromVolumes) -> bool:
    return box.layout.region.voxels <= MOST_VOXELS


def with_fragment_trees(model: Model, trained: Sequence[Tissue], seed: int, workers: Workers, tally: Tally) -> Model:
    """The trees for joins have never seen the inside of a segment, so more of their cuts are false."""
    small = [tissue for tissue in trained if can_be_fragmented(tissue.boxes[0])]
    if not small:
        return model
    pieces = [_fragmented(tissue.boxes[0], tissue, model, workers, tally) for tissue in small]
    return replace(model, fragment_trees=train_on_fragments(pieces, seed))


def _fragmented(box: FromVolumes, whole: Tissue, model: Model, workers: Workers, tally: Tally) -> Tissue:
    role = min(model.greys)  # A boundary map comes before an image.
    sign = 1 if np.mean(whole.membranes[role].depths[:2]) > 0 else -1
    (fragments := Fragments(box.workspace, box.spec, box, role, sign)).make(workers)
    overlaps = fragments.overlaps(workers, tally)
    return with_segments(Tissue.measured([fragments], model.greys, model.unit_nm, workers, tally), [overlaps])


def _in_box(tissue: Tissue, model: Model, workers: Workers) -> pd.DataFrame:
    assert tissue.segments is not None
    fragments, cutting = tissue.boxes[0], Cutting.of(tissue.graph, tissue.segments, model.fragment_scorer())
    cuts = cutting.cuts[cutting.cuts.smaller_nm3 >= fragments.spec.min_piece_um3 * NM3_PER_UM3][:MOST_PROPOSED]
    cuts = cuts.assign(segment=tissue.segments[cuts.segment_a], rank=np.arange(len(cuts)) + 1)
    cuts[ENDS] = tissue.ids[cuts[ENDS]]
    agglomeration = Agglomeration.of(tissue, cutting.kept(NEVER), 0)
    points = points_of(cuts, agglomeration, fragments.survey.layout, workers).drop(columns="supervoxel")
    return points.join(cuts.drop(columns=ENDS), on="edit")
