"""The steps of `make baseline-neurd`, which scripts/neurd calls in turn."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from connectomebench.bundled import Workspace, cave_token, load_study, run_command, watching
from connectomebench.public import say
from neurd_baseline.cohort import local_paths
from neurd_baseline.engine import Engine
from neurd_baseline.inputs import prepare
from neurd_baseline.runs import run_cohort, run_control
from neurd_baseline.settings import Neurd

CONTROL_MEMORY_GB = 6

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    step: Literal["needs", "check", "prep", "run", "control"],
    study: Annotated[str, typer.Argument()] = "paper",
    out: Path = Path(),
) -> None:
    workspace = Workspace(load_study(study), out.expanduser().absolute())
    settings = Neurd.of(workspace.study)
    if step == "needs":
        if table := settings.table(workspace.study):
            print(*map(os.path.normpath, local_paths(table)), sep="\n")
        else:
            cave_token(settings.cave.server)
    elif step == "check":
        Engine(workspace, settings).check()
    else:
        with workspace.locked():
            say(f"{workspace.study.name}: neurd {step}", "bold")
            _work(step, workspace, settings)


def _work(step: str, workspace: Workspace, settings: Neurd) -> None:
    if step == "prep":
        with watching(workspace.telemetry, "neurd-prep") as tally:
            prepare(workspace, settings, tally)
    elif step == "run":
        run_cohort(workspace, settings)
    else:  # The tutorial's mesh is small.
        run_control(
            workspace, settings.model_copy(update={"memory_gb": settings.memory_gb or CONTROL_MEMORY_GB, "parallel": 1})
        )


if __name__ == "__main__":
    run_command(app)
