"""Tells scripts/stage what a study needs of its containers, as lines of tab-separated words."""

import os
from collections.abc import Iterator
from pathlib import Path

from connectomebench.pipeline import Pipeline
from connectomebench.pipeline.heuristics import heuristics_cells
from connectomebench.prep import current_dataset, recipe_for
from connectomebench.render import undrawn
from connectomebench.solvers.api.solvers import OpenAI, Vllm
from connectomebench.solvers.base import Solver
from connectomebench.solvers.registry import make_solver
from connectomebench.solvers.schedule import obstacles
from connectomebench.workspace import Workspace

MOST_FILES = 100


def mounts(workspace: Workspace) -> list[str]:
    """Single files where they are few, since their folder may hold secrets."""
    study = workspace.study
    names = [study.templates, *(name for spec in study.solvers for name in make_solver(study, spec).paths())]
    paths = [study.folder / Path(name).expanduser() for name in names if name]
    for spec in study.datasets:
        own = [] if spec.files_from else recipe_for(workspace, spec).paths()
        # A mounted folder shows links as they are, so their targets are needed too.
        paths += own if len(own) <= MOST_FILES else [end.parent for path in own for end in (path, path.resolve())]
    return sorted(set(map(os.path.normpath, paths)))


def needs(pipeline: Pipeline, service: str) -> Iterator[tuple[str, ...]]:
    if service == "any":
        yield from [("work",)] * _has_work(pipeline)
        return
    if service == "prep":
        yield from ((extra,) for spec in pipeline.specs for extra in recipe_for(pipeline.workspace, spec).extras())
        return
    if service == "heuristics":
        solver = heuristics_cells(pipeline)[0].solver
        yield ("service", solver.service)
        yield from _access(solver)
        return
    cells = [cell for cell in pipeline.cells if pipeline.selection.has_cell(cell) and cell.solver.service == service]
    for job, obstacle in obstacles(pipeline.jobs(pipeline.datasets(), cells), pipeline.permission).items():
        label, solver = job.cell.spec.label, job.cell.solver
        if not job.todo:
            continue
        yield ("skip", f"{label} is skipped: {obstacle}") if obstacle else ("work",)
        if isinstance(solver, Vllm) and not obstacle:
            yield ("serve", label, solver.image, *solver.server_arguments())
        yield from () if obstacle else _access(solver)


def _has_work(pipeline: Pipeline) -> bool:
    """A finished study is spared the start of each stage."""
    if not all(current_dataset(pipeline.workspace, *need) for need in pipeline.needs):
        return True
    datasets = pipeline.datasets()
    missing, _ = undrawn(pipeline.workspace, pipeline.items(datasets))
    return bool(missing) or any(job.todo for job in pipeline.jobs(datasets))


def _access(solver: Solver) -> Iterator[tuple[str, ...]]:
    if isinstance(solver, OpenAI):
        yield from [("key", solver.key_name)] * bool(solver.key_name)
        yield from [("loopback",)] * solver.is_on_loopback
