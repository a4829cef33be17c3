import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, roc_auc_score

from connectomebench.core.protocol import PAPER, STRICT
from connectomebench.core.records import Detection, Item, Reply, Sheet, Task, Vote
from connectomebench.scoring.curves import Curve
from connectomebench.scoring.detections import chance_rate, hit_rate
from connectomebench.scoring.intervals import wilson
from connectomebench.scoring.scores import agreement, difference, right_answers, score_sheet


def scored(task, truths, said, protocol=STRICT, neurons=None, **options):
    """`said` has, for each item, its votes as one string. A vote after a slash saw the options swapped."""
    scenes = (None,) * (1 + task.is_choice)
    items = {
        str(n): Item(str(n), task, scenes, truth, str(n), str(neurons[n] if neurons else n))
        for n, truth in enumerate(truths)
    }
    votes = [
        Vote(name, bool(swapped), number, Reply.answering(answer))
        for name, own in zip(items, said, strict=True)
        for swapped, order in enumerate(own.split("/"))
        for number, answer in enumerate(order.split())
    ]
    return score_sheet(Sheet("data", task, "solver", "prompt", tuple(votes)), items, protocol, 1, **options)


@pytest.mark.parametrize(
    ("task", "truth", "said", "under_paper", "under_strict"),
    [
        (Task.SPLIT_BINARY, "1", "1 1 -1", 1, 1),
        (Task.SPLIT_BINARY, "1", "1 -1", 1, 0.5),
        (Task.SPLIT_BINARY, "1", "-1 1", 0, 0.5),
        (Task.SPLIT_BINARY, "-1", "gibberish", 1, 0),
        (Task.SPLIT_CHOICE, "2", "-1 -1 2", 1, 0),
        (Task.MERGE_CHOICE, "2", "-1 -1 2", 0, 0),
        (Task.MERGE_CHOICE, "1", "1 / 2", 1, 1),
        (Task.MERGE_CHOICE, "1", "1 1 1 / 1 1 2", 0.5, 1),
        (Task.SEGMENT_TYPE, "a", "g g a", 0, 0),
    ],
)
def test_the_vote_rules_of_both_protocols(task, truth, said, under_paper, under_strict):
    assert [scored(task, [truth], [said], rules).metrics["accuracy"].value for rules in (PAPER, STRICT)] == [
        under_paper,
        under_strict,
    ]


def test_rates_by_hand():
    metrics = scored(Task.MERGE_BINARY, ["1"] * 4 + ["-1"] * 2, ["1", "1", "1", "-1", "1", "-1"]).metrics
    assert {name: metric.value for name, metric in metrics.items()} == pytest.approx(
        {"accuracy": 4 / 6, "balanced_accuracy": 0.625, "true_positive_rate": 0.75, "false_positive_rate": 0.5}
    )
    always_first = scored(Task.MERGE_CHOICE, "12", ["1 / 1"] * 2)
    assert (always_first.n, always_first.metrics["position_bias"].value) == (2, 0.5)


def test_an_unscored_class_is_left_out_of_balanced_accuracy():
    metrics = scored(Task.SEGMENT_TYPE, "aabe", "abba", unscored=["non-neuronal"]).metrics
    assert (metrics["balanced_accuracy"].value, metrics["precision_multiple_somas"].value) == (0.75, 0.5)


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from("abcdefg")), min_size=2, max_size=40))
def test_scores_agree_with_scikit_learn(pairs):
    truths, said = zip(*pairs, strict=True)
    one, oracle = scored(Task.SEGMENT_TYPE, truths, said), scored(Task.SEGMENT_TYPE, truths, truths)
    assert one.metrics["balanced_accuracy"].value == pytest.approx(balanced_accuracy_score(truths, said))
    verdicts = list(one.verdicts.values()), list(oracle.verdicts.values())
    assert difference(*verdicts, seed=1).value == pytest.approx(one.metrics["accuracy"].value - 1)
    assert agreement(*verdicts)[1] == pytest.approx(cohen_kappa_score(truths, said), nan_ok=True)


