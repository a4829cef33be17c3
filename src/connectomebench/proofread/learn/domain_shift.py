"""Whether a dataset is like the training data. The held-out figures count only if it is."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from connectomebench.core.errors import BadInputError
from connectomebench.core.geometry import Point
from connectomebench.proofread.graph.features import features
from connectomebench.proofread.graph.membranes import Membranes
from connectomebench.proofread.graph.sums import Graph
from connectomebench.proofread.learn.model import CutModel
from connectomebench.proofread.learn.trees import balancing, fitted, log_odds
from connectomebench.scoring.proofreading import Assessment
from connectomebench.volumes.layout import sized

OTHER_VOXELS, FOREIGN_VOXELS = 1.1, 2.0
"""By what factor a voxel's side may differ and still be alike, and at all."""
OTHER_SIZES = 2.5
OTHER_CUT_RATE = 2
MORE_DOUBT, LEAST_DOUBT = 2.5, 0.02
MOST_BLIND = 0.5
MOST_TOLD_APART = {"shapes": 0.75, "images": 0.97}
"""How well a classifier may tell the two sets of contacts apart, as the area under its ROC curve."""
MOST_CONTACTS, FOLDS, ROUNDS = 2000, 3, 100
OF_THE_BOX = r"walls|^around (?:4|18|32)$|^large (?!around)|union|ratio|distance|neighbours|rank|less|axes|common"
"""Features that change with the size of the box, or that the contacts of one large piece share."""


def voxel_differences(own_nm: Point, trained_nm: Point, where: str) -> list[str]:
    factor = np.exp(np.abs(np.log(np.divide(own_nm, trained_nm))).max())
    sizes = f"voxels of {sized(own_nm)} nm, and the scorer is trained on {sized(trained_nm)}"
    if factor > FOREIGN_VOXELS * 1.001:
        raise BadInputError(
            f"{where}: has {sizes}; choose a mip within {FOREIGN_VOXELS:g}x of that, or train on its like"
        )
    return [f"it has {sizes}"] if factor > OTHER_VOXELS else []


def misfits(graph: Graph, own: Mapping[str, Membranes], trained: Mapping[str, Point]) -> Iterator[str]:
    if graph.is_blind.sum() > MOST_BLIND * len(graph.ends):
        yield f"its {' or '.join(own)} is blank or constant at {graph.is_blind.mean():.0%} of the contacts"
        return
    for role, depths in trained.items():
        if misfit := own[role].misfit(depths):
            yield f"its {role} {misfit}"


def other_agglomeration(levels: pd.Series, trained: CutModel, threshold: float) -> Iterator[str]:
    """`levels` are those of all its cuts. With far fewer merge errors than in training, more of its cuts are false."""
    count, usual = int((levels >= threshold).sum()), trained.held_out.at(threshold).joins / max(1, trained.links)
    if count and not 1 / OTHER_CUT_RATE < count / len(levels) / usual < OTHER_CUT_RATE:
        rates = f"{count / len(levels):.1%} of its links, against {usual:.1%}"
        yield f"its agglomeration is unlike that in training: the scorer would cut {rates}"


def more_doubt(levels: Sequence[float], held_out: Assessment, kind: str = "joins") -> Iterator[str]:
    """`levels` are those at which its edits were made. A scorer that hesitates more than usual is also wrong more."""
    if not len(levels):
        return
    trained = [level for level in held_out.levels if min(levels) <= level.threshold < 1]
    counts, doubts = np.diff([0, *(level.joins for level in trained)]), [1 - level.threshold for level in trained]
    usual, own = counts @ doubts / max(1, counts.sum()), 1 - np.mean(levels)
    if own > max(MORE_DOUBT * usual, LEAST_DOUBT):
        yield f"the scorer doubts its {kind} more here than on the training box ({own:.1%} against {usual:.1%})"


def differences(graph: Graph, trained: Sequence[Graph], seed: int) -> Iterator[str]:
    rng = np.random.default_rng(seed)
    own, others = (
        _sample(graph, MOST_CONTACTS, rng),
        [_sample(one, MOST_CONTACTS // len(trained), rng) for one in trained],
    )
    other = pd.concat(others)
    if own.empty:
        return
    for column, name in (("small volume", "the smaller piece at a contact"), ("area", "the area of a contact")):
        if not 1 / OTHER_SIZES < (ratio := own[column].median() / other[column].median()) < OTHER_SIZES:
            yield f"{name} is typically {ratio:.2g} times that in training"
            return
    # A boundary map is sharper where its own network was trained, so it differs even on like tissue.
    local = own.columns[~own.columns.str.contains(f"{OF_THE_BOX}|boundary")]
    shapes = local[~local.str.contains("grey")]
    for name, columns in (("shapes", shapes), ("images", local)) if len(local) > len(shapes) else (("shapes", shapes),):
        if (area := _told_apart(own[columns], other[columns], seed)) > MOST_TOLD_APART[name]:
            yield f"the {name} at its contacts are unlike those in training (a classifier's AUC is {area:.2f})"
            return


def _sample(graph: Graph, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Indexed by the smaller piece."""
    smaller = graph.ends[np.arange(len(graph.ends)), graph.volumes_nm3[graph.ends].argmin(axis=1)]
    rows = rng.permutation(np.flatnonzero(~graph.is_blind))[:count]
    return features(graph).set_axis(smaller).iloc[rows]


def _told_apart(own: pd.DataFrame, other: pd.DataFrame, seed: int) -> float:
    """A piece's contacts share a fold, or the classifier could know them by that piece."""
    from sklearn.metrics import roc_auc_score

    both, is_own = pd.concat([own, other]), np.repeat([True, False], [len(own), len(other)])
    folds, scores = both.index.to_numpy() % FOLDS, np.zeros(len(both))
    for fold in range(FOLDS):
        taught = is_own[folds != fold]
        trees = fitted(both[folds != fold], taught, balancing(taught), seed, ROUNDS)
        scores[folds == fold] = log_odds(trees, both[folds == fold])
    return float(roc_auc_score(is_own, scores))
