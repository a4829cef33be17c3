"""One person's way through a list of questions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.records import NO, YES
from connectomebench.tasks.answers import TAG, answer_name
from connectomebench.tasks.questions import Question


@dataclass
class Page:
    question: Question
    is_answered: bool
    save: Callable[[str | None], None]
    """Puts an answer on disk, or with None takes it back."""


@dataclass(frozen=True)
class Sitting:
    pages: list[Page]

    @property
    def position(self) -> int:
        return next((n for n, page in enumerate(self.pages) if not page.is_answered), len(self.pages))

    @property
    def question(self) -> Question | None:
        return self.pages[self.position].question if self.position < len(self.pages) else None

    @property
    def token(self) -> str:
        """Keeps a key pressed twice, or a second tab, from answering a question that was never seen."""
        return digest(self.position, self.question and self.question.key)

    def state(self) -> dict[str, Any]:
        state = {"done": sum(page.is_answered for page in self.pages), "total": len(self.pages), "token": self.token}
        if not (question := self.question):
            return state
        keys = {YES: "y", NO: "n"} if question.task.is_binary else {NO: "n"}
        return state | {
            "task": question.task,
            # How to format an answer concerns models only.
            "text": "\n\n".join(part for part in question.text.split("\n\n") if not TAG.search(part)),
            "options": [[{"view": p.view, "key": p.key} for p in option.pictures] for option in question.options],
            "answers": [
                {"value": answer, "key": keys.get(answer, answer), "name": answer_name(question.task, answer)}
                for answer in question.answers
            ],
        }

    def answer(self, token: str, answer: str) -> None:
        if token == self.token and self.question:
            if answer not in self.question.answers:
                raise BadInputError(f"the answer must be one of {', '.join(self.question.answers)}")
            self._set(self.pages[self.position], answer)

    def undo(self, token: str) -> None:
        if token == self.token and self.position:
            self._set(self.pages[self.position - 1], None)

    def _set(self, page: Page, answer: str | None) -> None:
        page.save(answer)
        page.is_answered = answer is not None
