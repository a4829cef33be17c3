"""The `constant` solver: what a score is worth without looking."""

from typing import ClassVar

from connectomebench.core.records import Reply
from connectomebench.solvers.base import Answerer
from connectomebench.tasks.questions import Question


class Constant(Answerer):
    """Always gives the first allowed answer: yes, option 1, or a single soma."""

    described_as: ClassVar[str] = "always gives the first answer"
    reads_prompts: ClassVar[bool] = False
    is_shortcut: ClassVar[bool] = True

    def answer(self, question: Question) -> Reply:
        return Reply.answering(question.answers[0])
