"""The step that serves a review to an agent, on standard input and output."""

from contextlib import closing, suppress
from dataclasses import replace

from connectomebench.core import machine
from connectomebench.core.errors import UnavailableError
from connectomebench.core.files import naming_a_full_disk
from connectomebench.core.records import ALL_VIEWS, Task, ViewKind
from connectomebench.pipeline.proofread import boxes_to_review, reviewer_name, tell_result
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.job import volumes_of
from connectomebench.tasks.prompts import DESCRIPTION, Templates


def require_mcp() -> None:
    if missing := machine.missing_extra("mcp", "mcp"):
        raise UnavailableError(f"serve {missing}")


def serve(pipeline: Pipeline, reviewer: str) -> None:
    """It takes no lock, so that agents and people can review at once."""
    from connectomebench.proofread.export.handover import Handover
    from connectomebench.proofread.review.agent import AgentReview
    from connectomebench.proofread.review.tools import review_server
    from connectomebench.render.drawing import draw_turned

    workspace, name, (chosen, layout) = pipeline.workspace, reviewer_name(reviewer), boxes_to_review(pipeline)
    handover, datasets = Handover(workspace, chosen[0]), [outcome.dataset for outcome in chosen]
    result, layouts = handover.result(), dict.fromkeys(datasets, layout)
    for dataset in result.done.wanted.train_on if result.ranked.controls else ():
        own = volumes_of(workspace, dataset).survey.layout
        own = own.by_supervoxels if result.ranked.agglomeration else own
        layouts[dataset] = own if layout.image else replace(own, image=None)
    prompt = Templates(pipeline.study).prompt(Task.SPLIT_BINARY, DESCRIPTION)
    assert prompt
    guidance = prompt.description.of_views(ALL_VIEWS if layout.image else [ViewKind.SHAPE])
    with naming_a_full_disk(workspace.out):
        with (
            closing(AgentReview(handover, name, datasets, layouts, draw_turned)) as review,
            suppress(KeyboardInterrupt),
        ):
            review_server(review, pipeline.study.dataset(datasets[0]).species, guidance).run()
        # A client waits only seconds for its server to end, which is too short for the other tools' files.
        tell_result(handover, handover.write())
