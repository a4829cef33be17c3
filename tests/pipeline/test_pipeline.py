import json
import shutil
import subprocess
import sys
import tracemalloc

import pytest
from PIL import Image
from support import SMALL, cli, items, make, rows, scores, solver, tiny, write_study

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.records import VIEWS
from connectomebench.core.workspace import Workspace
from connectomebench.public import Answerer, Reply
from connectomebench.scoring.results import Results
from connectomebench.sources import load_study
from connectomebench.tasks.questions import Questions, swap


@pytest.mark.parametrize("protocol", ["strict", "paper"])
@pytest.mark.slow
def test_a_solver_given_the_right_answers_scores_one(scrap, tmp_path, monkeypatch, protocol):
    lab = shutil.copytree(scrap, tmp_path / "lab")
    study = write_study(lab, f'protocol = "{protocol}"\n' + SMALL + solver("constant"))
    cli("render", study, "--out", lab)
    questions = Questions(Workspace(load_study(study), lab))
    key = {
        (item.task, questions.pose(item, "", swapped).options): swap(item.answer) if swapped else item.answer
        for item in items(study, lab)
        for swapped in {False, len(item.scenes) == 2}
    }

    class Oracle(Answerer):
        def answer(self, question):
            return Reply.answering(key[question.task, question.options])

    monkeypatch.setattr("connectomebench.evaluate.cells.make_solver", lambda study, spec: Oracle())
    cli("reproduce", study, "--out", lab)
    assert [
        row["value"] for metric in ("accuracy", "balanced_accuracy") for row in scores(lab, metric=metric).values()
    ] == ["1.0"] * 10


@pytest.mark.page
def test_a_second_run_does_no_work_and_the_manifest_names_the_inputs(lab, capsys):
    study = tiny(lab, solver("constant"), solver("size-only"))
    for _ in range(2):
        cli("reproduce", study, "--out", lab)
    assert capsys.readouterr().out.strip().endswith("results/tiny/report.html")
    second = rows(lab / "telemetry/tiny/stages.csv")[-4:]
    assert [(row["stage"], row["done"], row["outcome"]) for row in second] == [
        (stage, "0", "ok") for stage in ("prep", "render", "baseline-cpu", "report")
    ]
    manifest = json.loads((lab / "results/tiny/manifest.json").read_text())
    assert len(manifest["inputs"]["tissue"]["automatic"]) == 64 and manifest["study"]["seed"] == 42
    assert manifest["stages"]["render"]["versions"]["vtk"] and manifest["hardware"]["cores"]


def test_a_selection_runs_only_itself_and_a_misspelt_one_is_named(lab):
    study = tiny(lab, solver("constant"), solver("size-only"))
    cli(
        "reproduce",
        study,
        "--out",
        lab,
        "--solvers",
        "Constant",
        "--tasks",
        "split-binary, segment-type",
        "--datasets",
        "tissue",
    )
    assert [key for key, row in scores(lab).items() if row["value"]] == [("tissue", "split-binary", "constant", "none")]
    with pytest.raises(BadInputError, match="did you mean 'size-only'"):
        cli("plan", study, "--solvers", "sizeonly")


@pytest.mark.parametrize(
    "arguments", [["--help"], ["plan", "demo"], ["plan", "paper"], ["plan", "rebuild"]], ids=" ".join
)
def test_help_and_plan_import_nothing_heavy(tmp_path, arguments):
    script = (
        f"import sys; from connectomebench.cli import app; app({arguments}, standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    heavy = {
        "torch",
        "vtkmodules",
        "sklearn",
        "scipy",
        "matplotlib",
        "pandas",
        "openai",
        "anthropic",
        "huggingface_hub",
    }
    assert not heavy & set(loaded.splitlines()[-1].split())


def test_a_changed_file_takes_its_old_scores_out_of_the_report_and_stops_an_export(lab):
    study = tiny(lab, solver("constant", tasks=["segment-type"]))
    cli("run", study, "--out", lab)
    (lab / "labels.csv").write_text("segment_id,file,label\n1,1.ply,nucleus\n")
    cli("report", study, "--out", lab, "--datasets", "tissue")
    (row,) = scores(lab).values()
    assert not row["value"] and "has not been prepared" in row["note"]
    with pytest.raises(BenchError, match="objects has not been prepared"):
        cli("export", study, "--out", lab)


