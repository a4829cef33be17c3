"""Ranks the cuts and the joins of one volume with a trained scorer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from connectomebench.core.parallel import Workers
from connectomebench.core.proofreading import ProofreadSpec
from connectomebench.proofread.decisions.identity import Identity
from connectomebench.proofread.decisions.ranked import Ranked, scorer_path
from connectomebench.proofread.decisions.rescoring import Rescorer
from connectomebench.proofread.edits.agglomeration import Agglomeration
from connectomebench.proofread.edits.cutting import Cutting, between_segments
from connectomebench.proofread.edits.joining import ENDS, Caution, Joining
from connectomebench.proofread.edits.neurons import Neurons, Traced
from connectomebench.proofread.edits.pairs import Pair, pairs_of
from connectomebench.proofread.edits.points import points_of
from connectomebench.proofread.edits.tracing import starting_pieces
from connectomebench.proofread.edits.truth import Truth, assess, assess_after_cuts, assess_cuts
from connectomebench.proofread.graph.base_layer import BaseLayer
from connectomebench.proofread.graph.keys import volume_key
from connectomebench.proofread.graph.sums import Whole
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.proofread.learn import check
from connectomebench.proofread.learn.model import Model
from connectomebench.proofread.learn.threshold import earned
from connectomebench.proofread.learn.training import EVEN_ODDS
from connectomebench.scoring.proofreading import NEVER, Assessment
from connectomebench.sources.volumes.source import FromVolumes

LEAST_PROPOSED, MOST_PROPOSED, WORTH_A_LOOK = 50, 1000, 0.05
"""Beside the cuts that may be applied, those of this probability are proposed, within these numbers."""


@dataclass(frozen=True)
class VolumeRanking:
    tissue: Tissue
    model: Model
    wanted: ProofreadSpec
    tracing: list[Traced]
    taught: Collection[Pair]
    """The pairs that the scorer has learned from, which no check may draw."""

    @cached_property
    def threshold(self) -> float:
        return earned(self.model.held_out, self.wanted)

    @cached_property
    def cut_threshold(self) -> float:
        return earned(self.model.cuts.held_out, self.wanted) if self.model.cuts else NEVER

    @cached_property
    def cutting(self) -> Cutting | None:
        if self.tissue.segments is None or not self.model.cuts:
            return None
        score = self.model.scorer(self.model.cuts.calibration)
        return Cutting.of(self.tissue.graph, self.tissue.segments, score)

    @cached_property
    def joining(self) -> Joining:
        """It starts from the cuts that training has earned, even if they wait for the check."""
        score = between_segments(self.model.scorer(self.model.calibration))
        joining = Joining(self.tissue.graph, score, self.caution, *self._start(self.cut_threshold))
        joining.descend(self._lowest(self.threshold))
        return joining

    def ranked(self, last_segment: int, workers: Workers) -> Ranked:
        tissue, identity, joins = self.tissue, identity_of(self.tissue), self._joins()
        layer = BaseLayer.of(tissue, tissue.ids if tissue.segments is None else tissue.segments)
        sizes_nm3 = dict(zip(map(str, layer.ids), tissue.graph.volumes_nm3[1:].tolist(), strict=True))
        rescorer = Rescorer.of(tissue, scorer_path(tissue.boxes[0].workspace))
        if not self.cutting:
            return Ranked(joins, identity, self.tracing, layer, sizes_nm3, rescorer)
        agglomeration = Agglomeration.of(tissue, self.cutting.kept(NEVER), last_segment)
        edits = pd.concat([joins, self._cuts(self.cutting)], ignore_index=True)
        proposed = edits[edits.is_cut & edits.is_proposed]
        points = pd.concat(
            points_of(proposed[proposed.box == number], agglomeration, box.survey.layout, workers)
            for number, box in enumerate(tissue.boxes)
        )
        return Ranked(edits, identity, self.tracing, layer, sizes_nm3, rescorer, agglomeration, points)

    def assessed(self, box: FromVolumes) -> Assessment:
        """By the box's truth, without supervoxels."""
        return assess(self.tissue.graph, self.joining, Truth.of(box.survey, self.tissue.ids), self._lowest_join)

    def assessed_with_cuts(self, box: FromVolumes) -> tuple[Assessment, dict[float, Assessment]]:
        """The cuts alone; and the joins after those from each threshold up, since the check may choose any."""
        assert self.cutting
        graph, truth = self.tissue.graph, Truth.of(box.survey, self.tissue.ids)
        cuts = assess_cuts(graph, self.cutting, truth, self._lowest(self.cut_threshold))
        starts = {level.threshold: self._start(level.threshold)[0] for level in cuts.levels}
        joins = {
            at: assess_after_cuts(graph, self.joining, truth, own, self._lowest_join) for at, own in starts.items()
        }
        return cuts, joins

    @cached_property
    def caution(self) -> Caution:
        return self.model.cells.caution(self.tissue.graph.volumes_nm3[1:].sum())

    @cached_property
    def _traced(self) -> Neurons:
        return Neurons((), {}, self.tracing)

    @property
    def _lowest_join(self) -> float:
        return max(self._lowest(self.threshold), self.joining.lowest_before_runaway(self.wanted.precision))

    def _lowest(self, earned_threshold: float) -> float:
        """The lowest threshold that the check may choose."""
        return min(earned_threshold, EVEN_ODDS) if self.wanted.threshold == "lowest-vi" else self.wanted.floor

    def _start(self, cut_threshold: float) -> tuple[Whole, Whole]:
        links = pairs_of(self.tissue.ids[self.cutting.kept(cut_threshold)]) if self.cutting else ()
        return starting_pieces(self.tissue, Neurons((), {}, self.tracing, links))

    def _joins(self) -> pd.DataFrame:
        joins, pairs = self._placed(self.joining.ranked(), self._lowest_join)
        joins = check.drawn(joins, (joins.level > 0) & ~pairs.isin(self.taught))
        return joins[~pairs.map(self._traced.are_apart).astype(bool)].assign(is_cut=False, is_proposed=True)

    def _cuts(self, cutting: Cutting) -> pd.DataFrame:
        cuts, pairs = self._placed(cutting.cuts.drop(columns="round"), self._lowest(self.cut_threshold))
        is_open = ~pairs.map(lambda pair: self._traced.are_one(pair) or self._traced.are_apart(pair)).astype(bool)
        cuts["level"] *= is_open
        cuts, place = check.drawn(cuts, (cuts.level > 0) & ~pairs.isin(self.taught)), is_open.cumsum()
        is_likely = (place <= LEAST_PROPOSED) | ((place <= MOST_PROPOSED) & (cuts.probability >= WORTH_A_LOOK))
        return cuts.assign(is_cut=True, is_proposed=is_open & (is_likely | (cuts.level > 0)))

    def _placed(self, edits: pd.DataFrame, lowest: float) -> tuple[pd.DataFrame, pd.Series]:
        """With ids in place of rows, each in its box, and with no level under the lowest; and their pairs."""
        ids, places = self.tissue.ids, edits[["x_a", "y_a", "z_a"]].to_numpy()
        edits = edits.assign(
            segment_a=ids[edits.segment_a],
            segment_b=ids[edits.segment_b],
            level=edits.level.where(edits.level >= lowest, 0),
            box=np.argmax([box.layout.region.holds(places) for box in self.tissue.boxes], axis=0),
        )
        return edits, pd.Series(pairs_of(edits[ENDS]), dtype=object)


def identity_of(tissue: Tissue) -> Identity:
    touching = tissue.ids[tissue.graph.ends[np.argsort(-tissue.graph.areas_nm2, kind="stable")]]
    return Identity(*keys_of(tissue.boxes), touching)


def keys_of(boxes: Sequence[FromVolumes]) -> tuple[str, str]:
    """The key and the fingerprint of their automatic volume."""
    return volume_key(boxes), boxes[0].inputs()["automatic"]
