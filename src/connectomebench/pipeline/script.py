"""A goal's steps as lines of tab-separated words, which scripts/stage carries out. It lists what each line means."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from connectomebench.core.errors import BadInputError
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.schedule import obstacles, skipped
from connectomebench.neurd.cohort import local_paths
from connectomebench.neurd.settings import Neurd
from connectomebench.pipeline.heuristics import heuristics_cells
from connectomebench.pipeline.order import OPINION, PICTURES, REFERENCE, SOLVER_STAGES, steps_to
from connectomebench.pipeline.proofread import has_ranking_to_do, unmeasured
from connectomebench.pipeline.score import entrant_solver
from connectomebench.pipeline.selection import Selection
from connectomebench.pipeline.stages import Pipeline
from connectomebench.pipeline.steps import assigned, step_named
from connectomebench.prep import current_dataset
from connectomebench.render import undrawn
from connectomebench.solvers.base import Solver
from connectomebench.solvers.hosted.solvers import OpenAI, Vllm
from connectomebench.solvers.registry import make_solver
from connectomebench.sources import source_for

MOST_FILES = 100
CONTROL = r"[\x00-\x1f\x7f]"
LOCKS = {"api": ("api",), "vllm": ("api",), "open": ("torch",), "resnet": ("torch",)}
"""What .venv needs for the solvers of each service."""

HAS_WORK: dict[str, Callable[[Pipeline], object]] = {
    "prep": lambda pipeline: not all(current_dataset(pipeline.workspace, *need) for need in pipeline.needs),
    "render": lambda pipeline: undrawn(pipeline.workspace, pipeline.items(pipeline.datasets()))[0],
    "features": unmeasured,
    "proofread": has_ranking_to_do,
}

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


def script(pipeline: Pipeline, goal: str, after: str = "") -> Iterator[Line]:
    return (tuple(map(_word, line)) for line in _lines(pipeline, goal, after))


def _word(text: str) -> str:
    """The shell would take what follows a line break for a step of its own, and would drop an empty word."""
    if not text or re.search(CONTROL, text):
        raise BadInputError(f"the name {text!r} is empty, or holds a line break or another control character")
    return text


def _lines(pipeline: Pipeline, goal: str, after: str) -> Iterator[Line]:
    """A stage with nothing to do is spared its start, and so its packages, its image and its keys."""
    pipeline.require_fit(goal)
    steps = steps_to(goal, is_narrowed=pipeline.selection != Selection())
    for step in steps[steps.index(after) + 1 :] if after else steps:
        kind, subject = step.removeprefix(OPINION), assigned(pipeline, step)
        if not subject:
            continue
        if kind in HAS_WORK:
            if HAS_WORK[kind](subject) or (step == goal and kind in PICTURES):
                yield from _running(subject, step)
                yield ("resume", step)  # What later steps have to do depends on this one.
                return
        elif kind in SOLVER_STAGES:
            yield from _asking(subject, step)
        elif step == "preview" and not pipeline.has_slow_work():
            continue
        elif step == "heuristics":
            solver = heuristics_cells(pipeline)[0].solver
            yield from _with_solvers(solver.service, [solver], ("run", solver.service, step))
        elif step == "admit":
            solver = entrant_solver(pipeline)
            service = solver.service if solver.service in ("api", "open") else "core"
            yield from _with_solvers(service, [solver], ("run", service, step))
        elif step == "neurd-image":
            yield ("build", "neurd")
        else:
            yield from _running(pipeline, step)


def _asking(pipeline: Pipeline, step: str) -> Iterator[Line]:
    service = SOLVER_STAGES[step.removeprefix(OPINION)]
    blocked = obstacles(pipeline.jobs(pipeline.datasets(), pipeline.selected_cells(service)), pipeline.permission)
    due = [job.cell for job, obstacle in blocked.items() if job.todo and not obstacle]
    servers = {cell.spec.label: cell.solver for cell in due if isinstance(cell.solver, Vllm)}
    if servers or not due:
        yield from (("say", re.sub(CONTROL, " ", line)) for line in skipped(blocked))
    else:
        yield from _with_solvers(service, [cell.solver for cell in due], ("run", service, step))
    for label, solver in servers.items():
        yield from _with_solvers(service, [], ("serve", label, step, solver.image, *solver.server_arguments()))


def _with_solvers(service: str, solvers: Sequence[Solver], line: Line) -> Iterator[Line]:
    remote = [solver for solver in solvers if isinstance(solver, OpenAI)]
    yield ("install", "core", *LOCKS.get(service, ()))
    yield from (("key", name) for name in {solver.key_name for solver in remote} if name)
    if any(solver.is_on_loopback for solver in remote):
        yield ("loopback",)
    yield line


def _running(pipeline: Pipeline, step: str) -> Iterator[Line]:
    kind, locks = step.removeprefix(OPINION), {*step_named(step).locks}
    if "prep" in locks:
        specs = (
            pipeline.specs if kind in ("prep", "probe") else [spec for spec in pipeline.study.datasets if spec.volumes]
        )
        locks |= {extra for spec in specs for extra in source_for(pipeline.workspace, spec).extras()}
    if kind in (*HAS_WORK, "relabel") and pipeline.workers.cluster:
        locks.add("cluster")
    if step in ("verify", "update-reference"):
        yield ("mount", str(REFERENCE.absolute()), "ro" if step == "verify" else "rw")
    yield ("install", "core", *sorted(locks))
    yield ("run", step_named(step).service, step)
