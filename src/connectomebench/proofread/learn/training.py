"""Trains the scorer, and tries it on parts of the training data that it has not seen.

Each training volume is cut into slabs. A model is trained without each slab, and scores that slab's contacts. The
scorer is the mean of these models.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from connectomebench.core.errors import BadInputError
from connectomebench.core.geometry import as_point
from connectomebench.core.parallel import Workers
from connectomebench.core.proofreading import ProofreadSpec
from connectomebench.core.terminal import detail, say
from connectomebench.proofread.edits.cutting import Cutting, between_segments, inside_segments
from connectomebench.proofread.edits.joining import ENDS, CachedScorer, Caution, Joining, Scorer
from connectomebench.proofread.edits.truth import KNOWN_SHARE, Truth, assess, assess_after_cuts, assess_cuts, judge
from connectomebench.proofread.graph.features import features
from connectomebench.proofread.graph.sums import Floats, Graph, Whole, side_by_side
from connectomebench.proofread.graph.tissue import Tissue, names
from connectomebench.proofread.learn.calibration import Calibration
from connectomebench.proofread.learn.controls import Controls, held_out_edits
from connectomebench.proofread.learn.model import CellSizes, CutModel, Model
from connectomebench.proofread.learn.threshold import earned
from connectomebench.proofread.learn.trees import fitted, log_odds
from connectomebench.scoring.proofreading import NEVER
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.volume import Ids

SLABS = 3
NO_SLAB = -1
LEAST_OF_EACH = 30
MOST_EXAMPLES = 300_000
PRACTICE = (0.97, 0.97, 0.9, 0.9, 0.8, 0.8, 0.5, 0.5, 0.2, 0.2)
"""The rounds of a first model. The pairs that arise are examples too, its own mistakes among them."""
EVEN_ODDS = 0.5
WEIGHTED_VOXELS = (100, 90_000)
"""An example weighs as the root of its smaller piece's size, within these bounds."""
WEIGHT_AT_1 = 900


