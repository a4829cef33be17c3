"""What a lab gets under the defaults, on gala's two small volumes of fly brain. `make bench` has larger ones."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tissues
from support import cli, released, rows, write_study
from tissues import handed, measured, neurons, write_lab

from connectomebench.core.errors import BadInputError
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.export.handover import handovers
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.proofread.review.queue import Review
from connectomebench.sources import load_study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def train():
    return tissues.gala("train")


@pytest.fixture(scope="module")
def target():
    return tissues.gala("test")


@pytest.fixture
def lab(once, train, target, tmp_path):
    """A folder in which the test volume has been proofread, with its EM."""
    made = once("gala", lambda folder: proofread(write_lab(folder, train, target, "image")))
    return shutil.copytree(made, tmp_path / "lab")


def proofread(study):
    cli("proofread", study, "--out", study.parent)


def study_of(lab, entries, datasets, train_on="train"):
    return write_study(lab, f'name = "lab"\n{entries}[proofread]\ndatasets = {datasets}\ntrain_on = ["{train_on}"]\n')


def check_by_the_truth(lab, target):
    workspace = Workspace(load_study(lab / "study.toml"), lab)
    (handover,) = handovers(workspace, ProofreadJob(workspace).finished())
    queue = Review(handover, "Ana", ["target"], volumes_of(workspace, "target").layout.region)
    while queue.status[0].startswith("Check"):
        one, other = target.bodies[list(map(int, queue.edit.pair))]
        queue.decide(Verdict.YES if one == other else Verdict.NO)
        queue.move_on()
    proofread(lab / "study.toml")
    return rows(lab / "results/lab/proofread/check.csv")[0]


def test_it_beats_waterz_with_few_wrong_joins_and_reports_that_truly(lab, target):
    run = measured(lab, target)
    assert run.after.sum() < 0.528 and run.wrong_share <= 0.05 and run.merged < 0.15
    (told,) = (r for r in rows(lab / "results/lab/proofread/vi.csv") if (r["part"], r["state"]) == ("target", "after"))
    assert [float(told[name]) for name in ("vi_split", "vi_merge", "judged")] == pytest.approx(
        [*run.after, run.judged], 1e-3
    )


def test_from_labels_alone_it_stays_precise(train, target, tmp_path):
    proofread(write_lab(tmp_path, train, target))
    run = measured(tmp_path, target)
    assert run.lowered > 0.2 and run.wrong_share <= 0.08


def test_a_black_margin_changes_nothing(lab, train, target):
    plain = handed(lab, "joins")
    proofread(write_lab(lab, train, tissues.with_margin(target), "image"))
    assert handed(lab, "joins") == plain


def test_no_join_is_judged_on_blank_em(lab, train, target, capsys):
    proofread(write_lab(lab, train, tissues.blackened(target), "image"))
    run, accepted = measured(lab, target), [join for join in handed(lab, "joins") if join["accepted"] == "True"]
    assert min(float(join["x_nm"]) for join in accepted) > 400 and "the image is blank" in capsys.readouterr().out
    assert run.lowered > 0.4 and run.wrong_share <= 0.05


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda em: np.full_like(em, 128), "is blank or constant"),
        (lambda em: 255 - em, "is inverted"),
        (lambda em: np.roll(em, 3, axis=2), "is shifted"),
        (lambda em: np.roll(em, 5, axis=0), "is shifted"),
        (lambda em: em[:, ::-1], "is shifted"),
    ],
)
def test_em_that_does_not_fit_applies_nothing(lab, train, target, capsys, spoil, cause):
    proofread(write_lab(lab, train, target.replace(em=spoil(target["em"])), "image"))
    assert not neurons(lab) and len(handed(lab, "joins")) > 100 and f"its image {cause}" in capsys.readouterr().out


@pytest.mark.parametrize(("part", "axis"), [(np.s_[-4:], 2), (np.s_[..., 165:], 1), (np.s_[20:24], None)])
def test_no_join_is_judged_where_the_em_has_slipped_or_is_noise(lab, train, target, part, axis):
    spoiled = tissues.slipped(target, part, axis or 1)
    if not axis:
        spoiled["em"][part] = np.random.default_rng(0).integers(0, 6, spoiled["em"][part].shape)
    proofread(write_lab(lab, train, spoiled, "image"))
    run = measured(lab, target)
    assert run.lowered >= 0 and run.wrong_share <= 0.05 and run.merged < 0.15


def test_a_misplaced_tracing_is_not_applied(target, tmp_path):
    entries = target.replace(truth=np.roll(target["truth"], 10, axis=0)).entry(
        tmp_path, "train", keys="box = { x = [0, 120] }"
    )
    proofread(
        study_of(tmp_path, entries + entries.replace('"train"', '"target"').partition("proofread =")[0], ["target"])
    )
    assert not neurons(tmp_path)


def test_segments_that_were_agglomerated_already_are_unlike_a_watershed(lab, train, capsys):
    proofread(write_lab(lab, train, tissues.neuroproof("auto"), "image"))
    assert not neurons(lab) and "none is applied, since" in capsys.readouterr().out


def test_unlike_data_applies_nothing_and_cannot_run_away(lab, train, capsys):
    proofread(write_lab(lab, train, specks := tissues.neuroproof("supervoxels"), "image"))
    assert not neurons(lab) and "none is applied, since" in capsys.readouterr().out
    check_by_the_truth(lab, specks)
    run = measured(lab, specks)
    assert run.lowered >= 0 and run.merged < 0.15


def test_a_saved_model_earns_its_joins_through_the_check(lab, target):
    shutil.copy(lab / "results/lab/proofread/model.json", lab)
    proofread(write_lab(lab, None, target, "image"))
    assert not neurons(lab)
    found, run = check_by_the_truth(lab, target), measured(lab, target)
    assert found["judged"] == "80" and float(found["low"]) <= 1 - run.wrong_share <= float(found["high"])
    assert run.after.sum() < 0.6


def test_a_sparse_tracing_counts_the_joins_into_its_cells(train, target, tmp_path):
    proofread(write_lab(tmp_path, few := tissues.sparse(train, 6), target))
    levels = [row for row in rows(tmp_path / "results/lab/proofread/vi.csv") if "held out" in row["part"]]
    untraced = np.setdiff1d(train.bodies.index, few.bodies.index)
    assert len(untraced) > 50 and int(levels[-1]["judged"]) < int(levels[-1]["joins"])
    assert measured(tmp_path, target).wrong_share <= 0.08


def test_a_box_inside_the_target_counts_as_decisions(target, tmp_path):
    entries = target.entry(tmp_path, "train", keys="box = { x = [0, 120] }") + target.entry(
        tmp_path, "target", truth=False
    )
    proofread(study_of(tmp_path, entries, ["target"]))
    outside = set(np.unique(target["auto"][..., 120:]))
    bodies, mapping = target.bodies.drop(outside, errors="ignore"), neurons(tmp_path)
    found = bodies.index.map(lambda segment: mapping.get(segment, segment))
    assert len(bodies) > 80 and len(set(zip(bodies, found, strict=True))) == bodies.nunique() == found.nunique()
    asked = [{int(join["segment_a"]), int(join["segment_b"])} for join in handed(tmp_path, "joins")]
    assert asked and not any(pair <= set(bodies.index) for pair in asked)


def test_two_boxes_give_the_mapping_of_the_whole(lab, train, target):
    whole, joins, spans = neurons(lab), handed(lab, "joins"), {"left": [0, 90], "right": [90, 200]}
    entries = "".join(target.entry(lab, name, "image", f"box = {{ x = {span} }}") for name, span in spans.items())
    proofread(study_of(lab, train.entry(lab, "train", "image") + entries, list(spans)))
    assert neurons(lab, "left") == neurons(lab, "right") == whole
    both = [join for name in spans for join in handed(lab, "joins", name)]
    assert sorted(both, key=lambda join: int(join["rank"])) == joins


def test_without_supervoxels_a_merge_error_is_proposed_and_not_cut(lab, train, target):
    one, other = max(
        (
            [int(join[f"segment_{end}"]) for end in "ab"]
            for join in handed(lab, "joins")
            if float(join["probability"]) < 0.1
        ),
        key=lambda pair: min((target["auto"] == segment).sum() for segment in pair),
    )
    merged = target.replace(auto=np.where(target["auto"] == other, one, target["auto"]))
    proofread(write_lab(lab, train, merged, "image"))
    cut = next(cut for cut in handed(lab, "cuts")[:3] if cut["segment"] == str(one))
    voxels = (np.array(json.loads(cut[f"{end}_points_nm"])[0], int)[::-1] // 10 for end in "ab")
    assert {target["auto"][tuple(voxel)] for voxel in voxels} == {one, other}
    assert (cut["accepted"], cut["cut"]) == ("False", "False")
    cuts, saved = handed(lab, "cuts"), shutil.copy(lab / "results/lab/proofread/model.json", lab / "model.json")
    proofread(write_lab(lab, None, merged, "image"))
    assert json.loads(saved.read_text())["fragment_trees"] and handed(lab, "cuts") == cuts
    joins, study = handed(lab, "joins"), lab / "study.toml"
    proofread(write_study(lab, f"{study.read_text()}propose_cuts = false\n"))
    assert handed(lab, "joins") == joins and not (lab / "results/lab/proofread/target/cuts.csv").exists()


DECIDE = """
import sys
from connectomebench.cli import Common, app
from connectomebench.pipeline.proofread import _handovers
from connectomebench.proofread.review import Review

