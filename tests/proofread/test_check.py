"""The threshold that held-out figures earn, and the check that moves it, on made-up joins."""

import numpy as np
import pandas as pd
import pytest

from connectomebench.core.proofreading import ProofreadSpec
from connectomebench.proofread.learn import check
from connectomebench.proofread.learn.threshold import earned
from connectomebench.scoring.proofreading import NEVER, Assessment, Level, Variation

WANTED = ProofreadSpec(datasets=("a",), train_on=("b",))


def held_out(*levels):
    made = [Level(at, joins, joins, wrong, Variation(1, merge)) for at, joins, wrong, merge in levels]
    return Assessment(Variation(2, 0), Variation(0, 0), tuple(made), ())


@pytest.mark.parametrize(
    ("levels", "threshold"),
    [
        ([(0.9, 5000, 0, 0), (0.8, 5100, 10, 0), (0.3, 5200, 70, 0)], 0.8),  # Easy joins buy no reckless ones.
        ([(0.9, 1000, 30, 0), (0.8, 1100, 53, 0)], 0.9),  # 4.8% could as well be 5.4%.
        ([(0.9, 10, 0, 0)], NEVER),
        ([(0.9, 1000, 10, 0.05), (0.8, 1010, 12, 0.5)], 0.9),  # Two wrong joins of whole neurons.
    ],
)
def test_a_threshold_is_earned(levels, threshold):
    assert earned(held_out(*levels), WANTED) == threshold


def made_up(seed, chance, count=3000):
    rng = np.random.default_rng(seed)
    sizes, probability = np.exp(rng.normal(12, 1.5, count)), rng.choice([0.8, 0.9, 0.97, 0.995], count)
    ids = rng.integers(1, 2**40, (2, count))
    joins = pd.DataFrame({"segment_a": ids[0], "segment_b": ids[1], "probability": probability, "level": probability})
    joins = joins.assign(smaller_nm3=sizes, larger_nm3=3 * sizes)
    joins = check.drawn(joins.assign(is_right=rng.random(count) < chance(joins)), joins.level > 0)
    sample = check.sample(joins, joins.level < 0)
    found = check.checked(joins, len(sample), sample.is_right.to_dict(), WANTED)
    return found, joins.is_right[(joins.level >= found.threshold) | (found.threshold > 1)].mean()


@pytest.mark.parametrize("chance", [lambda joins: joins.probability, lambda joins: 0.75])
def test_the_interval_holds_the_true_precision(chance):
    draws = [made_up(seed, chance) for seed in range(30)]
    assert np.mean([found.precision[1] <= truth <= found.precision[2] for found, truth in draws]) >= 0.9
    assert all(found.size == 80 and (found.threshold == NEVER or truth > 0.92) for found, truth in draws)


def test_a_good_scorer_is_applied_and_one_that_fails_on_large_pieces_is_not():
    assert made_up(0, lambda joins: 1)[0].threshold == 0.8
    found, truth = made_up(0, lambda joins: joins.smaller_nm3.rank(pct=True) < 0.98)
    assert truth > 0.95 and found.threshold == NEVER


def test_dont_know_is_no_answer():
    joins = pd.DataFrame({"draw": range(200)})
    assert check.sample(joins, joins.draw < 10).draw.tolist() == list(range(10, 90))
    assert check.sample(joins, joins.draw < 190).draw.tolist() == list(range(80))
    assert check.checked(joins, 80, dict.fromkeys(range(79), True), WANTED).precision is None
