"""The steps of `make baseline-neurd`."""

from connectomebench.core.records import Subject
from connectomebench.core.terminal import Tally
from connectomebench.neurd.engine import DockerEngine
from connectomebench.neurd.inputs import prepare_inputs
from connectomebench.neurd.runs import run_cohort, run_control
from connectomebench.neurd.settings import Neurd
from connectomebench.pipeline.stages import Pipeline
from connectomebench.prep import prepare
from connectomebench.sources.cave.transport import cave_token

CONTROL_MEMORY_GB = 6
"""The tutorial's mesh is small."""


def require_token(pipeline: Pipeline) -> None:
    if not (settings := Neurd.of(pipeline.study)).events:
        cave_token(settings.cave.server)


def check_image(pipeline: Pipeline) -> None:
    DockerEngine(pipeline.workspace, Neurd.of(pipeline.study)).check()


def prep(pipeline: Pipeline) -> None:
    settings = Neurd.of(pipeline.study)
    # The paper's dataset lists its events itself. Those of any other are the ones that prep keeps.
    specs = [spec for spec in pipeline.study.datasets if spec.name == settings.dataset and not spec.name_in_paper]
    with pipeline.stage("neurd-prep") as tally, pipeline.workers:
        needs = [(spec, {Subject.MERGE: pipeline.study.max_edits}) for spec in specs]
        prepare(pipeline.workspace, needs, pipeline.workers, Tally())
        prepare_inputs(pipeline.workspace, settings, tally)


def run(pipeline: Pipeline) -> None:
    with pipeline.workspace.locked():
        run_cohort(pipeline.workspace, Neurd.of(pipeline.study))


def control(pipeline: Pipeline) -> None:
    settings = Neurd.of(pipeline.study)
    small = settings.model_copy(update={"memory_gb": settings.memory_gb or CONTROL_MEMORY_GB, "parallel": 1})
    with pipeline.workspace.locked():
        run_control(pipeline.workspace, small)