assert sys.argv[1] in sys.modules["connectomebench"].__file__
for step in ("proofread", "hand-over"):
    app(["step", "study.toml", "--name", step, "--workers", "1"], standalone_mode=False)
review = Review(_handovers(Common("study.toml").pipeline())[0], "Ana")
for verdict in ("yes", "no", "unsure") * 4:
    review.decide(verdict)
review.handover.write()
"""


def test_decisions_and_a_model_of_version_1_still_work(train, target, tmp_path, capsys):
    ids, numbers = np.unique(target["auto"], return_inverse=True)
    both = target.replace(other=np.random.default_rng(0).permutation(ids)[numbers])
    study, code = write_lab(lab := tmp_path / "lab", train, both, "image"), released("be41077", tmp_path / "code")
    subprocess.run([sys.executable, "-c", DECIDE, code], cwd=lab, env=os.environ | {"PYTHONPATH": code}, check=True)
    decided, old = handed(lab, "decisions"), json.loads((lab / "results/lab/proofread/model.json").read_text())
    first = max(handed(lab, "joins"), key=lambda join: float(join["probability"]))
    (lab / "model.json").write_text(json.dumps(old))
    proofread(write_lab(lab, None, both, "image"))
    assert handed(lab, "decisions") == decided and len(decided) == 12 and old["format"] == 1
    assert float(handed(lab, "joins")[0]["probability"]) == pytest.approx(float(first["probability"]), abs=1e-3)
    mapping = neurons(lab)
    assert all(mapping[int(d["segment_a"])] == mapping[int(d["segment_b"])] for d in decided if d["decision"] == "yes")
    study.write_text(study.read_text().replace(":auto", ":other"))
    proofread(study)
    assert not handed(lab, "decisions") and "12 decisions were made on another volume" in capsys.readouterr().out
    (lab / "model.json").write_text(json.dumps(old | {"profile": {}}))
    with pytest.raises(BadInputError, match="is damaged"):
        proofread(study)
