"""Work folders that the first release made, with that release's own code."""

import gzip
import json
import os
import shutil
import subprocess
import sys

import pytest
from standins.models import VLLM_FIELDS, Models
from standins.published import write_copy
from support import COPY, PRICE, TISSUE, cli, model, released, rows, scores, solver, write_study

from connectomebench.scoring.results import Results
from connectomebench.solvers.registry import PROBES

pytestmark = pytest.mark.slow

FIRST_RELEASE = "7e3a13f"
HEAD = 'name = "tiny"\nmax_edits = 2\ntasks = ["split-binary", "merge-binary"]\n' + TISSUE + COPY
"""Since that release the tissue's questions have changed, and those of the published copy have not."""
MAKE_FOLDER = """
import contextlib, sys
from connectomebench.cli import Common, app
from connectomebench.pipeline.rate import _ratings
from connectomebench.solvers.api.solvers import OpenAI

assert sys.argv[1] in sys.modules["connectomebench"].__file__
ask = OpenAI.answer_all
OpenAI.answer_all = lambda self, requests, context: () if self.batch else ask(self, requests, context)
app(["run", "study.toml", "--budget-usd", "5", "--workers", "1"], standalone_mode=False)
for page in _ratings(Common("study.toml").pipeline(), "ada"):
    page.save("1")
app(["export", "study.toml"], standalone_mode=False)
"""


@pytest.fixture(scope="module")
def server():
    with Models(fields=VLLM_FIELDS | {"prompt_cache_key"}) as models:
        yield models


@pytest.fixture(scope="module")
def made(scrap, server, tmp_path_factory):
    """It has paid replies under the name localhost, a batch that was never collected, vLLM's replies and ratings."""
    code = released(FIRST_RELEASE, tmp_path_factory.mktemp("release"))
    folder = shutil.copytree(scrap, tmp_path_factory.mktemp("old") / "lab")
    write_copy(folder / "copy")
    entries = [
        model("openai", server, price=PRICE, votes=2, base_url=server.url.replace("127.0.0.1", "localhost") + "/v1"),
        model("openai", server, price=PRICE, model="gpt-6-luna", batch=True, tasks=["split-binary"]),
        solver("vllm", model="open", tasks=["merge-binary"]),
        solver("constant"),
        solver("size-only", datasets=["copy"], name="learner"),
    ]
    write_study(folder, HEAD + "".join(entries))
    environment = os.environ | {"PYTHONPATH": code, "CONNECTOMEBENCH_VLLM_URL": f"{server.url}/v1"}
    subprocess.run([sys.executable, "-c", MAKE_FOLDER, code], cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture
def old(made, tmp_path):
    return shutil.copytree(made, tmp_path / "lab")


def reproduce(folder, *more):
    cli("reproduce", folder / "study.toml", "--out", folder, *more)
    return {(dataset, task, name): row for (dataset, task, name, _), row in scores(folder).items()}


def rebuilt(export, out):
    cli("report", export, "--out", out)
    table = (row for row in rows(out / "results/tiny-export/scores.csv") if row["value"])
    return {(row["dataset"], row["task"], row["solver"], row["metric"]): (row["value"], row["n"]) for row in table}


def test_what_still_fits_is_reused_and_the_export_rebuilds_the_old_tables(old, server, tmp_path):
    before = server.answered.total()
    found = reproduce(old, "--budget-usd", 5, "--datasets", "copy")
    assert server.answered.total() == before
    undone = {key for key, row in found.items() if key[0] == "copy" and row["n"] != "4" and key[2] not in PROBES}
    assert undone == {("copy", "merge-binary", "open")}, "vLLM is asked anew"
    theirs = rebuilt(old / "results/tiny/replies.json.gz", tmp_path / "theirs")
    ours = rebuilt(old / "results/tiny/replies-of-edition-1.1.json.gz", tmp_path / "ours")
    assert theirs.items() <= ours.items()
    assert {name for _, _, name, _ in theirs} == {"seer", "open", "constant", "learner", "human ada"}


def test_before_prep_has_run_the_old_items_still_give_their_report(old):
    cli("report", old / "study.toml", "--out", old, "--alone")
    assert {row["n"] for row in scores(old).values() if row["solver"] in ("seer", "human ada")} == {"4"}


def test_changed_questions_are_not_bought_by_surprise(old, server, tmp_path, capsys):
    before, export = server.answered.total(), old / "results/tiny/replies-of-edition-1.1.json.gz"
    reproduce(old)
    said = capsys.readouterr().out
    assert f"8 ratings are of questions that this release has changed; they are kept in {export}" in said

    found = reproduce(old, "--budget-usd", 5)
    assert server.answered.total() == before
    assert found["tissue", "split-binary", "constant"]["n"] == found["copy", "merge-binary", "seer"]["n"] == "4"
    note = found["tissue", "split-binary", "seer"]["note"]
    assert str(export) in note and "Asking anew costs about $0." in note
    kept = rebuilt(export, tmp_path / "report")
    assert {kept["tissue", "split-binary", name, "accuracy"][1] for name in ("seer", "gpt-6-luna", "human ada")} == {
        "4"
    }

    found = reproduce(old, "--budget-usd", 5)
    assert server.answered.total() == before + 2 * 8 + 4 and found["tissue", "split-binary", "seer"]["n"] == "4"
    assert json.loads((old / "work/tiny/edition.json").read_text())["earlier"] == ["1.1"]


def test_nor_are_they_after_the_study_was_edited_or_left_the_solver_out(old, server, tmp_path):
    before, text = server.answered.total(), (old / "study.toml").read_text().replace("max_edits = 2", "max_edits = 3")
    write_study(old, HEAD.replace("max_edits = 2", "max_edits = 3") + solver("constant"))
    reproduce(old)
    write_study(old, text)
    reproduce(old, "--budget-usd", 5)
    kept = rebuilt(old / "results/tiny/replies-of-edition-1.1.json.gz", tmp_path / "report")
    assert server.answered.total() == before and kept["tissue", "split-binary", "seer", "accuracy"][1] == "4"


def test_nor_after_a_run_that_still_had_the_old_items(old, server):
    write_study(old, (old / "study.toml").read_text().replace("votes = 2", "votes = 3"))
    cli("run", old / "study.toml", "--out", old, "--budget-usd", 5, "--alone", "--solvers", "seer")
    before = server.answered.total()
    found = reproduce(old, "--budget-usd", 5, "--solvers", "seer")
    assert server.answered.total() == before and "Asking anew" in found["tissue", "split-binary", "seer"]["note"]


def test_an_export_of_format_1_still_tells_a_retired_model(made, tmp_path):
    with gzip.open(made / "results/tiny/replies.json.gz") as file:
        export = json.load(file)
    export["sheets"][0]["obstacle"] = "retired on 2026-01-01"
    (tmp_path / "old.json.gz").write_bytes(gzip.compress(json.dumps(export).encode()))
    first, *others = Results.read(tmp_path / "old.json.gz").sheets
    assert export["format"] == 1 and first.is_retired and not any(sheet.is_retired for sheet in others)
