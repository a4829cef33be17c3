"""The step that hands each person's questions to the rating page."""

from functools import partial

from connectomebench.core.records import Category, Task
from connectomebench.core.terminal import clauses
from connectomebench.evaluate.cells import study_cells
from connectomebench.evaluate.ratings import RatingExam
from connectomebench.pipeline.stages import Pipeline
from connectomebench.rating.pages import label_pages, rating_pages
from connectomebench.rating.server import serve
from connectomebench.rating.sitting import Sitting


def serve_ratings(pipeline: Pipeline, port: int) -> None:
    pipeline.prepared()
    serve(port, partial(_sitting, pipeline))


def _sitting(pipeline: Pipeline, person: str, is_labelling: bool) -> Sitting:
    workspace, datasets = pipeline.workspace, pipeline.prepared()
    cells = [cell for cell in study_cells(pipeline.study, [person]) if cell.solver.category is Category.PERSON]
    jobs = pipeline.jobs(datasets, list(filter(pipeline.selection.has_cell, cells)))
    exams = [job.exam for job in jobs if isinstance(job.exam, RatingExam) and not job.exam.missing_input]
    if is_labelling:
        specs = pipeline.specs if pipeline.selection.has_task(Task.SEGMENT_TYPE) else []
        pages, history = label_pages(workspace, person, specs)
    else:
        questions = {trial.request.key: trial.request.question for exam in exams for trial in exam.trials}
        pages, history = rating_pages(workspace, person, questions)
    # For each task, from the first dataset that has any.
    practice = {
        exam.cell.task: [(exam.questions.pose(item, "", views=exam.cell.views), item.answer) for item in exam.practice]
        for exam in reversed(exams)
        if exam.practice
    }
    mark = clauses(*dict.fromkeys(dataset.stand_in for dataset in datasets.values()))
    return Sitting(person, workspace.people, pages, history, practice, mark)
