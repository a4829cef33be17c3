"""The package as a stranger gets it."""

import json
import random
import shutil
import subprocess
import sys

import pytest
from support import ROOT, cli, command, scores, solver, tiny

PIP = [sys.executable, "-m", "pip", "-q"]
PROGRAM = "venv/bin/connectomebench"
LEARNERS = ("geometry", "size-only", "resnet-quick")
SHUFFLES = 3
"""Folds train on each other's items, so one shuffle's score varies more than a coin's."""

pytestmark = pytest.mark.slow


def test_a_solver_in_another_package_registers_itself_and_is_scored(lab):
    source = shutil.copytree(ROOT / "examples/my_solver", lab / "source")
    subprocess.run(
        [*PIP, "install", "--no-deps", "--no-build-isolation", "--no-index", "--target", lab / "site", source],
        check=True,
    )
    gaps = {"always": 10**9, "never": -1}
    command(
        "reproduce",
        tiny(lab, *(solver("touching", name=name, tasks=["split-binary"], max_gap_nm=nm) for name, nm in gaps.items())),
        "--out",
        lab,
        PYTHONPATH=lab / "site",
    )
    found = scores(lab, metric="true_positive_rate").values()
    assert [(row["solver"], row["value"], row["n"]) for row in found] == [
        ("always", "1.0", "16"),
        ("never", "0.0", "16"),
    ]


@pytest.fixture(scope="module")
def plain(once):
    """The wheel with no extra, at the locked versions, and the demo that it ran."""

    def install_and_run(folder):
        subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT], check=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        locked = (ROOT / "docker/locks/dev.txt").read_text().splitlines()
        (folder / "pins.txt").write_text("\n".join(line.removesuffix("\\") for line in locked if "==" in line))
        install(folder, "-c", folder / "pins.txt", *folder.glob("*.whl"))
        subprocess.run([folder / PROGRAM, "reproduce", "demo"], cwd=folder, check=True)

    return once("demo", install_and_run)


def install(folder, *arguments):
    subprocess.run([*PIP, "--python", folder / "venv/bin/python", "install", "--no-compile", *arguments], check=True)


def test_a_plain_install_runs_the_demo_and_names_missing_extras(plain):
    found = scores(plain, "demo")
    for (_, _, name, _), row in found.items():
        assert "'open' extra" in row["note"] if name == "resnet-quick" else int(row["n"]) >= 40
    assert all(
        float(found["phantom", task, "size-only", "none"]["value"]) <= 0.62 for task in ("split-binary", "merge-binary")
    )

    verify = [plain / PROGRAM, "verify", "demo", "--reference", ROOT / "results/reference"]
    said = subprocess.run(verify, cwd=plain, capture_output=True, text=True).stdout
    assert said and all("resnet-quick" in line for line in said.splitlines()), said

    install(plain, "--no-deps", "--force-reinstall", f"git+file://{ROOT}")
    said = subprocess.run([plain / PROGRAM, "prep", "rebuild"], cwd=plain, capture_output=True, text=True)
    assert said.returncode == 1 and "'cave' extra" in said.stderr


def test_with_the_demos_labels_shuffled_no_learner_beats_chance(plain, tmp_path, download):
    download("timm/resnet50.a1_in1k")
    assert float(scores(plain, "demo")["phantom", "split-binary", "geometry", "none"]["ci_low"]) > 0.7
    path = shutil.copytree(plain / "work", tmp_path / "work") / "demo/items/phantom.json"
    dataset = json.loads(path.read_text())
    chosen = [item for item in dataset["items"] if item["task"] == "split-binary"]
    answers, found = [item["answer"] for item in chosen], {name: [] for name in LEARNERS}
    for seed in range(SHUFFLES):
        for item, answer in zip(chosen, random.Random(seed).sample(answers, len(chosen)), strict=True):
            item["answer"] = answer
        path.write_text(json.dumps(dataset))
        cli("reproduce", "demo", "--out", tmp_path, "--tasks", "split-binary", "--solvers", ",".join(LEARNERS))
        for name, values in found.items():
            values.append(float(scores(tmp_path, "demo")["phantom", "split-binary", name, "none"]["value"]))
    for values in found.values():
        assert sum(values) / SHUFFLES - 0.5 < 3 * (0.25 / (SHUFFLES * len(chosen))) ** 0.5
