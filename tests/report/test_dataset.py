"""The exported dataset, and answers to it that come back."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import combinations

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standins.models import Models, by_hash
from support import ROOT, cli, items, model, rows, scores, solver, tiny

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.geometry import Box
from connectomebench.core.records import Dataset, Item, Scene, Task
from connectomebench.tasks.splits import SPLITS, entries

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="session")
def exported_once(drawn, once):
    def export(folder):
        shutil.copytree(drawn, folder)
        cli("dataset", tiny(folder, solver("size-only", tasks=["split-binary"])), "--out", folder)

    return once("exported", export)


@pytest.fixture
def exported(exported_once, tmp_path):
    return shutil.copytree(exported_once, tmp_path / "lab")


def split(lab, name):
    return pd.read_parquet(lab / f"results/tiny/dataset/{name}.parquet").drop(columns="images")


def give(lab, path):
    cli("score", lab / "study.toml", "--out", lab, "--answers", path)
    return {key[1]: row for key, row in scores(lab).items() if key[2] == path.stem}


def load(lab):
    import datasets

    return datasets.load_dataset(str(lab / "results/tiny/dataset"), cache_dir=lab / "cache")


def test_the_datasets_library_opens_it_whole_or_in_shards_with_decoded_pictures(exported, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    whole, card = load(exported), (exported / "results/tiny/dataset/README.md").read_text()
    kept, total = map(int, re.search(r"\*\*(\d+) of (\d+)\*\*", card).groups())
    assert sum(map(len, whole.values())) == kept >= 2 * total / 3 and total == len(
        items(exported / "study.toml", exported)
    )
    assert all(words in card for words in ("synthetic", "size-only", "arXiv:2511.05542", "**strict**"))
    for row in whole["test"]:
        assert [image.size for image in row["images"]] == [(1024, 1024)] * (6 if "choice" in row["task"] else 3)
        assert re.fullmatch(r"q[0-9a-f]{15}", row["id"]) and row["answer"] in row["allowed"]
    monkeypatch.setattr("connectomebench.report.dataset.SHARD_BYTES", 500_000)
    cli("dataset", exported / "study.toml", "--out", exported)
    assert not (exported / "results/tiny/dataset/train.parquet").exists()
    assert list(load(exported)["train"]["id"]) == list(whole["train"]["id"])


@given(st.lists(st.lists(st.integers(0, 60), min_size=3, max_size=3), min_size=1, max_size=60), st.integers(0, 9))
def test_no_neuron_segment_or_edit_is_in_two_splits(edits, seed):
    scene = Scene((), Box((0, 0, 0), (1, 1, 1)))
    made = [
        Item(f"{n}/{task}", task, (scene,), "1", str(n), f"n{own}", (f"s{segment}",), neurons=(f"n{other}",))
        for n, (own, other, segment) in enumerate(edits)
        for task in (Task.SPLIT_BINARY, Task.SPLIT_CHOICE)
    ]
    shown, found = defaultdict(set), entries([Dataset("d", "mouse", "", items=tuple(made))], seed)
    for entry in found:
        shown[entry.split] |= {entry.item.edit, entry.item.neuron, *entry.item.neurons, *entry.item.segments}
    assert len({entry.id for entry in found}) == len(made) and shown["train"]
    assert all(shown[one].isdisjoint(shown[other]) for one, other in combinations(SPLITS, 2))


def test_two_boxes_of_one_brain_in_two_files_put_no_neuron_in_two_splits():
    scene = Scene((), Box((0, 0, 0), (1, 1, 1)))
    made = tuple(Item(f"{n}/yes", Task.SPLIT_BINARY, (scene,), "1", str(n), f"n{n}") for n in range(40))
    boxes = [Dataset(name, "mouse", "", {"proofread": f"hash of {name}"}, made) for name in ("left", "right")]
    splits = defaultdict(set)
    for entry in entries(boxes, 0):
        splits[entry.item.neuron].add(entry.split)
    assert set(map(tuple, splits.values())) == {(name,) for name in SPLITS}


WRITERS = {
    "plain.csv": lambda table, path: table.to_csv(path),
    "excel.csv": lambda table, path: table.rename(columns=str.upper).to_csv(path, sep=";", encoding="utf-8-sig"),
    "lines.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "frame.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_answers_from_elsewhere_get_the_accuracy_that_their_maker_computes(exported, name):
    test = split(exported, "test")
    guesses = test.allowed.str[0]
    replies = [guess if n % 2 else f"I think so. <ANSWER>{guess}</ANSWER>" for n, guess in enumerate(guesses)]
    WRITERS[name](test[["id", "answer"]].assign(reply=replies, probability=0.75), path := exported / name)
    expected = (guesses == test.answer).groupby(test.task).mean().to_dict()
    found = give(exported, path)
    assert {task: float(row["value"]) for task, row in found.items() if row["value"]} == pytest.approx(
        expected, abs=1e-4
    )
    path.unlink()
    cli("report", exported / "study.toml", "--out", exported)
    assert {key[1]: row for key, row in scores(exported).items() if key[2] == path.stem} == found


def test_only_the_test_split_is_scored_and_its_missing_answers_are_counted(exported):
    test, train = (split(exported, name).query("task == 'split-binary'") for name in ("test", "train"))
    wrong = test.assign(answer=test.answer.map({"1": "-1", "-1": "1"}))
    pd.concat([wrong[1:], train])[["id", "answer"]].to_csv(path := exported / "mine.csv")
    row = give(exported, path)["split-binary"]
    assert (row["value"], int(row["n"]), row["n_failed"]) == ("0.0", len(test) - 1, "1")
    assert f"outside the test split ({len(train)})" in row["note"]
    train[["id", "answer"]].to_csv(path)
    with pytest.raises(BenchError, match="no answer to this task's test split"):
        give(exported, path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,reply\n{id},1\nq123,1\n", "has no item q123"),
        ("id,reply\n{id},1\n{id},-1\n", "more than one row for {id}"),
        ("id,answer,prompt\n{id},1,Is it?\n", "has no column reply"),
        ("id,reply,probability\n{id},1,75\n", "probability is 75"),
        ("name,reply\n{id},1\n", "id"),
    ],
)
def test_a_bad_file_of_answers_is_refused_by_name(exported, text, message):
    first = split(exported, "test").id[0]
    (path := exported / "mine.csv").write_text(text.format(id=first))
    with pytest.raises(BadInputError, match=message.format(id=first)):
        give(exported, path)


@pytest.mark.slow
def test_inspect_gets_the_same_accuracy_from_the_same_model(exported):
    uv, python = [sys.executable, "-m", "uv", "-q"], exported / "venv/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, exported / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "-r", ROOT / "docker/locks/inspect.txt"], check=True)
    example = ROOT / "examples/inspect_task.py"

    def whatever_the_order(text, pngs):
        """We ask a choice in both orders, and the export has one."""
        return f"<answer>{1 + (pngs[:5] > pngs[5:])}</answer>" if len(pngs) == 10 else by_hash(text, pngs)

    def complete(message):
        message |= {"model": "seer", "id": "1"}
        message["usage"]["total_tokens"] = message["usage"]["prompt_tokens"] + message["usage"]["completion_tokens"]

    with Models(whatever_the_order, quirk=complete) as server:
        arguments = ["-T", f"folder={exported}/results/tiny/dataset", "--model", "openai-api/local/seer"]
        keys = {"LOCAL_BASE_URL": f"{server.url}/v1", "LOCAL_API_KEY": "none", "PYTHONPATH": str(ROOT / "src")}
        subprocess.run(
            [
                python.with_name("inspect"),
                "eval",
                shutil.copy(example, exported).rpartition("/")[2],
                *arguments,
                "--log-format=json",
            ],
            cwd=exported,
            env=os.environ | keys | {"HOME": str(exported)},
            check=True,
        )
        by_inspect = set(server.answered)
        cli("reproduce", tiny(exported, model("openai", server)), "--out", exported)
    test, (log,) = set(split(exported, "test").id), exported.glob("logs/*.json")
    ours = pd.DataFrame(rows(exported / "results/tiny/predictions.csv")).query("id in @test")
    metrics = json.loads(log.read_text())["results"]["scores"][0]["metrics"]
    assert len(by_inspect) == len(test) and all(server.answered[key] == 2 for key in by_inspect)
    for (dataset, task), group in ours.groupby(["dataset", "task"]):
        assert metrics[f"{dataset}, {task}"]["value"] == pytest.approx(group.correct.astype(float).mean())


@pytest.mark.slow
def test_the_example_classifier_gets_the_accuracy_that_it_computed_itself(exported):
    program = [
        sys.executable,
        ROOT / "examples/classifier.py",
        exported / "results/tiny/dataset",
        exported / "mine.csv",
    ]
    said = subprocess.check_output(
        program, text=True, env=os.environ | {"HF_HOME": str(exported), "HF_HUB_OFFLINE": "1"}
    )
    own = float(re.search(r"tissue +([\d.]+)", said)[1])
    assert float(give(exported, exported / "mine.csv")["split-binary"]["value"]) == pytest.approx(own, abs=1e-4)
