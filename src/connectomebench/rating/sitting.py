"""One person's way through a list of questions, in any number of tabs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from connectomebench.core.errors import BadInputError
from connectomebench.core.records import NO, UNSURE, YES, Task
from connectomebench.tasks.answers import TAG, answer_name
from connectomebench.tasks.questions import Question
from connectomebench.tasks.wording import WORDING

ANSWERED_ELSEWHERE = "You had answered that in another tab. The first answer stands."
NOTHING_TO_UNDO = "There is nothing to undo in this tab."


@dataclass(eq=False)
class RatingPage:
    token: str
    """Names the page and tells nothing of it, so that a key pressed twice cannot answer an unseen question."""
    question: Question
    stored: Callable[[], str | None]
    save: Callable[[str | None], None]
    """Puts an answer on disk, or with None takes it back."""
    answer: str | None = None
    is_revisited: bool = False

    @property
    def is_open(self) -> bool:
        return self.answer is None or (self.is_revisited and self.answer == UNSURE)


@dataclass
class Sitting:
    pages: list[RatingPage]
    history: list[RatingPage]
    """Those that have an answer, the latest last."""
    practice: Mapping[Task, Sequence[tuple[Question, str]]] = field(default_factory=dict)
    """Questions with their right answers. The page goes through them by itself, so no answer to them is stored."""
    mark: str = ""
    """Why the data is not real, if it is not."""

    def current(self, task: str) -> RatingPage | None:
        """The first that is open, of that task if there is one."""
        waiting = [page for page in self.pages if page.is_open]
        return min(waiting, key=lambda page: page.question.task != task, default=None)

    def answer(self, token: str, answer: str) -> str:
        """Returns a notice for the person, as `undo` does."""
        if not (page := self._page(token)):
            return "That question is no longer asked, so its answer was not saved."
        if answer not in page.question.answers:
            raise BadInputError(f"the answer must be one of {', '.join(page.question.answers)}")
        page.answer = page.stored()  # A second server may work on the same folder.
        if not page.is_open:
            return ANSWERED_ELSEWHERE
        page.save(answer)
        page.answer, page.is_revisited = answer, page.is_revisited and answer != UNSURE
        self.history.append(page)
        return ""

    def undo(self, token: str) -> str:
        """Takes back that page's answer, and puts the page first."""
        page = self._page(token)
        if not page or page.is_open:
            return NOTHING_TO_UNDO
        before = UNSURE if page.is_revisited else None
        page.save(before)
        page.answer = before
        self.history = [other for other in self.history if other is not page]
        self.pages.sort(key=lambda other: other is not page)
        return ""

    def latest(self, token: str, task: str) -> str:
        """The token of the last answer, for a tab that has given none itself and is not behind another tab."""
        return self.history[-1].token if self.history and token == self._token(task) else ""

    def skip(self, token: str) -> str:
        self.pages.sort(key=lambda page: page.token == token)
        return "Skipped. It comes again at the end."

    def revisit(self) -> None:
        for page in self.pages:
            page.is_revisited = page.answer == UNSURE
        self.pages.sort(key=lambda page: not page.is_revisited)

    def state(self, task: str) -> dict[str, Any]:
        state = _progress(self.pages) | {
            "token": self._token(task),
            "mark": self.mark,
            "unsure": sum(page.answer == UNSURE and not page.is_open for page in self.pages),
            "tasks": [
                {"task": each, "question": WORDING[each].question} | _progress(own)
                for each in Task
                if (own := [page for page in self.pages if page.question.task is each])
            ],
        }
        if not (page := self.current(task)):
            return state
        examples = self.practice.get(page.question.task, ())
        practice = [_shown(question) | {"right": right} for question, right in examples]
        return state | _shown(page.question) | {"practice": practice}

    def questions(self, task: str) -> list[Question]:
        """Those that `state` shows."""
        if not (page := self.current(task)):
            return []
        return [page.question, *(question for question, _ in self.practice.get(page.question.task, ()))]

    def _token(self, task: str) -> str:
        return page.token if (page := self.current(task)) else f"all {len(self.history)} done"

    def _page(self, token: str) -> RatingPage | None:
        return next((page for page in self.pages if page.token == token), None)


def _progress(pages: Sequence[RatingPage]) -> dict[str, Any]:
    return {"done": sum(not page.is_open for page in pages), "total": len(pages)}


def _shown(question: Question) -> dict[str, Any]:
    task, wording = question.task, WORDING[question.task]
    keys = {YES: "y", NO: "n"} if task.is_binary else {NO: "n"}
    return {
        "task": task,
        "question": wording.question,
        "background": wording.background,
        "hints": wording.hints,
        # How to format an answer concerns models only.
        "text": "\n\n".join(part for part in question.text.split("\n\n") if not TAG.search(part)),
        "options": [[{"view": p.view, "key": p.key} for p in option.pictures] for option in question.options],
        "answers": [
            {
                "value": answer,
                "key": keys.get(answer, answer),
                "words": wording.answers.get(answer, answer_name(task, answer)),
            }
            for answer in question.answers
        ],
    }
