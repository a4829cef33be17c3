"""Trains the scorer, and tries it on parts of the training data that it has not seen.

Each training volume is cut into slabs. A model is trained without each slab, and scores that slab's contacts. The
scorer is the mean of these models.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from connectomebench.core.errors import BadInputError
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import say
from connectomebench.proofread.features import features
from connectomebench.proofread.graph import Floats, Graph, Whole, side_by_side
from connectomebench.proofread.joining import Joining, Remembering
from connectomebench.proofread.likeness import profile
from connectomebench.proofread.model import Model
from connectomebench.proofread.tissue import Tissue
from connectomebench.proofread.truth import Truth, assess
from connectomebench.solvers.trees import fitted, log_odds

SLABS = 3
NO_SLAB = -1
LEAST_OF_EACH = 30
MOST_EXAMPLES = 300_000
PRACTICE = (0.97, 0.97, 0.9, 0.9, 0.8, 0.8, 0.5, 0.5, 0.2, 0.2)
"""The rounds of a first model. The pairs that arise are examples too, its own mistakes among them."""
KNOWN_SHARE = 0.3
WEIGHTED_VOXELS = (100, 90_000)
"""An example weighs as the root of its smaller piece's size, within these bounds."""
WEIGHT_AT_1 = 900


@dataclass(frozen=True)
class Examples:
    features: NDArray[np.float32]
    is_join: NDArray[np.bool_]
    weights: Floats
    slabs: Whole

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
    count = len(rows)
    examples = Examples(rows.to_numpy(), np.array([*verdicts.values()], bool), np.ones(count), np.full(count, NO_SLAB))
    return examples[rows.area.notna().to_numpy()]


def train(
    tissues: Sequence[Tissue],
    more: Sequence[Examples],
    greys: Sequence[str],
    unit_nm: float,
    seed: int,
    workers: Workers,
) -> Model:
    graph, names = side_by_side([tissue.graph for tissue in tissues]), ", ".join(t.recipe.spec.name for t in tissues)
    truth = Truth.side_by_side([Truth.of(tissue.recipe.survey) for tissue in tissues])
    course = _Course(truth, _Slabs.of(tissues), set())
    first = course.examples(graph, np.arange(graph.size))
    _require_enough(first, f"{tissues[0].recipe.workspace.study.path}: proofread.train_on ({names})")
    say(f"  training on {len(first.is_join):,} touching pairs, of which {first.is_join.sum():,} are joins")
    apprentice, parts = _sampled(first, seed).fit(seed), [first]
    joining = Joining(graph, lambda state: expit(log_odds(apprentice, features(state).to_numpy())))
    for threshold in PRACTICE:
        if joining.join_once(threshold):
            parts.append(course.examples(joining.graph, joining.groups))
    examples = _sampled(Examples.together(parts), seed)
    lessons = [(slab, Examples.together([examples[examples.slabs != slab], *more])) for slab in range(SLABS)]
    models = dict(workers.map(partial(_fit, seed), lessons))

    def unseen(rows: NDArray[np.float32], slabs: Whole) -> Floats:
        scores = np.zeros(len(rows))
        for slab, trees in models.items():
            scores[slabs == slab] = log_odds(trees, rows[slabs == slab])
        return scores

    slope, intercept = _calibration(unseen(examples.features, examples.slabs), examples.is_join)
    remembered = Remembering(lambda rows: unseen(rows[:, :-1], rows[:, -1].astype(np.int64)))

    def probabilities(state: Graph) -> Floats:
        rows = features(state).assign(slab=course.slabs(state).astype(np.float32))
        return np.asarray(expit(slope * remembered(rows) + intercept))

    return Model(
        trained_on=names,
        is_synthetic=any(tissue.recipe.spec.synthetic for tissue in tissues),
        voxel_nm=tissues[0].recipe.layout.voxel_nm,
        unit_nm=unit_nm,
        greys=tuple(greys),
        profile=profile(graph),
        held_out=assess(Joining(graph, probabilities), truth),
        calibration=(slope, intercept),
        trees=tuple(models[slab].model_to_string() for slab in range(SLABS)),
    )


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
            axes.append(axis := np.argmax(tissue.recipe.layout.extent.size_nm))
            places = tissue.graph.sites[:, 0, 1 + axis]
            cuts.append(np.quantile(places if len(places) else [0], np.arange(1, SLABS) / SLABS))
        sizes = [tissue.graph.size for tissue in tissues]
        return cls(np.repeat(axes, sizes), np.repeat(cuts, sizes, axis=0))

    def __call__(self, graph: Graph) -> Whole:
        segments = graph.sites[:, 0, 0]
        places = graph.sites[np.arange(len(segments)), 0, 1 + self.axes[segments]]
        return np.asarray((places[:, None] > self.cuts[segments]).sum(axis=1))


@dataclass(frozen=True)
class _Course:
    truth: Truth
    slabs: _Slabs
    seen: set[tuple[int, ...]]

    def examples(self, graph: Graph, groups: Whole) -> Examples:
        """The pairs whose bodies are known, unless they have been seen at about this size."""
        truth, sizes = self.truth.joined(groups), graph.pieces["voxels"]
        bodies = np.where(truth.labelled > KNOWN_SHARE * sizes, truth.bodies, 0)[graph.ends]
        facts = np.hstack([np.sort(graph.sites[..., 0]), np.sort(np.log2(sizes[graph.ends]).round())])
        keys = list(map(tuple, facts.astype(np.int64).tolist()))
        is_new = np.array([key not in self.seen for key in keys], bool)
        self.seen.update(keys)
        weights = np.sqrt(truth.labelled[graph.ends].min(axis=1).clip(*WEIGHTED_VOXELS) / WEIGHT_AT_1)
        every = Examples(features(graph).to_numpy(), bodies[:, 0] == bodies[:, 1], weights, self.slabs(graph))
        return every[is_new & bodies.all(axis=1)]


def _require_enough(examples: Examples, where: str) -> None:
    joins, others = int(examples.is_join.sum()), int((~examples.is_join).sum())
    if min(joins, others) < LEAST_OF_EACH:
        raise BadInputError(
            f"{where} has {joins} touching pairs that belong together and {others} that do not, and training needs "
            f"{LEAST_OF_EACH} of each; proofread more, or check that automatic and proofread are the right volumes"
        )


def _sampled(examples: Examples, seed: int) -> Examples:
    return examples[np.sort(np.random.default_rng(seed).permutation(len(examples.is_join))[:MOST_EXAMPLES])]


def _fit(seed: int, lesson: tuple[int, Examples]) -> tuple[int, Any]:
    slab, examples = lesson
    return slab, examples.fit(seed + slab)


def _calibration(scores: Floats, is_join: NDArray[np.bool_]) -> tuple[float, float]:
    from sklearn.linear_model import LogisticRegression

    line = LogisticRegression().fit(scores[:, None], is_join)
    return float(line.coef_[0, 0]), float(line.intercept_[0])
