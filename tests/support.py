"""What the tests share."""

import csv
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from connectomebench.cli import app
from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
COMMAND = Path(sys.executable).with_name("connectomebench")

TISSUE = """
[[datasets]]
name = "tissue"
source = "volumes"
species = "mouse"
synthetic = true
automatic = "tissue.npz:automatic"
proofread = "tissue.npz:proofread"
axes = "zyx"
voxel_nm = { x = 32, y = 32, z = 40 }
min_piece_um3 = 0.01
"""
OBJECTS = """
[[datasets]]
name = "objects"
source = "meshes"
species = "mouse"
synthetic = true
labels = "labels.csv"
"""
HEAD = 'name = "tiny"\naudit = false\n'
"""The probes take seconds, so only their own tests have them."""
EM = 'image = "em.npy"\n'
TINY = HEAD + "max_edits = 8\n" + TISSUE + EM + OBJECTS
SMALL = HEAD + "max_edits = 3\n" + TISSUE + OBJECTS
COPY = '[[datasets]]\nname = "copy"\nsource = "published"\nspecies = "mouse"\nfolder = "copy"\n'
PRICE = {"input": 2.0, "cached": 0.5, "output": 8.0}
IMPATIENT = """
from connectomebench import cli
from connectomebench.core import retries
retries.FIRST_WAIT_S = retries.LONGEST_WAIT_S = 0.001
cli.main()
"""


def need(condition, reason):
    """Skips where something is missing, except under .ci/run, which provides everything."""
    if not condition:
        (pytest.fail if os.environ.get("NO_SKIPS") else pytest.skip)(reason)


def shared(name):
    need((SHARED / name).exists(), f"../shared/{name} is absent")
    return SHARED / name


def released(commit, folder):
    """Unpacks that release, and gives its PYTHONPATH."""
    archive = subprocess.run(["git", "archive", commit, "src", "pyproject.toml"], cwd=ROOT, capture_output=True)
    need(archive.returncode == 0, f"this checkout lacks the commit {commit}")
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    groups = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [line for group, own in groups.items() for line in (f"[{group}]", *map(" = ".join, own.items()))]
    write_study(folder / "src/connectomebench-0.1.0.dist-info", "\n".join(lines), "entry_points.txt")
    write_study(folder / "src/connectomebench-0.1.0.dist-info", "Name: connectomebench\nVersion: 0.1.0", "METADATA")
    return str(folder / "src")


def write_study(folder, text, name="study.toml"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def solver(kind, **keys):
    """A [[solvers]] entry. Python's repr is TOML for all but booleans and tables."""
    lines = (f"{key} = {str(value).lower() if isinstance(value, bool) else repr(value)}" for key, value in keys.items())
    text = "\n".join(line.replace("':", "' =") for line in lines)
    return f"\n[[solvers]]\nkind = '{kind}'\n{text}\n"


def tiny(lab, *solvers):
    return write_study(lab, TINY + "".join(solvers))


def proofreading_study(folder, keys='train_on = ["tissue"]', rest="", solvers=""):
    """`rest` lies at an offset, has ids of 19 digits, and has no truth."""
    target = (
        '[[datasets]]\nname = "rest"\nsource = "volumes"\nspecies = "mouse"\nautomatic = "rest.npz:automatic"\n'
        'axes = "zyx"\nvoxel_nm = { x = 32, y = 32, z = 40 }\nautomatic_offset = { x = 1000, y = -200, z = 30 }\n'
    )
    table = f'\n[proofread]\ndatasets = ["rest"]\n{keys}\n'
    return write_study(folder, f"{HEAD}max_edits = 24\n{TISSUE}{target}{rest}{table}{solvers}")


def small_study(scrap, folder, *solvers):
    """A copy of the smallest phantom, for tests that prepare and draw it themselves."""
    return write_study(shutil.copytree(scrap, folder / "small"), SMALL + "".join(solvers))


def api_study(folder, *solvers, protocol="strict"):
    return write_study(folder, f'{HEAD}protocol = "{protocol}"\n{COPY}{"".join(solvers)}')


def model(kind, server, **keys):
    return solver(kind, **{"model": "seer", "base_url": server.url + "/v1" * (kind == "openai")} | keys)


def run(folder, *solvers, budget=None, protocol="strict"):
    """These solvers' scores on the published stand-in."""
    study = api_study(folder, *solvers, protocol=protocol)
    cli("reproduce", study, "--out", folder, *(["--budget-usd", budget] if budget else []))
    return scores(folder)


def cli(*arguments):
    """In this process, so errors arrive as exceptions."""
    app(list(map(str, arguments)), standalone_mode=False)


def start(*arguments, impatient=False, **environment):
    """An impatient command hardly waits between retries."""
    return subprocess.Popen(
        [*([sys.executable, "-c", IMPATIENT] if impatient else [COMMAND]), *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@contextmanager
def serving(study):
    """Gives the address of its rating page."""
    process = start("rate", study, "--out", study.parent, "--port", 0)
    try:
        url = next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line)))
        assert [link.laddr.ip for link in psutil.Process(process.pid).net_connections()] == ["127.0.0.1"]
        yield url
    finally:
        process.kill()
        process.communicate()


def command(*arguments, code=0, **environment):
    """As a user would. Returns all that it printed."""
    process = start(*arguments, **environment)
    said = process.communicate()[0]
    assert process.returncode == code and "Traceback" not in said, said
    return said


def make(*arguments, code=0, folder=ROOT, **environment):
    done = subprocess.run(
        ["make", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == code and "Traceback" not in done.stdout, done.stdout
    return done.stdout


def wait_until(condition, process=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline and (not process or process.poll() is None), (
            process and process.stdout.read()
        )
        time.sleep(0.01)


def kill_when(condition, process):
    wait_until(condition, process)
    process.kill()
    process.communicate()


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def scores(out, name="tiny", metric="accuracy"):
    found = rows(out / "results" / name / "scores.csv")
    return {
        (row["dataset"], row["task"], row["solver"], row["prompt"]): row for row in found if row["metric"] == metric
    }


def datasets(study, out):
    workspace = Workspace(load_study(study), out)
    return [workspace.load_dataset(spec) for spec in workspace.study.datasets]


def items(study, out, task=None):
    return [item for dataset in datasets(study, out) for item in dataset.items if task in (None, item.task)]


def snemi_study(folder, protocol="strict", more="", solvers=""):
    volume = shared("data/snemi3d/snemi3d_train.npz")
    dataset = (
        '[[datasets]]\nname = "snemi3d"\nsource = "volumes"\nspecies = "mouse"\naxes = "zyx"\n'
        f'automatic = "{volume}:auto"\nproofread = "{volume}:truth"\nvoxel_nm = {{ x = 18, y = 18, z = 30 }}\n'
    )
    return write_study(folder, f'name = "snemi3d"\nprotocol = "{protocol}"\n{more}\n{dataset}{solvers}')
