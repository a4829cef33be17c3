"""From two volumes to the files that a lab takes away."""

import json
import re
import shutil

import numpy as np
import pytest
import zarr
from standins.models import Models
from support import PRICE, cli, command, model, proofreading_study, rows, scores, solver

from connectomebench.core.errors import BadInputError
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.votes import Decision, Decisions
from connectomebench.proofread.edits.pairs import pair_of
from connectomebench.sources import load_study

SAVED = 'model = "model.json"'


def run(lab, *keys, flags=(), **more):
    cli("proofread", proofreading_study(lab, *keys, **more), "--out", lab, *flags)
    return handed(lab, "joins")


def handed(lab, name):
    return rows(lab / f"results/tiny/proofread/rest/{name}.csv")


def neurons(lab):
    return {row["segment_id"]: row["neuron_id"] for row in handed(lab, "mapping")}


def decide(lab, join, verdict, reviewer="=Ana"):
    workspace = Workspace(load_study(lab / "study.toml"), lab)
    volume = json.loads(workspace.proofreading.read_text())["outcomes"][0]["volume"]
    pair = pair_of(join["segment_a"], join["segment_b"])
    Decisions(workspace).add(Decision("rest", *pair, verdict, reviewer, "2027-01-01", volume))


def with_saved_model(lab):
    return shutil.copy(lab / "results/tiny/proofread/model.json", lab / "model.json")


@pytest.mark.slow
def test_another_kind_of_processor_gives_the_same_joins(ranked):
    joins, out = run(ranked), ranked / "older"
    older = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4"}
    command("proofread", ranked / "study.toml", "--out", out, **older)
    assert handed(out, "joins") == joins