def test_plan_names_a_missing_file(tmp_path):
    cli("init", tmp_path / "study.toml")
    with pytest.raises(BenchError, match="does not exist"):
        cli("plan", tmp_path / "study.toml", "--out", tmp_path)


@pytest.mark.slow
def test_verify_names_a_changed_item_picture_and_score(lab, capsys):
    study = tiny(lab, solver("constant"))
    verify = ("verify", study, "--out", lab, "--reference", lab / "reference")
    cli("reproduce", study, "--out", lab)
    cli(*verify, "--update")
    cli(*verify)

    def fails(words):
        capsys.readouterr()
        with pytest.raises(BenchError, match="differ"):
            cli(*verify)
        assert words in capsys.readouterr().out

    for name, old, new, words in (
        ("work/tiny/items/tissue.json", '"answer":"1"', '"answer":"-1"', "item tissue/join-"),
        (
            "results/tiny/scores.csv",
            "accuracy,0.5,",
            "accuracy,0.6,",
            "score tissue/split-binary/constant/none/accuracy differs",
        ),
        ("results/tiny/scores.csv", "accuracy,0.5,", "accuracy,,", "did not run"),
    ):
        before = (lab / name).read_text()
        (lab / name).write_text(before.replace(old, new, 1))
        fails(words)
        (lab / name).write_text(before)

    store, item = Workspace(load_study(study), lab).pictures, items(study, lab)[0]
    paths = [store.path(item.scenes[0], view) for view in VIEWS]
    Image.open(paths[0]).rotate(180).save(paths[0])
    fails(f"picture tissue/{item.id} did not run, or is missing or damaged")
    store.add(item.scenes[0], [path.read_bytes() for path in paths])
    fails(f"picture tissue/{item.id} differs")


@pytest.mark.slow
def test_make_says_its_runner_and_stops_on_a_failed_stage(lab):
    said = make("report", f"STUDY={tiny(lab, solver('constant'))}", f"OUT={lab}", "RUNNER=local")
    assert said.startswith("Runner: local") and len(scores(lab)) == 5
    (lab / "tissue.npz").write_text("damaged")
    said = make("report", f"STUDY={lab}/study.toml", f"OUT={lab}", "RUNNER=local", code=2)
    assert "tissue.npz:automatic cannot be read" in said and "tiny: render" not in said
    assert rows(lab / "telemetry/tiny/stages.csv")[-1]["outcome"] == "failed"


@pytest.mark.slow
def test_make_starts_the_stages_only_while_there_is_work(lab):
    def starts_render():
        said = make("reproduce", f"STUDY={lab}/study.toml", f"OUT={lab}", "RUNNER=local")
        assert said.count("Runner:") == 1 and "report.html" in said.splitlines()[-1]
        return "tiny: render" in said

    tiny(lab, solver("constant"))
    assert not starts_render()
    min((lab / "work/tiny/pictures").rglob("*.png")).unlink()
    assert starts_render() and not starts_render()


def test_env_files_are_read_as_data_and_never_grant_a_budget(tmp_path):
    from support import ROOT

    (tmp_path / ".env").write_text('\ufeffexport A = "x $(touch ran)" # note\r\nB=y  # note\r\nC=file\nBUDGET_USD=9')
    script = f'source {ROOT}/scripts/common.sh; echo "$A|$B|$C|$BUDGET_USD"'
    said = subprocess.run(
        ["/bin/bash", "-c", script], cwd=tmp_path, env={"C": "set"}, capture_output=True, text=True
    ).stdout
    assert said == "x $(touch ran)|y|set|\n" and not (tmp_path / "ran").exists()


def test_a_small_export_is_read_in_little_memory(lab):
    cli("run", study := tiny(lab, solver("constant")), "--out", lab)
    cli("export", study, "--out", lab)
    tracemalloc.start()
    sheets, (_, peak) = Results.read(lab / "results/tiny/replies.json.gz").sheets, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(sheets) == 5 and peak < 10**8
