"""Decides what the rating page shows, and where its answers go."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from connectomebench.core.records import Reply, Task
from connectomebench.core.terminal import say
from connectomebench.evaluate.cells import study_cells
from connectomebench.pipeline.stages import Pipeline
from connectomebench.rating.server import RatingServer
from connectomebench.rating.sitting import Page, Sitting
from connectomebench.tasks.prompts import DESCRIPTION, Templates
from connectomebench.tasks.questions import Questions


def rating_server(pipeline: Pipeline, port: int) -> RatingServer:
    pipeline.prepared()
    return RatingServer(port, lambda rater: Sitting(list(_ratings(pipeline, rater) if rater else _labels(pipeline))))


def serve_ratings(pipeline: Pipeline) -> None:
    with rating_server(pipeline, pipeline.port) as server, suppress(KeyboardInterrupt):
        say(f"Open http://{server.hosts[0]} in a browser. Every answer is saved at once; Ctrl-C stops.", "bold")
        server.serve_forever()


def _ratings(pipeline: Pipeline, rater: str) -> Iterator[Page]:
    workspace = pipeline.workspace

    def save(key: str, answer: str | None) -> None:
        if answer is None:
            workspace.replies.remove(key)
        else:
            workspace.add_rater(rater)
            workspace.replies.put([(key, Reply.answering(answer))])

    cells = [
        c for c in study_cells(pipeline.study, [rater]) if c.spec.kind == "human" and pipeline.selection.has_cell(c)
    ]
    for job in pipeline.jobs(pipeline.prepared(), cells):
        for key, request in {trial.request.key: trial.request for trial in job.exam.trials}.items():
            yield Page(request.question, key in job.replies, partial(save, key))


def _labels(pipeline: Pipeline) -> Iterator[Page]:
    workspace, questions = pipeline.workspace, Questions(pipeline.workspace)
    prompt = Templates(pipeline.study).prompt(Task.SEGMENT_TYPE, DESCRIPTION)
    for dataset in filter(None, map(workspace.load_dataset, pipeline.specs)):
        labels = workspace.labels(dataset.name)
        for item in dataset.items:
            if prompt and not item.answer and pipeline.selection.has_task(item.task):
                question, (segment,) = (
                    questions.pose(item, prompt.text(dataset.species, item.scenes[0])),
                    item.segments,
                )
                yield Page(question, segment in labels, partial(workspace.set_label, dataset.name, segment))