def test_joins_are_ranked_placed_mapped_and_mostly_right(ranked):
    joins, mapping = run(ranked, 'train_on = ["tissue"]\nrelabel = true\nprecision = 0.9'), neurons(ranked)
    automatic, truth = (np.load(ranked / "rest.npz")[name] for name in ("automatic", "truth"))
    order = [(join["accepted"] == "True", float(join["probability"])) for join in joins]
    accepted = [join for join in joins if join["accepted"] == "True"]
    assert order == sorted(order, reverse=True)
    for join in joins:
        for end in "ab":
            x, y, z = (int(float(join[f"{end}_{a}_nm"]) // nm) for a, nm in zip("xyz", (32, 32, 40), strict=True))
            assert str(automatic[z - 30, y + 200, x - 1000]) == join[f"segment_{end}"]
    body = {str(n): np.bincount(truth[automatic == n].astype(int)).argmax() for n in np.unique(automatic)}
    right = [body[join["segment_a"]] == body[join["segment_b"]] for join in accepted]
    assert len(right) > 10 and np.mean(right) > 0.8
    assert len(mapping) - len(set(mapping.values())) == len(accepted)
    copy = zarr.open_array(ranked / "results/tiny/proofread/rest/neurons.zarr")
    assert copy.attrs["voxel_offset"] == [30, -200, 1000]
    assert all((copy[:][automatic == np.uint64(n)] == np.uint64(mapping.get(n, n))).all() for n in body)


def test_a_targets_truth_is_used_for_scoring_only(ranked):
    blind, figures = run(ranked), []
    with np.load(ranked / "rest.npz") as arrays:
        np.savez(ranked / "truths.npz", right=arrays["truth"], wrong=arrays["truth"][::-1])
    for name in ("right", "wrong"):
        assert run(ranked, rest=f'proofread = "truths.npz:{name}"\nitems = false') == blind
        table = rows(ranked / "results/tiny/proofread/vi.csv")
        figures.append({row["state"]: float(row["vi"]) for row in table if row["part"] == "rest"})
    assert figures[0]["oracle"] <= figures[0]["after"] < figures[0]["before"] < figures[1]["before"]


def test_a_saved_model_ranks_the_same_joins_and_applies_none_before_the_check(ranked, capsys):
    trained = run(ranked)
    with_saved_model(ranked)
    saved = run(ranked, SAVED)
    assert {(j["segment_a"], j["probability"]) for j in saved} == {(j["segment_a"], j["probability"]) for j in trained}
    assert {join["accepted"] for join in saved} == {"False"} and not neurons(ranked)
    assert re.search(
        r"none is applied, since the scorer is a saved .* connectomebench review /", capsys.readouterr().out
    )


def test_proofreading_alone_does_not_end_with_the_questions_that_nobody_asked(ranked, capsys):
    study = proofreading_study(ranked)
    study.write_text(study.read_text().replace("audit = false", "audit = true"))
    cli("proofread", study, "--out", ranked)
    said = capsys.readouterr().out + (ranked / "results/tiny/findings.json").read_text()
    assert "Automatic proofreading of rest" in said and "been prepared" not in said and "No question" not in said


def test_the_precision_moves_the_threshold(ranked):
    keys = 'train_on = ["tissue"]\nprecision = '
    strict, lax = ([join["accepted"] for join in run(ranked, f"{keys}{p}")].count("True") for p in (1, 0.6))
    assert strict < lax


@pytest.mark.slow
def test_decisions_override_the_scorer_survive_a_rerun_and_can_be_learned(ranked):
    joins = run(ranked)
    decide(ranked, joins[0], "no"), decide(ranked, joins[-1], "yes"), decide(ranked, joins[0], "unsure")
    shutil.rmtree(ranked / "results/tiny/proofread/rest")
    again = run(ranked)
    assert [(j["decision"], j["joined"], j["reviewer"]) for j in (again[0], again[-1])] == [
        ("no", "False", "'=Ana"),
        ("yes", "True", "'=Ana"),
    ]
    taught, mapping = run(ranked, 'train_on = ["tissue"]\nlearn_from_review = true'), neurons(ranked)
    assert [j["probability"] for j in taught] != [j["probability"] for j in joins]
    assert [mapping[j["segment_a"]] == mapping[j["segment_b"]] for j in (joins[0], joins[-1])] == [False, True]
    decide(ranked, taught[1], "yes")  # As a colleague might, at any time.
    cli("step", ranked / "study.toml", "--out", ranked, "--name", "hand-over")
    (figures := ranked / "results/tiny/proofread/vi.csv").unlink()
    cli("report", ranked / "study.toml", "--out", ranked, "--alone")
    assert figures.exists() and len(handed(ranked, "decisions")) == 4


def test_a_second_opinion_is_a_column_and_stays_within_the_budget(ranked):
    keys = 'train_on = ["tissue"]\nsecond_opinion = ["seer", "constant"]\nopinions = 3'
    with Models(lambda *_: "<answer>-1</answer>") as server:
        solvers = model("openai", server, price=PRICE) + solver("constant")
        assert not any(join["opinion_seer"] for join in run(ranked, keys, solvers=solvers)) and not server.calls
        joins = run(ranked, keys, solvers=solvers, flags=["--budget-usd", 1])
    assert [(j["opinion_seer"], j["opinion_constant"]) for j in joins if j["opinion_seer"]] == [("no", "yes")] * 3


@pytest.mark.slow
def test_the_scorer_is_a_solver_that_is_marked_and_a_learner_gives_opinions(ranked):
    keys = 'train_on = ["tissue"]\nsecond_opinion = ["geometry", "proofreader"]\nopinions = 2'
    study = proofreading_study(ranked, keys, solvers=solver("geometry", tasks=["split-binary"]) + solver("proofreader"))
    cli("reproduce", study, "--out", ranked)
    own = {task: row for (_, task, name, _), row in scores(ranked).items() if name == "proofreader"}
    assert (
        set(own) == {"split-binary", "split-choice", "merge-binary", "merge-choice"}
        and float(own["split-choice"]["value"]) > 0.6
    )
    assert all("sees more than the pictures" in row["note"] for row in own.values())
    assert sum(bool(j["opinion_geometry"] and j["opinion_proofreader"]) for j in handed(ranked, "joins")) == 2


@pytest.mark.page
def test_the_report_says_how_far_to_trust_it_and_warns_of_unlike_data(ranked):
    with_saved_model(ranked)
    study = proofreading_study(ranked, SAVED)
    study.write_text(study.read_text().replace("z = 40 }\nautomatic_offset", "z = 60 }\nautomatic_offset"))
    cli("proofread", study, "--out", ranked)
    page = (ranked / "results/tiny/report.html").read_text()
    for words in ("Merge errors are not repaired", "tissue, held out (synthetic data)", "voxels of 32 x 32 x 60 nm"):
        assert words in page


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min_piece_um3 = 0.01", "box = { z = [0, 20], x = [0, 60] }", "training needs 30 of each"),
        ("z = 40 }\nautomatic_offset", "z = 4 }\nautomatic_offset", "voxels of 32 x 32 x 4 nm, and the scorer is"),
        ('train_on = ["tissue"]', 'train_on = ["tisue"]', "did you mean 'tissue'"),
        ('train_on = ["tissue"]', 'train_on = ["rest"]', "in both train_on and datasets"),
        ('train_on = ["tissue"]', 'train_on = ["tissue"]\nmodel = "m.json"', "give either train_on"),
        ('train_on = ["tissue"]', 'model = "absent.json"', "no such file"),
        ('train_on = ["tissue"]', 'model = "rest.npz"', "is damaged, or no model"),
        ('train_on = ["tissue"]', 'model = "edited.json"', "is damaged, or no model"),
        ('train_on = ["tissue"]', 'model = "emptied.json"', "is damaged, or no model"),
        ('train_on = ["tissue"]', 'train_on = ["tissue"]\nsecond_opinion = ["x"]', "second_opinion has the solver 'x'"),
        ('[proofread]\ndatasets = ["rest"]\ntrain_on = ["tissue"]', "", r"has no \[proofread\] table"),
    ],
)
def test_bad_input_is_named_and_loses_no_decision(ranked, old, new, message):
    decide(ranked, first := run(ranked)[0], "no")
    saved = json.loads(with_saved_model(ranked).read_text())
    (ranked / "edited.json").write_text(json.dumps(saved | {"trees": [text[:-9000] for text in saved["trees"]]}))
    (ranked / "emptied.json").write_text(json.dumps(saved | {"cells": saved["cells"] | {"typical_nm3": 0}}))
    study = ranked / "study.toml"
    study.write_text(study.read_text().replace(old, new))
    with pytest.raises(BadInputError, match=message):
        cli("proofread", study, "--out", ranked)
    assert run(ranked)[0] == first | {"decision": "no", "reviewer": "'=Ana", "joined": "False"}


@pytest.mark.slow
def test_a_model_that_was_trained_with_an_em_needs_one(ranked):
    np.savez(
        ranked / "em.npz",
        150 * (cells := np.load(ranked / "tissue.npz")["proofread"] > 0) + np.indices(cells.shape)[2] % 7,
    )
    study = proofreading_study(ranked, rest='image = "rest.npz:em"')
    study.write_text(study.read_text().replace("min_piece_um3", 'image = "em.npz"\nmin_piece_um3'))
    cli("proofread", study, "--out", ranked)
    with_saved_model(ranked)
    with pytest.raises(BadInputError, match="has no image, which the model"):
        run(ranked, SAVED)
