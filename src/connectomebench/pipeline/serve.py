"""The steps that serve a review, or a study's test questions, to an agent, on standard input and output."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from connectomebench.core import machine
from connectomebench.core.errors import BenchError, UnavailableError
from connectomebench.core.files import naming_a_full_disk
from connectomebench.core.records import ALL_VIEWS, Task, ViewKind
from connectomebench.core.study import SolverSpec
from connectomebench.core.terminal import say
from connectomebench.evaluate.served import ServedExam
from connectomebench.pipeline.proofread import boxes_to_review, reviewer_name, tell_result
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.job import volumes_of
from connectomebench.tasks.prompts import DESCRIPTION, Templates

if TYPE_CHECKING:
    from connectomebench.agents.questions import ServedQuestion
    from connectomebench.agents.session import Session


def require_mcp() -> None:
    if missing := machine.missing_extra("mcp", "mcp"):
        raise UnavailableError(f"serve {missing}")


def serve(pipeline: Pipeline, reviewer: str) -> None:
    """It takes no lock, so that agents and people can review at once."""
    from connectomebench.proofread.export.handover import Handover
    from connectomebench.proofread.review.agent import INSTRUCTIONS, AgentReview
    from connectomebench.render.drawing import draw_turned

    workspace, name, (chosen, layout) = pipeline.workspace, reviewer_name(reviewer), boxes_to_review(pipeline)
    handover, datasets = Handover(workspace, chosen[0]), [outcome.dataset for outcome in chosen]
    result, layouts = handover.result(), dict.fromkeys(datasets, layout)
    for dataset in result.done.wanted.train_on if result.ranked.controls else ():
        own = volumes_of(workspace, dataset).survey.layout
        own = own.by_supervoxels if result.ranked.agglomeration else own
        layouts[dataset] = own if layout.image else replace(own, image=None)
    guidance = _guidance(pipeline, Task.SPLIT_BINARY, ALL_VIEWS if layout.image else [ViewKind.SHAPE])
    instructions = INSTRUCTIONS.format(species=pipeline.study.dataset(datasets[0]).species, guidance=guidance)
    with naming_a_full_disk(workspace.out):
        _run(AgentReview(handover, name, datasets, layouts, draw_turned), instructions)
        # A client waits only seconds for its server to end, which is too short for the other tools' files.
        tell_result(handover, handover.write())


def serve_questions(pipeline: Pipeline, target: SolverSpec) -> None:
    """It prints no score, since some agents read their server's log."""
    from connectomebench.agents.questions import INSTRUCTIONS, AgentTest
    from connectomebench.report.waiting import Commands

    workspace, cells = pipeline.workspace, [cell for cell in pipeline.selected_cells() if cell.spec == target]
    exams = [job.exam for job in pipeline.jobs(pipeline.prepared(), cells) if isinstance(job.exam, ServedExam)]
    causes = [f"{exam.cell.dataset.name}, {exam.cell.task}: {exam.missing_input}" for exam in exams if not exam.rounds]
    if not (questions := [question for exam in exams if exam.rounds for question in _questions(pipeline, exam)]):
        raise BenchError(f"there is no question to serve: {'; '.join(causes)}")
    for cause in causes:
        say(f"Not served: {cause}")
    with naming_a_full_disk(workspace.out):
        workspace.added.add(target)
        _run(test := AgentTest(workspace, exams[0].log, questions), INSTRUCTIONS)
    chosen = {"TASKS": ",".join(pipeline.selection.tasks), "DATASETS": ",".join(pipeline.selection.datasets)}
    say(f"{target.label} has answered {test.progress()['decided']} of {len(questions)} questions.")
    say(f"For its scores, run: {Commands(workspace).make('report', SOLVERS=target.label, **chosen)}")


def _questions(pipeline: Pipeline, exam: ServedExam) -> Iterator["ServedQuestion"]:
    """Here each item loses its answer, and its volume the proofread labels."""
    from connectomebench.agents.item_views import EmVolume, ItemViews
    from connectomebench.agents.questions import ServedQuestion
    from connectomebench.render.drawing import draw_turned

    workspace, cell, volume = pipeline.workspace, exam.cell, None
    if ViewKind.EM in cell.views:
        source = volumes_of(workspace, cell.dataset.name)
        volume = EmVolume(replace(source.survey.layout, proofread=None), source.spec.grow_voxels)
    guidance = _guidance(pipeline, cell.task, cell.views)
    views = partial(ItemViews, draw_turned, workspace, volume, cell.dataset.species, guidance)
    for trial, round_ in exam.in_rounds():
        yield ServedQuestion(trial.request.key, round_, partial(views, trial.item.scenes[0], trial.item.segments))


def _guidance(pipeline: Pipeline, task: Task, views: Sequence[ViewKind]) -> str:
    prompt = Templates(pipeline.study).prompt(task, DESCRIPTION)
    assert prompt
    return prompt.description.of_views(views)


def _run(session: "Session[Any]", instructions: str) -> None:
    from connectomebench.agents.tools import tool_server

    with closing(session), suppress(KeyboardInterrupt):
        tool_server(session, instructions).run()
