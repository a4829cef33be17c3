"""The steps that make a study's questions and have them answered."""

from connectomebench import prep, render
from connectomebench.evaluate import show
from connectomebench.evaluate.heuristics import HeuristicsRun, heuristics_cells
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.review.replay import replay
from connectomebench.solvers.base import Solver


def prepare(pipeline: Pipeline) -> None:
    with pipeline.stage("prep") as tally, pipeline.workers:
        prep.prepare(pipeline.workspace, pipeline.needs, pipeline.workers, tally)


def probe(pipeline: Pipeline) -> None:
    prep.probe(pipeline.workspace)


def unprepared(pipeline: Pipeline) -> list[str]:
    workspace = pipeline.workspace
    return [spec.name for spec, subjects in pipeline.needs if not prep.current_dataset(workspace, spec, subjects)]


def draw(pipeline: Pipeline) -> None:
    with pipeline.stage("render") as tally, pipeline.workers:
        render.render(pipeline.workspace, pipeline.items(pipeline.prepared()), pipeline.workers, tally)


def has_undrawn(pipeline: Pipeline) -> bool:
    missing, _ = render.undrawn(pipeline.workspace, pipeline.items(pipeline.datasets()))
    return bool(missing)


def ask(pipeline: Pipeline, stage: str, service: str) -> None:
    if cells := pipeline.selected_cells(service):
        with pipeline.stage(stage) as tally, pipeline.budget() as budget:
            pipeline.ask(pipeline.jobs(pipeline.prepared(), cells), budget, tally)


def heuristics_solver(pipeline: Pipeline) -> Solver:
    return heuristics_cells(pipeline.study, pipeline.selected_cells())[0].solver


def heuristics(pipeline: Pipeline) -> None:
    cells = heuristics_cells(pipeline.study, pipeline.selected_cells())
    with pipeline.stage("heuristics") as tally, pipeline.budget() as budget:
        run = HeuristicsRun(
            pipeline.workspace,
            cells,
            pipeline.prepared(),
            pipeline.permission,
            budget,
            ask=lambda jobs: pipeline.ask(jobs, budget, tally),
        )
        changes = run.test_rules()
    run.show(changes)


def show_replies(pipeline: Pipeline, item: str, mistakes: bool, limit: int) -> None:
    """A probe that the study does not name is shown only if it is selected."""
    named = pipeline.selection.solvers
    cells = [cell for cell in pipeline.selected_cells() if not cell.is_audit or cell.spec.kind in named]
    datasets, is_replayed = pipeline.datasets(), not mistakes and replay(pipeline.workspace, named, item, limit)
    if is_replayed and (item or not any(dataset.items for dataset in datasets.values())):
        return
    show.show(pipeline.workspace, datasets, cells, show.ShowOptions(item, mistakes, limit))
