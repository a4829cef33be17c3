"""Decides what the rating page shows, and where its answers go."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from connectomebench.core.files import digest
from connectomebench.core.records import Reply, Task
from connectomebench.core.terminal import clauses, say
from connectomebench.evaluate.cells import study_cells
from connectomebench.evaluate.ratings import RatingExam
from connectomebench.pipeline.stages import Pipeline
from connectomebench.rating.server import RatingServer
from connectomebench.rating.sitting import RatingPage, Sitting
from connectomebench.tasks.answers import TAG
from connectomebench.tasks.prompts import DESCRIPTION, Templates
from connectomebench.tasks.questions import Question, Questions

Practice = dict[Task, list[tuple[Question, str]]]


def rating_server(pipeline: Pipeline, port: int) -> RatingServer:
    pipeline.prepared()
    return RatingServer(port, lambda person, is_labelling: (_labels if is_labelling else _ratings)(pipeline, person))


def serve_ratings(pipeline: Pipeline) -> None:
    with rating_server(pipeline, pipeline.port) as server, suppress(KeyboardInterrupt):
        say(f"Open http://{server.hosts[0]} in a browser. Every answer is saved at once; Ctrl-C stops.", "bold")
        server.serve_forever()


def _ratings(pipeline: Pipeline, rater: str) -> Sitting:
    workspace = pipeline.workspace

    def stored(*keys: str) -> dict[str, str]:
        return {key: TAG.sub("", reply.text) for key, reply in workspace.replies.find(keys).items()}

    def stored_one(key: str) -> str | None:
        return stored(key).get(key)

    def save(key: str, answer: str | None) -> None:
        if answer is None:
            workspace.replies.remove(key)
        else:
            workspace.people.add_rater(rater)
            workspace.replies.put([(key, Reply.answering(answer))])

    exams = list(_exams(pipeline, rater))
    questions = {trial.request.key: trial.request.question for exam in exams for trial in exam.trials}
    answers = stored(*questions)
    pages = {
        key: RatingPage(key, question, partial(stored_one, key), partial(save, key), answers.get(key))
        for key, question in questions.items()
    }
    in_order = sorted(pages.values(), key=lambda page: list(Task).index(page.question.task))
    return Sitting(in_order, [pages[key] for key in answers], _practice(exams), _mark(pipeline))


def _labels(pipeline: Pipeline, person: str) -> Sitting:
    """Segments that nobody has labelled come first."""
    workspace, questions, people = pipeline.workspace, Questions(pipeline.workspace), pipeline.workspace.people
    prompt, pages, history = Templates(pipeline.study).prompt(Task.SEGMENT_TYPE, DESCRIPTION), [], []

    def stored(dataset: str, segment: str) -> str | None:
        return people.labels_of(person, dataset).get(segment)

    for dataset in filter(None, map(workspace.load_dataset, pipeline.specs)):
        own, opinions, found = people.labels_of(person, dataset.name), people.opinions(dataset.name), {}
        for item in dataset.items:
            if prompt and not item.answer and pipeline.selection.has_task(item.task):
                question, segment = questions.pose(item, prompt.text(dataset.species, item.scenes[0])), item.segments[0]
                place = (dataset.name, segment)
                save = partial(people.set_label, person, *place)
                found[segment] = RatingPage(digest(place), question, partial(stored, *place), save, own.get(segment))
        pages += [found[segment] for segment in sorted(found, key=lambda segment: len(opinions.get(segment, ())))]
        history += [found[segment] for segment in own if segment in found]
    return Sitting(pages, history, _practice(list(_exams(pipeline, person))), _mark(pipeline))


def _mark(pipeline: Pipeline) -> str:
    return clauses(*dict.fromkeys(dataset.stand_in for dataset in pipeline.prepared().values()))


def _exams(pipeline: Pipeline, rater: str) -> Iterator[RatingExam]:
    cells = [cell for cell in study_cells(pipeline.study, [rater]) if cell.spec.kind == "human"]
    for job in pipeline.jobs(pipeline.prepared(), list(filter(pipeline.selection.has_cell, cells))):
        if isinstance(job.exam, RatingExam) and not job.exam.missing_input:
            yield job.exam


def _practice(exams: list[RatingExam]) -> Practice:
    """For each task, from the first dataset that has any."""
    return {
        exam.cell.task: [(exam.questions.pose(item, ""), item.answer) for item in exam.practice]
        for exam in reversed(exams)
        if exam.practice
    }
