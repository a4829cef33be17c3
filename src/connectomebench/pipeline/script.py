"""A goal's steps as lines of tab-separated words, which scripts/stage carries out. It lists what each line means."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from connectomebench.core.errors import BadInputError
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.schedule import skipped
from connectomebench.neurd.cohort import local_paths
from connectomebench.neurd.settings import Neurd
from connectomebench.pipeline import REFERENCE
from connectomebench.pipeline.stages import Pipeline
from connectomebench.pipeline.steps import PICTURES, Step, applicable, steps_to
from connectomebench.solvers.base import Solver
from connectomebench.solvers.registry import make_solver
from connectomebench.sources import source_for

MOST_FILES = 100
CONTROL = r"[\x00-\x1f\x7f]"
CLUSTER_SERVICES = ("prep", "render", "proofread")

Line = tuple[str, ...]


def mounts(workspace: Workspace, goal: str) -> list[str]:
    """Single files where they are few, since their folder may hold secrets."""
    study = workspace.study
    names = [
        study.templates,
        study.proofread and study.proofread.model,
        *(name for spec in study.solvers for name in make_solver(study, spec).paths()),
    ]
    paths = [study.resolve(name) for name in names if name]
    if goal == "baseline-neurd" and (table := Neurd.of(study).table(study)):
        paths += local_paths(table)
    for spec in study.datasets:
        files = [] if spec.files_from else source_for(workspace, spec).paths()
        # A mounted folder shows links as they are, so their targets are needed too.
        paths += files if len(files) <= MOST_FILES else [end.parent for path in files for end in (path, path.resolve())]
    return sorted({_word(os.path.normpath(path)) for path in paths})


def script(pipeline: Pipeline, goal: str, after: str, options: Mapping[str, Any]) -> list[Line]:
    """A stage with nothing to do is spared its start, and so its packages, its image and its keys."""
    names = steps_to(pipeline, goal)
    lines: list[Line] = []
    for name, step, subject in applicable(pipeline, names[names.index(after) + 1 :] if after else names):
        if not step.has_work:
            lines += _lines(subject, name, step, options)
        elif step.has_work(subject) or (name == goal and name in PICTURES):
            lines += [*_lines(subject, name, step, options), ("resume", name)]
            break
    return [tuple(map(_word, line)) for line in lines]


def _word(text: str) -> str:
    """The shell would take what follows a line break for a step of its own, and would drop an empty word."""
    if not text or re.search(CONTROL, text):
        raise BadInputError(f"the name {text!r} is empty, or holds a line break or another control character")
    return text


def _lines(pipeline: Pipeline, name: str, step: Step, options: Mapping[str, Any]) -> Iterator[Line]:
    if not step.perform:
        yield ("build", step.service)
    elif step.asks_solvers:
        yield from _asking(pipeline, name, step.service)
    elif step.solver:
        solver = step.solver(pipeline, **step.arguments(options))
        if solver.service in ("api", "open"):
            yield from _with_solvers([solver], ("run", solver.service, name))
        else:
            yield from _with_solvers([], ("run", "core", name))
    else:
        if step.reference_mount:
            yield ("mount", str(REFERENCE.absolute()), step.reference_mount)
        yield ("install", "core", *sorted(_locks(pipeline, step)))
        yield ("run", step.service, name)


def _asking(pipeline: Pipeline, name: str, service: str) -> Iterator[Line]:
    blocked = pipeline.obstacles(pipeline.selected_cells(service))
    due = [job.cell for job, obstacle in blocked.items() if job.todo and not obstacle]
    served = {cell.spec.label: cell.solver for cell in due if cell.solver.server_to_start()}
    if served or not due:
        yield from (("say", re.sub(CONTROL, " ", line)) for line in skipped(blocked))
    else:
        yield from _with_solvers([cell.solver for cell in due], ("run", service, name))
    for label, solver in served.items():
        yield ("install", "core", *solver.locks)
        yield ("serve", label, name, *solver.server_to_start())


def _with_solvers(solvers: Sequence[Solver], line: Line) -> Iterator[Line]:
    yield ("install", "core", *sorted({lock for solver in solvers for lock in solver.locks}))
    yield from (("key", name) for name in {solver.key_name for solver in solvers} if name)
    if any(solver.is_on_loopback for solver in solvers):
        yield ("loopback",)
    yield line


def _locks(pipeline: Pipeline, step: Step) -> set[str]:
    locks = set(step.locks)
    if "prep" in locks:
        with_volumes = [spec for spec in pipeline.study.datasets if spec.volumes]
        specs = pipeline.specs if step.service == "prep" else with_volumes
        locks |= {extra for spec in specs for extra in source_for(pipeline.workspace, spec).extras()}
    if step.service in CLUSTER_SERVICES and pipeline.workers.cluster:
        locks.add("cluster")
    return locks
