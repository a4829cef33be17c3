"""The check on a lab's own volume: a random sample of the scorer's joins, and what reviewers' answers say of the rest.

Cuts have a check of their own, which works the same way.

The answers fit a logistic model of being right, in the scorer's log odds, the smaller piece's size and the stratum.
Draws from its posterior then fill in the joins that nobody looked at.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit, softmax

from connectomebench.core.proofreading import ProofreadSpec
from connectomebench.proofread.edits.joining import stakes
from connectomebench.proofread.graph.sums import Floats
from connectomebench.scoring.proofreading import CONFIDENCE, NEVER, Check

SIZE, CUTS_SIZE = 80, 40
NOT_DRAWN = -1
PROBABILITY_EDGES = (0.9, 0.97, 0.99)
SIZE_EDGES = (1 / 3, 2 / 3)
"""As shares of all the volume that the joins move."""
STRATA = (len(PROBABILITY_EDGES) + 1) * (len(SIZE_EDGES) + 1)
MIDDLE_ODDS = 3
PRIOR_MEANS, PRIOR_SPREADS, STRATUM_SPREAD = (2.5, 0.7, 0), (1.5, 0.4, 0.6), 0.4
"""Of the log odds of being right at MIDDLE_ODDS and the mean size, and of their slopes in the two."""
NO_SLOPE = 0.25
"""The prior chance that on this volume the scorer's surer joins are no better than its others."""
PRIOR_DRAWS, DRAWS = 50_000, 2000


def drawn(ranked: pd.DataFrame, is_eligible: pd.Series) -> pd.DataFrame:
    """With each eligible join's `stratum`, and in `draw` its place in a random order that any number can be taken from.

    A stratum's part of the sample is the mean of its part of the joins, its part of their volume, and an equal part.
    """
    joins = ranked[is_eligible].sort_values("smaller_nm3", kind="stable")
    volumes = joins.smaller_nm3 / joins.smaller_nm3.sum()
    strata = np.digitize(volumes.cumsum(), SIZE_EDGES) * (len(PROBABILITY_EDGES) + 1)
    strata += np.digitize(joins.probability, PROBABILITY_EDGES)
    parts = (volumes + 1 / max(1, len(joins))).groupby(strata).transform("sum") + 1 / max(1, len(set(strata)))
    lots = pd.util.hash_pandas_object(joins[["segment_a", "segment_b"]], index=False)
    places = (lots.groupby(strata).rank() - 0.5) / parts
    draws = places.rank(method="first").astype(int).reindex(ranked.index, fill_value=0) + NOT_DRAWN
    return ranked.assign(draw=draws, stratum=pd.Series(strata, joins.index).reindex(ranked.index, fill_value=0))


def sample(eligible: pd.DataFrame, is_undecidable: pd.Series, size: int = SIZE) -> pd.DataFrame:
    """A join that reviewers cannot decide gives way to the next one drawn, as long as most can be decided."""
    rest = eligible[~is_undecidable]
    return (rest if 2 * len(rest) >= len(eligible) else eligible).nsmallest(size, "draw")


def checked(eligible: pd.DataFrame, size: int, answers: Mapping[int, bool], wanted: ProofreadSpec) -> Check:
    """`answers` says, by row, which joins of the sample are right."""
    if not size or len(answers) < size:
        return Check(size, len(answers))
    joins = eligible.assign(right=pd.Series(answers, dtype=float))
    levels, counts, right, bits, right_bits = _posterior(joins)
    precisions, harms = right / counts, 1 - right_bits / bits
    if wanted.threshold == "lowest-vi":
        gains = (2 * right_bits - bits).mean(axis=0)
        is_safe = (gains == gains.max()) & (gains > 0)
    else:
        is_safe = (
            np.minimum((precisions >= wanted.precision).mean(0), (harms <= wanted.most_harm).mean(0)) >= CONFIDENCE
        )
    last = np.flatnonzero(is_safe)[-1] if is_safe.any() else -1
    low, high = np.quantile(precisions[:, last], (0.01, 0.99)).tolist()
    threshold, wrong = float(levels[last]) if is_safe.any() else NEVER, size - sum(answers.values())
    return Check(size, size, wrong, threshold, int(counts[last]), (float(precisions[:, last].mean()), low, high))


def _posterior(joins: pd.DataFrame) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Each level, and for the joins from it up: how many they are, draws of the right ones, and both again in bits."""
    sizes = np.log(joins.smaller_nm3)
    # Like joins are drawn together, so that the time does not grow with their number.
    joins = joins.assign(
        odds=(2 * (logit(joins.probability.clip(0.01, 0.999)) - MIDDLE_ODDS)).round() / 2,
        bulk=(sizes - sizes.mean()).round(),
        bits=stakes(joins),
    )
    keys = ["level", "odds", "bulk", "stratum", "right"]
    kinds = joins.groupby(keys, as_index=False, dropna=False).agg(joins=("bits", "size"), bits=("bits", "mean"))
    terms = np.column_stack([np.ones(len(kinds)), kinds.odds, kinds.bulk, np.eye(STRATA)[kinds.stratum]]).T
    rng, counts, is_seen = np.random.default_rng(0), kinds.joins.to_numpy(), kinds.right.notna().to_numpy()
    prior = rng.normal(
        [*PRIOR_MEANS, *[0] * STRATA], [*PRIOR_SPREADS, *[STRATUM_SPREAD] * STRATA], (PRIOR_DRAWS, len(terms))
    )
    prior[: int(NO_SLOPE * PRIOR_DRAWS), 1] = 0
    fits = log_expit((2 * kinds.right.to_numpy()[is_seen] - 1) * (prior @ terms[:, is_seen])) @ counts[is_seen]
    posterior = prior[rng.choice(PRIOR_DRAWS, DRAWS, p=softmax(fits))]
    right = rng.binomial(counts, np.where(is_seen, kinds.right, expit(posterior @ terms)))
    levels = np.unique(kinds.level)[::-1]
    is_over = (kinds.level.to_numpy()[:, None] >= levels).astype(float)
    bits = is_over * kinds.bits.to_numpy()[:, None]
    return levels, counts @ is_over, right @ is_over, counts @ bits, right @ bits