@given(st.lists(st.integers(0, 4), min_size=4, max_size=30))
def test_the_roc_curve_comes_from_vote_shares(yeses):
    truths = [("1", "-1")[n % 2] for n in range(len(yeses))]
    curve = Curve.of(scored(Task.SPLIT_BINARY, truths, ["1 " * yes + "-1 " * (4 - yes) for yes in yeses]))
    assert np.trapezoid(curve.coverage, curve.false_alarms) == pytest.approx(
        roc_auc_score([t == "1" for t in truths], yeses)
    )
    assert curve.precision(0.01)[-1] < 0.015


def test_intervals_resample_neurons_not_items():
    def interval(neurons):
        return scored(Task.SPLIT_BINARY, ["1"] * 200, ["1"] * 100 + ["-1"] * 100, neurons=neurons).metrics["accuracy"]

    apart, clustered = interval(range(200)), interval([n // 25 for n in range(200)])
    assert apart.high - apart.low == pytest.approx(2 * 1.96 * math.sqrt(0.25 / 200), rel=0.15)
    assert clustered.high - clustered.low > 0.5 and apart == interval(range(200))
    assert interval([0] * 200).low < 0.1, "one neuron tells next to nothing"


def test_ten_of_ten_is_not_certainty():
    accuracy = scored(Task.SPLIT_BINARY, ["1", "-1"] * 5, ["1", "-1"] * 5).metrics["accuracy"]
    assert (accuracy.value, accuracy.low, accuracy.high) == pytest.approx((1, 0.7225, 1), abs=1e-4)


@pytest.mark.parametrize("task", [Task.SPLIT_BINARY, Task.MERGE_CHOICE, Task.SEGMENT_TYPE])
@given(data=st.data())
def test_no_interval_has_zero_width(task, data):
    answers = st.sampled_from(right_answers(task))
    drawn = data.draw(st.lists(st.tuples(answers, answers, st.integers(0, 12)), min_size=1))
    truths, said, neurons = zip(*drawn, strict=True)
    score, constant = (scored(task, truths, votes, neurons=neurons) for votes in (said, truths))
    verdicts = list(score.verdicts.values())
    for figure in (*score.metrics.values(), *constant.metrics.values(), difference(verdicts, verdicts, 1)):
        assert math.isnan(figure.low) or figure.low - 1e-9 <= figure.value <= figure.high + 1e-9
        assert figure.low != figure.high


def test_a_hit_lies_within_3000_nm_and_a_crash_is_no_miss():
    events = [
        Detection("near", "1", "ok", least_nm=2999, random_nm=(10, 5000)),
        Detection("far", "2", "ok", least_nm=3001, random_nm=(5000,)),
        Detection("silent", "3", "ok", suggestions=0),
        Detection("crash", "4", "crashed"),
    ]
    assert (hit_rate(events).value, chance_rate(events)) == (1 / 3, 0.5 / 3)
    assert (wilson(0, 14).low, wilson(0, 14).high) == pytest.approx((0, 0.2153), abs=1e-4)


@pytest.mark.parametrize(("hits", "total"), [(0, 14), (3, 7), (10, 10), (150, 296)])
def test_wilsons_interval_is_scipys_for_whole_counts(hits, total):
    ours = wilson(hits, total)
    assert (ours.low, ours.high) == pytest.approx(binomtest(hits, total).proportion_ci(method="wilson"), abs=1e-6)


def test_a_perfect_ranking_has_a_precision_of_one_until_every_error_is_found():
    curve = Curve(np.array([0, 1, 2, 3, 3, 3]) / 3, np.array([0, 0, 0, 0, 1, 2]) / 2)
    assert curve.precision(0.01)[1:].round(3).tolist() == [1, 1, 1, 0.02, 0.01]
