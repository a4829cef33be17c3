"""Every step, and the steps to each goal. Make's targets and the command line's verbs are goals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from connectomebench.core.errors import UnavailableError
from connectomebench.core.study import STANDARD
from connectomebench.pipeline import SOLVER_REVIEW, benchmark, neurd, proofread, reports, score
from connectomebench.pipeline.plan import show_plan
from connectomebench.pipeline.rate import serve_ratings
from connectomebench.pipeline.serve import require_mcp, serve, serve_questions
from connectomebench.pipeline.solver_review import for_review
from connectomebench.pipeline.stages import Pipeline
from connectomebench.pipeline.view import view
from connectomebench.proofread.job import ProofreadJob
from connectomebench.solvers.base import Solver


@dataclass(frozen=True)
class Step:
    perform: Callable[..., None] | None
    """Takes the pipeline, and the options in `takes`. With None, the step builds the service's image."""
    service: str = "core"
    """Of compose.yaml. No container gets the Docker socket, so what starts NEURD's runs on the `host`."""
    locks: tuple[str, ...] = ()
    """What it needs in .venv, where it runs without its container."""
    takes: tuple[str, ...] = ()
    works_on: Callable[[Pipeline], Pipeline | None] = lambda pipeline: pipeline
    """Gives None if the study has no use for the step, or must go on without it."""
    has_work: Callable[[Pipeline], object] | None = None
    """For a step that is slow to start, and on whose result the work of later ones depends."""
    asks_solvers: bool = False
    """Whether it asks the solvers of its service."""
    solver: Callable[..., Solver] | None = None
    """The one solver that it calls, in whose service it runs. Takes what `perform` does."""
    reference_mount: str = ""
    """How it mounts the reference results: ro or rw."""

    def arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: options[name] for name in self.takes if name in options}


def _if_proofread(pipeline: Pipeline) -> Pipeline | None:
    return pipeline if pipeline.study.proofread and not proofread.proofreading_obstacle(pipeline) else None


def _if_relabelled(pipeline: Pipeline) -> Pipeline | None:
    return _if_proofread(pipeline) if pipeline.study.proofread and pipeline.study.proofread.relabel else None


def _if_reviewed(step: str, pipeline: Pipeline) -> Pipeline | None:
    asking = _if_proofread(pipeline) and for_review(pipeline)
    return asking if asking and asking.cells and (asking.needs or step != "prep") else None


def _training_parts(pipeline: Pipeline) -> Pipeline | None:
    return replace(pipeline, exports=True) if any(spec.training_parts() for spec in pipeline.specs) else None


def _if_due(step: Step) -> Step:
    """With no work it does not take the study's lock, so that several servers can start at once."""
    return replace(step, works_on=lambda pipeline: pipeline if step.has_work and step.has_work(pipeline) else None)


def _asking(name: str, service: str) -> dict[str, Step]:
    return {name: Step(partial(benchmark.ask, stage=name, service=service), service, asks_solvers=True)}


ANSWERING = {
    "prep": Step(benchmark.prepare, "prep", ("prep",), has_work=benchmark.unprepared),
    "render": Step(benchmark.draw, "render", ("render",), has_work=benchmark.has_undrawn),
    "features": Step(proofread.measure_features, "proofread", ("prep",), has_work=proofread.unmeasured),
    **_asking("baseline-cpu", "core"),
    **_asking("baseline-resnet", "resnet"),
    **_asking("eval-open", "open"),
    **_asking("eval-vllm", "vllm"),
    **_asking("eval-api", "api"),
}
PROOFREADING = {
    "proofread": Step(
        proofread.proofread, "proofread", ("prep",), works_on=_if_proofread, has_work=proofread.has_ranking_to_do
    ),
    **{f"review-{name}": replace(step, works_on=partial(_if_reviewed, name)) for name, step in ANSWERING.items()},
    "hand-over": Step(proofread.hand_over, works_on=_if_proofread),
    "relabel": Step(proofread.relabel_volumes, "proofread", ("prep",), works_on=_if_relabelled),
}
STEPS = {
    **ANSWERING,
    **PROOFREADING,
    **{f"training-{name}": replace(ANSWERING[name], works_on=_training_parts) for name in ("prep", "render")},
    "plan": Step(show_plan),
    "review": Step(proofread.review, "review", ("prep", "review"), takes=("port", "reviewer", "segment")),
    "serve": Step(serve, takes=("reviewer",)),
    **{f"serve-{name}": _if_due(ANSWERING[name]) for name in ("prep", "render")},
    "serve-questions": Step(serve_questions, takes=("target",)),
    "view": Step(view, "review", ("prep", "review"), takes=("port",)),
    "report": Step(reports.report, takes=("goal", "require_all")),
    "probe": Step(benchmark.probe, "prep", ("prep",)),
    "admit": Step(score.admit, takes=("target",), solver=score.target_solver),
    "scorecard": Step(score.scorecard, takes=("target",)),
    "dataset": Step(reports.dataset),
    "show": Step(benchmark.show_replies, takes=("item", "mistakes", "limit")),
    "heuristics": Step(benchmark.heuristics, solver=benchmark.heuristics_solver),
    "rate": Step(serve_ratings, "rate", takes=("port",)),
    "export-replies": Step(reports.export),
    "verify": Step(reports.verify, takes=("reference", "update"), reference_mount="ro"),
    "update-reference": Step(partial(reports.verify, update=True), reference_mount="rw"),
    "neurd-token": Step(neurd.require_token, "host"),
    "neurd-image": Step(None, "neurd"),
    "neurd-check": Step(neurd.check_image, "host"),
    "neurd-prep": Step(neurd.prep, "neurd-prep", ("prep", "cave", "decimation")),
    "neurd-run": Step(neurd.run, "host"),
    "neurd-control": Step(neurd.control, "host"),
}

