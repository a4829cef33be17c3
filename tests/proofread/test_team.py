"""Several reviewers, reruns beside them, and decisions that outlive their volume."""

import shutil

import h5py
import numpy as np
import pytest
from reviewing import NO, YES, answer, handed, review
from support import cli, proofreading_study

from connectomebench.core.errors import BenchError
from connectomebench.proofread.decisions.votes import Decision, Decisions


def rank(lab, keys='train_on = ["tissue"]', automatic="rest.npz:automatic"):
    study = proofreading_study(lab, keys)
    study.write_text(study.read_text().replace("rest.npz:automatic", automatic))
    for step in ("proofread", "hand-over"):
        cli("step", study, "--out", lab, "--name", step)


def test_a_join_is_handed_to_one_reviewer_and_the_queue_ends(ranked):
    ana, bo = review(ranked), review(ranked, "Bo")
    first = bo.edit.pair
    assert ana.edit.pair != first and ana.status[0].startswith("Check") and "probability 0." not in ana.status[0]
    decided = []
    while ana.edit:
        decided.append(answer(ana, NO if len(decided) % 5 == 0 else YES))
    assert first not in decided and len(set(decided)) == len(decided) and "1 that others have open" in ana.status[0]
    bo.close()
    ana.refresh()
    assert ana.edit.pair == first
    while ana.edit:
        decided.append(answer(ana, YES))
    assert ana.status[1].startswith(f"{len(decided)} reviewed") and "and 0 left" in ana.status[1]
    assert "98% interval" in ana.status[2]


def test_opposite_verdicts_are_shown_and_stay_apart_until_most_agree(ranked):
    ana = review(ranked)
    pair, outcome = answer(ana, NO), ana.handover.outcome
    Decisions(ana.handover.workspace).add(Decision("rest", *pair, YES, "Bo", "2027-01-01", outcome.volume))
    ana.handover.write()
    (row,) = handed(ranked, "disagreements")
    assert (row["decision"], row["reviewer"], row["joined"]) == ("disputed", "Ana: no; Bo: yes", "False")
    ana.move_on()
    assert "Ana: no; Bo: yes" in ana.status[0] and answer(ana, NO) == pair != ana.edit.pair
    cy = review(ranked, "Cy")
    assert answer(cy, YES) == pair
    cy.handover.write()
    assert [(row["decision"], row["joined"]) for row in handed(ranked, "disagreements")] == [("yes", "True")]


def test_an_open_review_follows_a_newer_ranking_and_never_writes_the_old_one_back(ranked):
    ana = review(ranked)
    assert ana.handover.write().joins.accepted.sum() > 1
    rank(ranked, 'train_on = ["tissue"]\nprecision = 1')
    pair = answer(ana, YES)
    ana.handover.write()
    assert {row["accepted"] for row in handed(ranked, "joins")} == {"False"}
    assert tuple(row["segment_id"] for row in handed(ranked, "mapping")) == pair


@pytest.mark.slow
def test_decisions_belong_to_their_volume_in_whatever_file(ranked, capsys):
    first = np.load(ranked / "rest.npz")["automatic"]
    ids, numbers = np.unique(first, return_inverse=True)
    with h5py.File(ranked / "seg.h5", "w") as file:
        file["v1"], file["v2"] = first, np.append(ids[:1], np.roll(ids[1:], 1))[numbers]
    rank(ranked, automatic="seg.h5:v1")
    ana = review(ranked)
    for _ in range(12):
        answer(ana, YES)
    rank(ranked, automatic="seg.h5:v2")
    assert "12 decisions were made on another volume" in capsys.readouterr().out
    with pytest.raises(BenchError, match="has changed since this started"):
        ana.handover.write()
    assert not handed(ranked, "decisions") and not any(join["decision"] for join in handed(ranked, "joins"))
    rank(ranked)  # The same segments as v1.
    assert len(handed(ranked, "decisions")) == 12


@pytest.mark.slow
def test_the_check_is_not_learned_from_and_so_goes_on(ranked):
    rank(ranked, keys := 'train_on = ["tissue"]\nlearn_from_review = true')
    ana, before = review(ranked), shutil.copy(ranked / "results/tiny/proofread/model.json", ranked / "before.json")
    for _ in range(5):
        answer(ana, YES)
    rank(ranked, keys)
    assert (ranked / "results/tiny/proofread/model.json").read_text() == before.read_text()
    assert ana.handover.result().check.answered == 5
