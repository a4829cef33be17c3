"""A cell's exam, with the replies that it has so far and what the rest would take."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from connectomebench.agents.log import AgentLog
from connectomebench.core.errors import Cause
from connectomebench.core.files import digest
from connectomebench.core.geometry import Box
from connectomebench.core.records import SLICES, VIEWS, Category, Dataset, Scene, ViewKind
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import parse_record
from connectomebench.evaluate.cells import Cell
from connectomebench.evaluate.exam import Exam, Replies
from connectomebench.evaluate.given import AnswerFiles, GivenExam
from connectomebench.evaluate.identity import identity_of
from connectomebench.evaluate.ratings import RatingExam
from connectomebench.evaluate.served import ServedExam
from connectomebench.solvers.agent import Agent
from connectomebench.solvers.base import Estimate, Request, Workload
from connectomebench.tasks.questions import Questions
from connectomebench.tasks.splits import FOLDS

TYPICAL_SCENE = Scene((), Box.around((0, 0, 0), 2048), slices=SLICES)


@dataclass(frozen=True)
class Stop:
    """Why an attempt ended early. Without a text, it did not."""

    text: str = ""
    kind: Cause = Cause.OTHER


class Job:
    def __init__(self, exam: Exam, workspace: Workspace) -> None:
        self.exam, self.cell, self.workspace = exam, exam.cell, workspace
        self.folder = workspace.solver_folder(f"{self.cell.spec.kind}-{exam.identity[:8]}")
        self._stop_key = digest("last stop", str(self.cell), self.cell.solver.identity)
        self.read_store()

    def read_store(self) -> None:
        self.replies = self.exam.stored_replies(self.workspace.replies)
        self.workload = _workload(self.exam, self.replies)
        self.estimate = self.cell.solver.estimate(self.workload) if self.workload.requests else Estimate()

    @property
    def whole_estimate(self) -> Estimate:
        """With what has been answered already."""
        return self.cell.solver.estimate(_workload(self.exam, Replies()))

    @property
    def todo(self) -> list[Request]:
        return self.replies.unanswered(self.exam.trials)

    @property
    def stop(self) -> Stop:
        return parse_record(self.workspace.cache.get(self._stop_key) or "{}", Stop)

    def note_stop(self, stop: Stop) -> None:
        self.workspace.cache.put([(self._stop_key, to_json(stop).decode())])


def make_jobs(workspace: Workspace, datasets: Mapping[str, Dataset], cells: Iterable[Cell]) -> list[Job]:
    questions, files = Questions(workspace), AnswerFiles(workspace.study, datasets)

    def exam(cell: Cell) -> Exam:
        common = (cell, workspace.study, datasets, questions, identity_of(cell, workspace))
        if cell.solver.category is not Category.FILE:
            return exam_kind(cell, workspace)(*common)
        if not Path(cell.solver.answers_file).is_relative_to(workspace.added.folder):  # Those were checked when added.
            files.check(cell.solver)
        return GivenExam(*common, solver=cell.solver, files=files)

    return [Job(exam(cell), workspace) for cell in cells]


def exam_kind(cell: Cell, workspace: Workspace) -> Callable[..., Exam]:
    """For a solver whose replies are kept in the workspace."""
    if cell.solver.category is Category.PERSON:
        return partial(RatingExam, workspace=workspace)
    if isinstance(cell.solver, Agent):
        return partial(ServedExam, log=AgentLog(workspace.agent_log, cell.solver.agent))
    return Exam


def _workload(exam: Exam, replies: Replies) -> Workload:
    cell, study = exam.cell, exam.study
    typical = replace(TYPICAL_SCENE, is_site=study.rules.matched_negatives)
    characters = len(cell.prompt.text(cell.dataset.species, typical, cell.views))
    pictures = sum(len(VIEWS if view is ViewKind.SHAPE else SLICES) for view in cell.views)
    if exam.rounds:
        todo = replies.unanswered(exam.trials)
        examples = sum(len(r.training.examples) for r in exam.rounds if r.training and replies.unanswered(r.trials))
        questions = len({id(request.question) for request in todo})
        return Workload(cell.task, questions, len(todo), characters, examples, pictures, cell.spec.shots)
    items = len(exam.items)
    if exam.is_guessed:
        edits = study.guessed_edits(cell.dataset, cell.task.subject, cell.spec.max_edits)
        items = min(2 * edits if cell.task.is_binary else edits, cell.spec.max_items or 2 * edits)
    questions = 2 * items if cell.both_orders(study.rules) else items
    examples = questions * (FOLDS - 1)
    return Workload(cell.task, questions, questions * cell.votes, characters, examples, pictures, cell.spec.shots)
