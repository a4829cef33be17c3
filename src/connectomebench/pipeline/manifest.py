"""The manifest: which study, code, machine and inputs made a set of results."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import connectomebench
from connectomebench.core import machine
from connectomebench.core.files import write_json
from connectomebench.core.records import FORMAT, Dataset
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record

# Workers and solvers load these out of this process's sight.
ALWAYS_NOTED = ("numpy", "scipy", "vtkmodules")
PACKAGES = {"vtkmodules": "vtk", "PIL": "pillow", "sklearn": "scikit-learn", "cloudvolume": "cloud-volume"}
"""Those that are not named as their module is."""


def commit() -> str:
    """Of the checkout that this code runs from. A container is told, and an installed wheel has none."""
    checkout = Path(connectomebench.__file__).parents[2]
    if "CONNECTOMEBENCH_COMMIT" in os.environ or not (checkout / ".git").exists():
        return os.environ.get("CONNECTOMEBENCH_COMMIT", "")
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""


def note_stage(workspace: Workspace, stage: str) -> None:
    """Each stage notes its own surroundings, since each may have run in another container."""
    modules = {name.partition(".")[0] for name in (*sys.modules, *ALWAYS_NOTED)} - sys.stdlib_module_names
    versions = {}
    for package in sorted(PACKAGES.get(module, module) for module in modules):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    note = {"commit": commit(), "hardware": machine.describe(), "versions": versions}
    write_json(workspace.stage_note(stage), note)


def write_manifest(workspace: Workspace, datasets: Sequence[Dataset]) -> dict[str, Any]:
    notes = [path for path in workspace.stage_notes() if path.stem != "report"]
    manifest = {
        "format": FORMAT,
        "version": version("connectomebench"),
        "commit": commit(),
        "hardware": machine.describe(),
        "study": workspace.study.model_dump(mode="json"),
        "inputs": {dataset.name: dataset.inputs for dataset in datasets},
        "stages": {path.stem: read_record(path, dict[str, Any]) for path in notes},
    }
    write_json(workspace.manifest, manifest, indent=2)
    return manifest