@dataclass(frozen=True)
class Examples:
    features: NDArray[np.float32]
    is_join: NDArray[np.bool_]
    weights: Floats
    slabs: Whole
    is_inside: NDArray[np.bool_]

    def __getitem__(self, rows: NDArray[Any]) -> "Examples":
        return Examples(*(column[rows] for column in vars(self).values()))

    @staticmethod
    def together(parts: Sequence["Examples"]) -> "Examples":
        return Examples(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def fit(self, seed: int) -> Any:
        return fitted(self.features, self.is_join, self.weights, seed)


def reviewed(tissue: Tissue, verdicts: dict[tuple[str, str], bool]) -> Examples:
    """People's decisions. They lie in no slab, so every model learns them, and none is tested on them."""
    rows = tissue.features_of(list(verdicts))
    count, is_join = len(rows), np.array([*verdicts.values()], bool)
    examples = Examples(rows.to_numpy(), is_join, np.ones(count), np.full(count, NO_SLAB), np.zeros(count, bool))
    return examples[rows.area.notna().to_numpy()]


def train(
    tissues: Sequence[Tissue],
    more: Sequence[Examples],
    greys: Sequence[str],
    unit_nm: float,
    wanted: ProofreadSpec,
    seed: int,
    workers: Workers,
) -> tuple[Model, Controls]:
    """With supervoxels, the joins are tried after the cuts that `wanted` allows."""
    recipes, graph = [tissue.boxes[0] for tissue in tissues], side_by_side([tissue.graph for tissue in tissues])
    truths = [Truth.of(tissue.boxes[0].survey, tissue.ids) for tissue in tissues]
    truth, slabs = Truth.side_by_side(truths), _Slabs.of(tissues)
    examples = _examples(graph, _Labeller(truth, slabs, set()), recipes, seed)
    folds = [(slab, Examples.together([examples[examples.slabs != slab], *more])) for slab in range(SLABS)]
    models = dict(workers.map(partial(_fit, seed), folds))

    def unseen(rows: NDArray[np.float32], slabs: Whole) -> Floats:
        scores = np.zeros(len(rows))
        for slab, trees in models.items():
            scores[slabs == slab] = log_odds(trees, rows[slabs == slab])
        return scores

    cached = CachedScorer(lambda rows: unseen(rows[:, :-1], rows[:, -1].astype(np.int64)))

    def scorer(calibration: Calibration) -> Scorer:
        def score(state: Graph) -> Floats:
            return calibration(cached(features(state).assign(slab=slabs(state).astype(np.float32))), state.smaller_nm3)

        return score

    cells, scores = _cell_sizes(tissues, truths), unseen(examples.features, examples.slabs)
    caution = Caution(cells.caution(cells.box_nm3).neuron_nm3)
    if (segments := _segments(tissues)) is None:
        calibration, cutting, cuts, start = Calibration.fitted(scores, examples.is_join), None, None, None
    else:
        calibration, inside = Calibration.between_and_inside(scores, examples.is_inside, examples.is_join)
        cutting = Cutting.of(graph, segments, scorer(inside))
        cuts = CutModel(inside, assess_cuts(graph, cutting, truth), len(cutting.cuts))
        start = cutting.pieces(earned(cuts.held_out, wanted))

    def held_out(calibration: Calibration, caution: Caution, lowest: float) -> Joining:
        (joining := Joining(graph, between_segments(scorer(calibration)), caution, start)).descend(lowest)
        return joining

    ranked = held_out(calibration, Caution(), EVEN_ODDS).ranked()
    bodies = truth.bodies if start is None else truth.joined(start).bodies[start]
    is_judged, is_right = judge(bodies[ranked[ENDS].to_numpy()])
    probabilities, smaller_nm3 = ranked[["probability", "smaller_nm3"]].to_numpy()[is_judged].T
    calibration = calibration.by_size(probabilities, smaller_nm3, is_right[is_judged])
    joining = held_out(calibration, caution, 0)
    model = Model(
        trained_on=names(recipes),
        is_synthetic=any(recipe.spec.synthetic for recipe in recipes),
        voxel_nm=recipes[0].layout.voxel_nm,
        unit_nm=unit_nm,
        greys=tuple(greys),
        held_out=assess(graph, joining, truth) if start is None else assess_after_cuts(graph, joining, truth, start),
        trees=tuple(models[slab].model_to_string() for slab in range(SLABS)),
        calibration=calibration,
        cells=cells,
        membranes={role: as_point(np.mean([t.membranes[role].depths for t in tissues], axis=0)) for role in greys},
        cuts=cuts,
    )
    cut_threshold = earned(cuts.held_out, wanted) if cuts else NEVER
    return model, Controls.of(
        tissues, truth, *held_out_edits(joining, earned(model.held_out, wanted), cutting, cut_threshold)
    )


def train_on_fragments(tissues: Sequence[Tissue], seed: int) -> str:
    """Trees that put segments together again from fragments of our own, in LightGBM's text."""
    graph = side_by_side([tissue.graph for tissue in tissues])
    truth = Truth.side_by_side([Truth.of(tissue.boxes[0].survey, tissue.ids) for tissue in tissues])
    labeller = _Labeller(truth, _Slabs.of(tissues), set())
    first = labeller.examples(graph, np.arange(graph.size))
    return str(_practised(first, graph, labeller, [inside_segments], seed).fit(seed).model_to_string())


def _segments(tissues: Sequence[Tissue]) -> Ids | None:
    """Of the tissues' supervoxels side by side, numbered so that no two tissues share one."""
    found, first = [], 1
    for tissue in tissues:
        if tissue.segments is None:
            return None
        found.append((pd.factorize(tissue.segments)[0] + first) * (tissue.segments > 0))
        first += tissue.graph.size
    return np.concatenate(found).astype(np.uint64)


def _examples(graph: Graph, labeller: "_Labeller", recipes: Sequence[FromVolumes], seed: int) -> Examples:
    first = labeller.examples(graph, np.arange(graph.size))
    _require_enough(first, graph, f"{recipes[0].workspace.study.path}: proofread.train_on ({names(recipes)})")
    detail(f"  training on {len(first.is_join):,} touching pairs, of which {first.is_join.sum():,} are joins")
    if blind := graph.is_blind.sum():
        say(f"  {blind:,} touching pairs are left out, since their images are blank or do not fit the labels")
    scopes = (inside_segments, _everywhere) if graph.is_inside.any() else (_everywhere,)
    return _practised(first, graph, labeller, scopes, seed)


def _everywhere(score: Scorer) -> Scorer:
    return score


def _practised(
    first: Examples, graph: Graph, labeller: "_Labeller", scopes: Sequence[Callable[[Scorer], Scorer]], seed: int
) -> Examples:
    """With the pairs that arise while a first model joins, in each scope in turn."""
    first_model, parts = _sampled(first, seed).fit(seed), [first]

    def score(state: Graph) -> Floats:
        return np.asarray(expit(log_odds(first_model, features(state).to_numpy())))

    groups = None
    for scope in scopes:
        joining = Joining(graph, scope(score), groups=groups)
        for threshold in PRACTICE:
            if joining.join_once(threshold):
                parts.append(labeller.examples(joining.graph, joining.groups))
        groups = joining.groups
    return _sampled(Examples.together(parts), seed)


def _cell_sizes(tissues: Sequence[Tissue], truths: Sequence[Truth]) -> CellSizes:
    sizes_nm3, gains, boxes_nm3 = [], [], [tissue.graph.volumes_nm3[1:].sum() for tissue in tissues]
    for tissue, truth, box_nm3 in zip(tissues, truths, boxes_nm3, strict=True):
        by_segment = truth if tissue.segments is None else truth.joined(pd.factorize(tissue.segments)[0])
        shared_nm3 = by_segment.shared * np.prod(tissue.boxes[0].layout.voxel_nm)
        sizes_nm3 += list(shared_nm3.sum(axis=0))
        gains.append((shared_nm3.sum(axis=0) - shared_nm3.max(axis=0).toarray()).max() / box_nm3)
    typical_nm3 = np.quantile(sizes_nm3, 0.5, weights=sizes_nm3, method="inverted_cdf")
    return CellSizes(float(typical_nm3), float(max(gains)), float(max(boxes_nm3)))


@dataclass(frozen=True)
class _Slabs:
    """Across each volume's longest side, with equally many contacts in each."""

    axes: Whole
    cuts: Floats
    """This and `axes` have a row for each segment."""

    @classmethod
    def of(cls, tissues: Sequence[Tissue]) -> "_Slabs":
        axes, cuts = [], []
        for tissue in tissues:
            axes.append(axis := np.argmax(np.multiply(tissue.region.shape, tissue.boxes[0].layout.voxel_nm)))
            places = tissue.graph.sites[:, 0, 1 + axis]
            cuts.append(np.quantile(places if len(places) else [0], np.arange(1, SLABS) / SLABS))
        sizes = [tissue.graph.size for tissue in tissues]
        return cls(np.repeat(axes, sizes), np.repeat(cuts, sizes, axis=0))

    def __call__(self, graph: Graph) -> Whole:
        segments = graph.sites[:, 0, 0]
        places = graph.sites[np.arange(len(segments)), 0, 1 + self.axes[segments]]
        return np.asarray((places[:, None] > self.cuts[segments]).sum(axis=1))


@dataclass(frozen=True)
class _Labeller:
    truth: Truth
    slabs: _Slabs
    seen: set[tuple[int, ...]]

    def examples(self, graph: Graph, groups: Whole) -> Examples:
        """The pairs whose bodies are known, unless they have been seen at about this size."""
        truth, sizes = self.truth.joined(groups), graph.pieces["voxels"]
        bodies = np.where(truth.known > KNOWN_SHARE * sizes, truth.bodies, 0)[graph.ends]
        facts = np.hstack([np.sort(graph.sites[..., 0]), np.sort(np.log2(sizes[graph.ends]).round())])
        keys = list(map(tuple, facts.astype(np.int64).tolist()))
        is_new = np.array([key not in self.seen for key in keys], bool)
        self.seen.update(keys)
        weights = np.sqrt(truth.known[graph.ends].min(axis=1).clip(*WEIGHTED_VOXELS) / WEIGHT_AT_1)
        is_judged, is_join = judge(bodies)
        every = Examples(features(graph).to_numpy(), is_join, weights, self.slabs(graph), graph.is_inside)
        return every[is_new & is_judged & ~graph.is_blind]


def _require_enough(examples: Examples, graph: Graph, where: str) -> None:
    joins, others = int(examples.is_join.sum()), int((~examples.is_join).sum())
    if min(joins, others) < LEAST_OF_EACH:
        blank = f", beside {graph.is_blind.sum():,} where its images are blank" if graph.is_blind.any() else ""
        raise BadInputError(
            f"{where} has {joins} touching pairs that belong together and {others} that do not{blank}, and training "
            f"needs {LEAST_OF_EACH} of each; proofread more, or check that these are the right volumes"
        )


def _sampled(examples: Examples, seed: int) -> Examples:
    return examples[np.sort(np.random.default_rng(seed).permutation(len(examples.is_join))[:MOST_EXAMPLES])]


def _fit(seed: int, fold: tuple[int, Examples]) -> tuple[int, Any]:
    slab, examples = fold
    return slab, examples.fit(seed + slab)
