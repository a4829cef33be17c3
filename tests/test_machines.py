"""GPUs, drivers and systems that are not at hand, as each shows itself to us."""

import platform
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pynvml
import pytest
import yaml
from resnet_baseline import ResNet
from standins.models import Models
from support import ROOT, cli, command, make, model, proofreading_study, scores, solver, write_study

from connectomebench.core import machine
from connectomebench.proofread.learn import trees
from connectomebench.public import UnavailableError
from connectomebench.solvers.hosted.solvers import Vllm
from connectomebench.solvers.local.model import OpenModel
from connectomebench.telemetry.probes import gpu_usage

NVLM, INTERNVL = "nvidia/NVLM-D-72B", "OpenGVLab/InternVL3-8B-hf"
P100, V100, A100, L4 = (6, 0), (7, 0), (8, 0), (8, 9)
LOCKED = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def gpus(monkeypatch):
    """A fake NVML. Card n is n * 10% busy, with n GB in use. One of 0 GB does not report its memory."""

    def have(*sizes_gb, driver="580.65.06", kinds=(A100,) * 4, architectures=LOCKED):
        def memory(n):
            if not sizes_gb[n]:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            return SimpleNamespace(total=sizes_gb[n] * 1e9, used=n * 1e9)

        answers = {
            "Init": lambda: None,
            "SystemGetDriverVersion": lambda: driver,
            "DeviceGetCount": lambda: len(sizes_gb),
            "DeviceGetHandleByIndex": lambda n: n,
            "DeviceGetMemoryInfo": memory,
            "DeviceGetCudaComputeCapability": lambda n: kinds[n],
            "DeviceGetUUID": lambda n: f"GPU-{n}abc",
            "DeviceGetUtilizationRates": lambda n: SimpleNamespace(gpu=10 * n),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", answer)
        monkeypatch.setattr(machine, "_architectures_of_torch", lambda: architectures)
        machine._nvidia.cache_clear()

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(machine, "_cuda_of_torch", lambda: machine.LOCKED_CUDA)
    yield have
    machine._nvidia.cache_clear()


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
    for large in (OpenModel(model="OpenGVLab/InternVL3-78B-hf"), Vllm(model=NVLM), ResNet()):
        assert "driver is 570.86.10, and CUDA 13 needs 580 or later: update" in large.obstacle()
    small = OpenModel(model="HuggingFaceTB/SmolVLM-256M-Instruct")
    assert small.obstacle() == ResNet(recipe="quick").obstacle() == "" and "the CPU" in small.needs()


@pytest.mark.parametrize("kind", [P100, V100])
def test_a_card_that_torch_has_no_code_for_leaves_the_work_to_the_cpu(gpus, kind):
    gpus(32, kinds=[kind])
    for large in (OpenModel(model=INTERNVL), Vllm(model=INTERNVL), ResNet()):
        assert f"no code for a GPU of compute capability {kind[0]}.0" in large.obstacle()
    small = OpenModel(model="HuggingFaceTB/SmolVLM-256M-Instruct")
    assert small.obstacle() == "" and "the CPU" in small.needs() and not machine.torch_has_gpu()
    gpus(32, kinds=[kind], architectures=["sm_60", "sm_70"])
    assert OpenModel(model=INTERNVL).obstacle() == Vllm(model=INTERNVL, image="older").obstacle() == ""


def test_an_old_card_does_not_cost_the_new_one_and_a_torch_without_cuda_has_none(gpus):
    gpus(32, 24, kinds=[V100, L4])
    assert machine.torch_has_gpu() and machine.gpus_gb() == (24,)
    gpus(80, architectures=[])
    assert "built without CUDA" in ResNet().obstacle()


@pytest.mark.parametrize(
    ("kinds", "architectures", "usable"),
    [([V100], LOCKED, []), ([P100, L4], LOCKED, [1]), ([(13, 0)], LOCKED, []), ([(13, 0)], ["compute_120"], [0])],
)
def test_torch_is_asked_which_cards_it_has_code_for(monkeypatch, kinds, architectures, usable):
    cuda = SimpleNamespace(is_available=lambda: True, device_count=lambda: len(kinds))
    cuda.get_device_capability, cuda.get_arch_list = kinds.__getitem__, lambda: architectures
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, version=SimpleNamespace(hip=None)))
    assert machine.torch_gpus() == usable


@pytest.mark.parametrize(
    ("visible", "sizes", "usage"),
    [
        ("3", (24,), (30, 3000)),
        ("GPU-2a, 1", (40, 16), (15, 3000)),
        ("0,-1,3", (80,), (0, 0)),
        ("", (), (None, None)),
    ],
)
def test_the_visible_cards_are_the_ones_counted_and_logged(gpus, monkeypatch, visible, sizes, usage):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    gpus(80, 16, 40, 24)
    assert (machine.gpus_gb(), gpu_usage()) == (sizes, usage)


def test_a_card_that_reports_no_memory_shares_the_machines(gpus, monkeypatch):
    gpus(0)
    assert (machine.gpus_gb(), gpu_usage()) == ((machine.memory_gb(),), (0, None))
    monkeypatch.setenv("CONNECTOMEBENCH_GPUS_MIB", "[N/A]\n[Not Supported]\n1000")
    gpus()
    assert machine.gpus_gb() == (machine.memory_gb(), machine.memory_gb(), 1.048576)


