"""One neuron to its end, scores that follow decisions, and the forecast. The tissue is synthetic."""

from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from reviewing import NO, UNSURE, YES, answer, await_picture, await_text, review
from support import cli

from connectomebench.core.errors import BadInputError
from connectomebench.proofread.decisions.effort import forecast, pace_s
from connectomebench.proofread.decisions.votes import Decision
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.review.neuron import FollowedNeuron


def timed(*seconds):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    return [Decision("v", "1", "2", YES, "Ana", (start + timedelta(seconds=s)).isoformat(), "") for s in seconds]


def with_a_likely_join(lab):
    with closing(review(lab)) as queue:
        joins = queue.handover.result().joins
    return str(joins.segment_a[~joins.accepted].iloc[0])


def test_a_pace_needs_ten_timed_decisions_and_leaves_out_breaks():
    assert pace_s([]) is None and pace_s(timed(*range(0, 40, 4), 9000)) is None
    assert pace_s(timed(*range(0, 40, 4), 9000, 9004)) == 4


def test_each_member_of_a_neuron_knows_its_way_to_the_first():
    neurons = Neurons([("1", "2"), ("2", "3"), ("1", "3"), ("8", "9")], {})
    assert list(neurons.parents("3").items()) == [("3", "3"), ("2", "3"), ("1", "2")]


@pytest.mark.parametrize("segment", ["0", "-4", "9.223372036854776e18", "12.0", "1 2", "²", str(2**64), " "])
def test_what_is_no_id_is_refused(ranked, segment):
    with pytest.raises(BadInputError, match="is no segment's id"):
        review(ranked, segment=segment)


def test_an_id_that_a_float_would_confuse_with_a_segment_is_unknown(ranked):
    beyond = int(np.load(ranked / "rest.npz")["automatic"].max()) + 1
    with pytest.raises(BadInputError, match=f"rest has no segment {beyond} "):
        review(ranked, segment=str(beyond))


def test_scoring_again_repeats_the_rankings_figures_and_follows_a_no(ranked):
    ana = review(ranked)
    result = ana.handover.result()
    made, left = (result.joins[is_made] for is_made in (result.joins.level > 0, result.joins.level == 0))
    again = result.ranked.rescorer.joins(Neurons(made.pair, {})).set_index("pair").probability
    assert len(left) > 20 and dict(again) == pytest.approx(dict(left.set_index("pair").probability), abs=0.01)
    while not ana.edit.accepted:
        answer(ana, UNSURE)
    parted = answer(ana, NO)
    scored = ana.handover.result().scored
    assert not scored.pair.duplicated().any() and scored.index.is_unique
    neuron = dict(ana.handover.result().neurons.mapping())
    offered = {frozenset(neuron.get(end, end) for end in pair) for pair in scored.pair}
    touching = {frozenset(neuron.get(str(end), str(end)) for end in pair) for pair in result.ranked.identity.touching}
    assert neuron[parted[0]] != neuron[parted[1]] and {pair for pair in touching if len(pair) == 2} <= offered


@pytest.mark.slow
def test_a_neuron_is_followed_as_it_grows_until_nothing_likely_is_left(ranked):
    ana = review(ranked, segment=(segment := with_a_likely_join(ranked)))

    def members():
        return set(ana.handover.result().neurons.parents(segment))

    first, every = members(), len(ana.handover.result().queue)
    while ana.edit:
        assert members() & set(ana.edit.pair) and "to decide so far" in ana.outlook
        answer(ana, YES if len(members()) <= len(first) + 1 else NO)
    assert 0 < len(ana.handover.result().decisions) < every / 2
    assert any(made.verdict == YES and not set(made.pair) <= first for made in ana.handover.result().decisions)
    assert "probably complete" in ana.status[2]


def test_a_join_that_makes_much_of_a_neuron_is_offered_however_sure_the_scorer_is(ranked):
    with closing(review(ranked)) as queue:
        result = queue.handover.result()
    sure = replace(result, ranked=replace(result.ranked, edits=result.ranked.edits.assign(probability=1.0)))
    pairs = result.joins.pair[result.joins.accepted]
    large, small = pair = next(pair for pair in pairs if len(result.neurons.parents(pair[0])) == 2)
    for percent, is_offered in ((4, False), (6, True)):
        sure.ranked.sizes_nm3.update({large: 100 - percent, small: percent})
        assert (pair in set(FollowedNeuron(sure, large).edits.pair)) == is_offered


def test_a_neuron_with_undecided_edits_is_not_called_complete(ranked):
    ana = review(ranked, segment=with_a_likely_join(ranked))
    while ana.edit:
        answer(ana, UNSURE)
    assert "may be incomplete" in ana.outlook and "probably complete" not in ana.outlook


@pytest.mark.slow
@pytest.mark.page
def test_the_forecast_gains_a_pace_and_reaches_the_report(ranked):
    ana = review(ranked)
    assert "After the check" in ana.status[-1] and "too few decisions yet" in ana.status[-1]
    while ana.status[0].startswith("Check"):
        answer(ana, YES)
    before = forecast(ana.handover.result(), "Ana")
    for _ in range(11):
        answer(ana, NO)
    after = forecast(result := ana.handover.result(), "Ana")
    assert 0 < after.bits < before.bits and "at Ana's pace" in ana.status[-1] and not forecast(result, "Bo").pace_s
    held = str(forecast(replace(result, outcome=replace(result.outcome, held="it is unlike")), "Ana"))
    assert "No gain can be forecast, nor when to stop, since it is unlike" in held and "bits" not in held
    cli("proofread", ranked / "study.toml", "--out", ranked)
    assert f"should lower VI by about {after.bits:.2g} bits" in (ranked / "results/tiny/report.html").read_text()


@pytest.mark.slow
def test_one_neuron_is_reviewed_in_the_browser(ranked, launch, tab):
    options = ("--out", ranked, "--port", 0, "--reviewer", "Ana", "--segment", with_a_likely_join(ranked))
    tab.goto(launch("review", ranked / "study.toml", *options)[1])
    await_picture(tab, "to decide so far")
    tab.keyboard.press("y")
    await_text(tab, "(1 yes, 0 no, 0 unsure)")
