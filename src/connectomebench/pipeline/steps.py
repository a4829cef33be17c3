"""What each step does, and where."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from connectomebench.core.errors import BenchError
from connectomebench.core.terminal import say
from connectomebench.pipeline import neurd, proofread, score
from connectomebench.pipeline.heuristics import learn_heuristics
from connectomebench.pipeline.opinions import Consultation
from connectomebench.pipeline.order import FIRST_RUN, OPINION, PROOFREADING, SOLVER_STAGES
from connectomebench.pipeline.plan import show_plan
from connectomebench.pipeline.rate import serve_ratings
from connectomebench.pipeline.show import show
from connectomebench.pipeline.stages import Pipeline
from connectomebench.pipeline.verify import update_reference, verify
from connectomebench.pipeline.view import view


@dataclass(frozen=True)
class Step:
    perform: Callable[[Pipeline], None]
    service: str = "core"
    """Of compose.yaml. No container gets the Docker socket, so what starts NEURD's runs on the `host`."""
    locks: tuple[str, ...] = ()
    """What it needs in .venv, where it runs without its container."""


def _export(pipeline: Pipeline) -> None:
    pipeline.prepared()  # Or a whole export could silently give way to a part of it.
    results = pipeline.results()
    if not (count := sum(len(sheet.votes) for sheet in results.sheets)):
        raise BenchError(f"{pipeline.workspace.work} holds no replies to the present items; run the study first")
    results.export(pipeline.workspace.export)
    say(f"Exported {count} replies to {pipeline.workspace.export}")


def _dataset(pipeline: Pipeline) -> None:
    from connectomebench.report.dataset import write_dataset
    from connectomebench.report.scored import Scored

    with pipeline.stage("dataset") as tally:
        pipeline.prepared()
        write_dataset(pipeline.workspace, Scored.of(pipeline.results()), tally)


def _conclude(pipeline: Pipeline) -> None:
    from connectomebench.report.front import conclude, every_study

    studies = [findings for findings in every_study(pipeline.workspace) if findings.study in FIRST_RUN]
    conclude(studies, pipeline.workspace.front_page)


STEPS = {
    "plan": Step(show_plan),
    "prep": Step(Pipeline.prep, "prep", ("prep",)),
    "render": Step(Pipeline.render, "render", ("render",)),
    **{name: Step(partial(Pipeline.run, stage=name)) for name in SOLVER_STAGES},
    "features": Step(proofread.measure_features, "proofread", ("prep",)),
    "proofread": Step(proofread.proofread, "proofread", ("prep",)),
    "hand-over": Step(proofread.hand_over),
    "relabel": Step(proofread.relabel_volumes, "proofread", ("prep",)),
    "review": Step(proofread.review, "review", ("prep", "review")),
    "view": Step(view, "review", ("prep", "review")),
    "report": Step(Pipeline.report),
    "preview": Step(Pipeline.preview),
    "conclude": Step(_conclude),
    "probe": Step(Pipeline.probe, "prep", ("prep",)),
    "admit": Step(score.admit),
    "scorecard": Step(score.scorecard),
    "dataset": Step(_dataset),
    "show": Step(show),
    "heuristics": Step(learn_heuristics),
    "rate": Step(serve_ratings, "rate"),
    "export": Step(_export),
    "verify": Step(verify),
    "update-reference": Step(update_reference),
    "neurd-token": Step(neurd.require_token, "host"),
    "neurd-check": Step(neurd.check_image, "host"),
    "neurd-prep": Step(neurd.prep, "neurd-prep", ("prep", "cave", "decimation")),
    "neurd-run": Step(neurd.run, "host"),
    "neurd-control": Step(neurd.control, "host"),
}


def assigned(pipeline: Pipeline, step: str) -> Pipeline | None:
    """What a step works on. None if the study has no use for the step, or must go on without it."""
    if step not in PROOFREADING:
        return pipeline
    if not (wanted := pipeline.study.proofread) or (step == "relabel" and not wanted.relabel):
        return None
    if pipeline.proofreading_obstacle():
        return None
    if step.startswith(OPINION):
        consultation = Consultation.of(pipeline)
        return consultation if consultation.cells and (consultation.needs or step != f"{OPINION}prep") else None
    return pipeline


def step_named(name: str) -> Step:
    return STEPS[name.removeprefix(OPINION)]