def test_vllm_posts_no_usage_statistics():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert services["vllm"]["environment"]["VLLM_NO_USAGE_STATS"] == "1"


@pytest.fixture
def no_openmp(monkeypatch, tmp_path):
    write_study(tmp_path / "site", "raise OSError('dlopen: Library not loaded: @rpath/libomp.dylib')", "lightgbm.py")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    trees.missing_openmp.cache_clear()
    yield
    trees.missing_openmp.cache_clear()


@pytest.mark.parametrize(("system", "mend"), [("Darwin", "brew install libomp"), ("Linux", "apt-get install libgomp1")])
def test_without_openmp_proofreading_says_what_to_install(no_openmp, monkeypatch, tmp_path, system, mend):
    monkeypatch.setattr(platform, "system", lambda: system)
    for goal in ("proofread", "review"):
        with pytest.raises(UnavailableError, match=f"^LightGBM needs OpenMP: run {mend}"):
            cli(goal, proofreading_study(tmp_path), "--out", tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it hides Linux's library")
def test_the_real_lightgbm_without_libgomp_gives_one_line(tmp_path):
    (tmp_path / "libgomp.so.1").touch()
    said = command("proofread", proofreading_study(tmp_path), "--out", tmp_path, code=1, LD_LIBRARY_PATH=tmp_path)
    assert said == "Error: LightGBM needs OpenMP: run apt-get install libgomp1, or dnf install libgomp\n"


@pytest.mark.slow
def test_without_openmp_the_rest_runs_and_is_reported(no_openmp, lab, capsys):
    shutil.copy(lab / "tissue.npz", lab / "rest.npz")
    study = proofreading_study(lab, solvers=solver("proofreader") + solver("constant"))
    study.write_text(study.read_text().replace("max_edits = 24", 'max_edits = 8\ntasks = ["split-binary"]'))
    cli("reproduce", study, "--out", lab)
    found = {name: row for (_, _, name, _), row in scores(lab).items()}
    assert found["constant"]["value"] == "0.5" and "LightGBM needs OpenMP: run" in found["proofreader"]["note"]
    assert "proofreading is skipped: LightGBM needs OpenMP: run" in capsys.readouterr().out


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
def checkout(tmp_path):
    for name in ("Makefile", "pyproject.toml", "compose.yaml", "scripts", "docker"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    for name in ("src", "baselines"):
        (tmp_path / name).mkdir()


@pytest.fixture
def in_fake_docker(checkout, tmp_path):
    """Runs Make with RUNNER=docker. Returns what it said, and the services that ran, each with its Compose files."""
    script = f'#!/bin/sh\nexec {sys.executable} {ROOT}/tests/standins/docker_command.py "$@"'
    write_study(tmp_path / "bin", script, "docker").chmod(0o755)
    places = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "DOCKER_HOME": tmp_path, "HF_HUB_CACHE": tmp_path}

    def run(*arguments, **options):
        (tmp_path / "log").write_text("")
        said = make(*arguments, "RUNNER=docker", folder=tmp_path, COLUMNS=200, **places | options)
        return said, set((tmp_path / "log").read_text().splitlines())

    return run


@pytest.mark.slow
def test_docker_has_gpus_if_it_can_attach_them_whatever_runtimes_it_lists(in_fake_docker, tmp_path):
    facts = "*memory*) echo 81920; echo '[N/A]';; *compute_cap) echo 8.0; echo 7.0;; *driver*) echo 580.65.06;;"
    write_study(tmp_path / "bin", f"#!/bin/sh\ncase $1 in {facts} esac", "nvidia-smi").chmod(0o755)
    arguments = ("plan", "STUDY=paper", "SOLVERS=internvl3-78b", "TASKS=segment-type")
    said, services = in_fake_docker(*arguments, HAS_TOOLKIT=1)
    assert services == {"core compose.yaml docker/gpu.yaml"} and re.search(r"has\W+86\W+GB", said), said
    said, services = in_fake_docker(*arguments)
    assert services == {"core compose.yaml"} and "Install the NVIDIA Container Toolkit" in said


@pytest.mark.slow
def test_each_stage_needs_only_the_packages_of_its_image(in_fake_docker, scrap, tmp_path):
    for name in ("tissue.npz", "rest.npz"):
        shutil.copy(scrap / "tissue.npz", tmp_path / name)
    with Models() as server:
        solvers = solver("proofreader") + solver("constant") + model("openai", server)
        study = proofreading_study(tmp_path, 'train_on = ["tissue"]\nrelabel = true', solvers=solvers)
        study.write_text(study.read_text().replace("max_edits = 24", 'max_edits = 2\ntasks = ["split-binary"]'))
        _, services = in_fake_docker("reproduce", f"STUDY={study}", "WORKERS=1")
    assert {line.split()[0] for line in services} == {"core", "prep", "render", "proofread", "api"}
    assert (tmp_path / "results/tiny/proofread/rest/neurons.zarr").exists()
    assert {name for (_, _, name, _), row in scores(tmp_path).items() if row["value"]} >= {"constant", "seer"}
    assert not (tmp_path / "core/vtkmodules").exists(), "each has packages of its own"


@pytest.fixture
def installs(checkout, tmp_path):
    """A checkout whose pip only notes the lock files that it is given."""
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
