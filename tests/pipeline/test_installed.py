"""The package as a stranger gets it."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, command, scores, solver, tiny

PIP = [sys.executable, "-m", "pip", "-q"]


@pytest.mark.slow
def test_a_solver_in_another_package_registers_itself_and_is_scored(lab):
    source = shutil.copytree(ROOT / "examples/my_solver", lab / "source")
    assert sum(len(path.read_text().splitlines()) for path in source.iterdir() if path.is_file()) < 30
    subprocess.run(
        [*PIP, "install", "--no-deps", "--no-build-isolation", "--no-index", "--target", lab / "site", source],
        check=True,
    )
    command(
        "reproduce",
        tiny(lab, solver("touching", tasks=["split-binary"], max_gap_nm=50)),
        "--out",
        lab,
        PYTHONPATH=lab / "site",
    )
    (row,) = scores(lab).values()
    assert (row["solver"], row["n"]) == ("touching", "16")


@pytest.mark.slow
def test_a_plain_install_runs_the_demo_and_names_missing_extras(tmp_path):
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip, program = (tmp_path / "venv/bin" / name for name in ("pip", "connectomebench"))
    pins = [
        line.removesuffix("\\") for line in (ROOT / "docker/locks/dev.txt").read_text().splitlines() if "==" in line
    ]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    subprocess.run([pip, "install", "-q", "-c", tmp_path / "pins.txt", *tmp_path.glob("*.whl")], check=True)
    subprocess.run([program, "reproduce", "demo"], cwd=tmp_path, check=True)
    found = scores(tmp_path, "demo")
    for (_, _, name, _), row in found.items():
        assert "'open' extra" in row["note"] if name in ("smolvlm", "resnet-quick") else int(row["n"]) >= 100
    assert all(
        float(found["phantom", task, "size-only", "none"]["value"]) <= 0.62 for task in ("split-binary", "merge-binary")
    )

    said = subprocess.run(
        [program, "verify", "demo", "--reference", ROOT / "results/reference"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    ).stdout
    assert said and all("smolvlm" in line or "resnet-quick" in line for line in said.splitlines()), said

    subprocess.run([pip, "install", "-q", "--no-deps", "--force-reinstall", f"git+file://{ROOT}"], check=True)
    said = subprocess.run([program, "prep", "rebuild"], cwd=tmp_path, capture_output=True, text=True, env=os.environ)
    assert said.returncode == 1 and "'cave' extra" in said.stderr