PICTURES = ("prep", "render")
QUICK_ANSWERS = (*PICTURES, "features", "baseline-cpu")
GOALS = {
    "reproduce": ("plan", *ANSWERING, *PROOFREADING, "report"),
    "proofread": (*PROOFREADING, "report"),
    "review": ("proofread", "review"),
    SOLVER_REVIEW: (*PROOFREADING, "report"),
    "serve": ("proofread", "serve"),
    "serve-questions": ("serve-prep", "serve-render", "serve-questions"),
    "render": PICTURES,
    "run": tuple(ANSWERING),
    "baseline-cpu": QUICK_ANSWERS,
    "baseline-resnet": (*PICTURES, "baseline-resnet"),
    "eval-open": (*PICTURES, "eval-open", "eval-vllm"),
    "eval-api": (*PICTURES, "eval-api"),
    "report": (*QUICK_ANSWERS, "report"),
    "score": ("plan", "admit", *QUICK_ANSWERS, "eval-open", "eval-vllm", "eval-api", "scorecard"),
    "dataset": (*QUICK_ANSWERS, "training-prep", "training-render", "dataset"),
    "heuristics": (*PICTURES, "heuristics"),
    "rate": (*PICTURES, "rate"),
    "baseline-neurd": ("neurd-token", "neurd-image", "neurd-check", "neurd-prep", "neurd-run", "report"),
    "neurd-control": ("neurd-image", "neurd-control"),
}
"""Any other goal is the one step of its name."""
DETAILED_GOALS = ("plan", "prep", "render")
"""Whoever asks for one of these wants to see what it found."""
REAL_TISSUE = ("staging", "fib25")
"""The studies that begin a first run, the quickest first."""


def steps_to(pipeline: Pipeline, goal: str, alone: bool = False) -> list[str]:
    """With `alone`, without those that only bring earlier stages up to date. Refuses a goal that is out of reach."""
    if goal in ("serve", "serve-questions"):
        require_mcp()
    if goal in ("proofread", "review", SOLVER_REVIEW, "serve"):
        _ = ProofreadJob(pipeline.workspace).wanted
        if cause := proofread.proofreading_obstacle(pipeline):
            raise UnavailableError(cause)
    if goal == "dataset":
        pipeline.selection.require_whole_study()
    names = list(GOALS.get(goal, [goal]))
    if goal == "reproduce" and pipeline.selection.is_narrowed:  # Whoever selects wants the benchmark alone.
        return [name for name in names if name not in PROOFREADING]
    if alone:
        return [name for name in names if name not in PICTURES] if goal == "run" else names[-1:]
    return names


def applicable(pipeline: Pipeline, names: Sequence[str]) -> Iterator[tuple[str, Step, Pipeline]]:
    """Each with what it works on. That is decided only once the step before it is done."""
    for name in names:
        if subject := STEPS[name].works_on(pipeline):
            yield name, STEPS[name], subject


def perform(pipeline: Pipeline, names: Sequence[str], options: Mapping[str, Any]) -> None:
    for _, step, subject in applicable(pipeline, names):
        assert step.perform  # Only scripts/stage builds images.
        step.perform(subject, **step.arguments(options))


def default_studies(goal: str, is_narrowed: bool, out_of_reach: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    """With no study named: the shipped ones to work on, each with its goal. Each is done before the next is chosen."""
    if goal == "score":
        for study in ("paper", STANDARD):
            yield study, "probe"
            if not out_of_reach(study):
                yield study, goal
                return
    if goal == "reproduce" and not is_narrowed:
        for study in REAL_TISSUE:
            yield study, "probe"
            if out_of_reach(study):
                break  # The next needs that download too.
            yield study, goal
    yield "demo", goal
    if goal == "reproduce":
        yield "paper", goal  # Last, since it is the longest, and its report ends with the claims.
