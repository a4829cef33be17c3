"""GPUs, drivers and systems that are not at hand, as each shows itself to us."""

import platform
import shutil
import subprocess
import sys

import pytest
from resnet_baseline import ResNet
from support import ROOT, make, write_study

from connectomebench.core import machine
from connectomebench.solvers.api.solvers import Vllm
from connectomebench.solvers.open_model import OpenModel

NVLM = "nvidia/NVLM-D-72B"


@pytest.fixture
def gpus(monkeypatch):
    def have(*sizes_gb, driver="580.65.06"):
        monkeypatch.setattr(machine, "_nvidia", lambda: (sizes_gb, driver))
        machine.gpus_gb.cache_clear()

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(machine, "_cuda_of_torch", lambda: machine.LOCKED_CUDA)
    yield have
    machine.gpus_gb.cache_clear()


def test_what_does_not_fit_is_left_out_before_any_download(gpus):
    gpus(80)
    assert OpenModel(model="OpenGVLab/InternVL3-8B-hf").obstacle() == ""
    assert "187 GB" in OpenModel(model="OpenGVLab/InternVL3-78B-hf").obstacle()


def test_only_the_cards_that_will_be_used_count(gpus, monkeypatch):
    gpus(80, 80, 80)
    assert "can use 2 of these 3 cards, with 160 GB" in Vllm(model=NVLM).obstacle()
    assert OpenModel(model="OpenGVLab/InternVL3-78B-hf").obstacle() == ""
    gpus(80, 80, 80, 80)
    assert Vllm(model=NVLM).obstacle() == "" and "--tensor-parallel-size=4" in Vllm(model=NVLM).server_arguments()
    gpus(80, 80, 80, 24)
    assert "96 GB" in Vllm(model=NVLM).obstacle(), "each card gets an equal share"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,3")
    gpus(80, 80, 80, 24)
    assert machine.gpus_gb() == (80, 24)


def test_an_old_driver_stops_what_needs_a_gpu_and_leaves_the_rest_to_the_cpu(gpus):
    gpus(80, 80, 80, 80, driver="570.86.10")
    for solver in (OpenModel(model="OpenGVLab/InternVL3-78B-hf"), Vllm(model=NVLM), ResNet()):
        assert "driver is 570.86.10, and CUDA 13 needs 580 or later: update" in solver.obstacle()
    small = OpenModel(model="HuggingFaceTB/SmolVLM-256M-Instruct")
    assert small.obstacle() == ResNet(recipe="quick").obstacle() == "" and "the CPU" in small.needs()


def test_the_locked_cuda_is_the_lock_files():
    assert f"nvidia-cudnn-cu{machine.LOCKED_CUDA}==" in (ROOT / "docker/locks/torch.txt").read_text()


@pytest.mark.parametrize(
    ("macos", "processor", "works"), [("15.1", "x86_64", False), ("13.6", "arm64", False), ("14.0", "arm64", True)]
)
def test_a_mac_without_torch_says_so(monkeypatch, macos, processor, works):
    monkeypatch.setattr(platform, "mac_ver", lambda: (macos, (), processor))
    monkeypatch.setattr(platform, "machine", lambda: processor)
    monkeypatch.setenv("CONNECTOMEBENCH_INSTALLS", "1")
    said = machine.missing_extra("open", "no_torch_here")
    assert said == "" if works else "torch has no build for an Intel Mac" in said


def test_podman_falls_back_to_the_local_runner(tmp_path):
    shim = '#!/bin/sh\ncase $1 in --version) echo "podman version 5.2.2";; info) exit 125;; esac'
    write_study(tmp_path, shim, "docker").chmod(0o755)
    path = f"{tmp_path}:/usr/bin:/bin"
    assert make("runner", PATH=path).startswith("Runner: local (.venv)\nThe docker command here is Podman's")
    assert "Podman's; use RUNNER=local" in make("runner", "RUNNER=docker", PATH=path, code=2)


@pytest.fixture
def installs(tmp_path):
    """A checkout whose pip only notes the lock files that it is given."""
    for name in ("Makefile", "pyproject.toml", "scripts", "docker"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    script = f'#!/bin/sh\ncase $2 in pip) echo "$@" >>{tmp_path}/log;; *) echo "${{NO_TORCH:-}}";; esac'
    write_study(tmp_path / ".venv/bin", script, "python").chmod(0o755)
    (tmp_path / ".venv/bin/connectomebench").symlink_to(shutil.which("connectomebench", path=f"{sys.prefix}/bin"))

    def installed(*arguments, **options):
        (tmp_path / "log").write_text("")
        make(*arguments, "RUNNER=local", folder=tmp_path, **options)
        return [
            word.removeprefix("docker/locks/")[:-4] for word in (tmp_path / "log").read_text().split() if ".txt" in word
        ]

    return installed


@pytest.mark.slow
def test_a_run_installs_only_what_its_stages_need(installs, lab):
    study = write_study(lab, (lab / "study.toml").read_text() + '[[solvers]]\nkind = "openai"\nmodel = "gpt-6-luna"')
    assert installs("eval-api", f"STUDY={study}", f"OUT={lab}") == ["build", "core"]
    (lab / "work/tiny/items/tissue.json").unlink()
    min((lab / "work/tiny/pictures").rglob("*.png")).unlink()
    assert installs("eval-api", f"STUDY={study}", f"OUT={lab}") == ["prep", "render"]
    assert installs("prep", "STUDY=rebuild", f"OUT={lab}", HOME=lab, code=2) == ["cave"]
    assert "torch" not in (locks := installs("install", NO_TORCH="it is an Intel Mac")) and "tools" in locks
    assert installs("install") == ["dev"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "locks"),
    [
        ("x86_64-manylinux_2_28", "dev"),
        ("aarch64-manylinux_2_28", "dev"),
        ("x86_64-apple-darwin", "build core prep cave render api cluster review tools"),
        ("aarch64-apple-darwin", "build core prep cave render api cluster review tools"),
    ],
)
def test_the_locks_have_wheels_for_glibc_2_28_and_macos_13(system, locks, tmp_path, monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "13.0")
    options = ["--dry-run", "--no-deps", "--only-binary=:all:", f"--python-platform={system}", f"--target={tmp_path}"]
    options.append("--no-binary=atomicwrites")  # Neuroglancer needs it. It has no wheel, and is plain Python.
    if system.startswith("aarch64-manylinux"):
        options.append("--no-binary=neuroglancer")  # As docs/architecture.md says.
    files = [f"--requirements={ROOT}/docker/locks/{name}.txt" for name in locks.split()]
    done = subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", *options, *files], capture_output=True, text=True
    )
    assert done.returncode == 0 and "+ vtk==" in done.stderr and "pymeshlab" not in done.stderr, done.stderr
