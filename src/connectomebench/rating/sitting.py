"""One person's way through a list of questions, in any number of tabs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from connectomebench.core.errors import BadInputError
from connectomebench.core.records import NO, UNSURE, YES, Task
from connectomebench.core.workspace.people import People
from connectomebench.tasks.answers import TAG, answer_name
from connectomebench.tasks.questions import Picture, Question
from connectomebench.tasks.wording import SLICES_HINT, WORDING

AGAIN = "again "
"""Begins the token of a page that is revisited, so that a revisit is one tab's own, and outlasts the server."""


@dataclass(eq=False)
class RatingPage:
    token: str
    """Names the page and tells nothing of it, so that a key pressed twice cannot answer an unseen question."""
    question: Question
    stored: Callable[[], str | None]
    save: Callable[[str | None], None]
    """Puts an answer on disk, or with None takes it back."""
    answer: str | None = None


@dataclass(frozen=True)
class Screen:
    """What a tab shows after a step."""

    page: RatingPage | None
    """None once all are answered."""
    notice: str = ""
    is_changed: bool = False
    """Whether the step stored an answer, or took one back."""

    @property
    def is_revisit(self) -> bool:
        return self.page is not None and self.page.answer == UNSURE


@dataclass
class Sitting:
    """Each step is given the token and the task that its tab shows."""

    person: str
    people: People
    pages: list[RatingPage]
    history: list[RatingPage]
    """Those that have an answer, the latest last."""
    practice: Mapping[Task, Sequence[tuple[Question, str]]]
    """Questions with their right answers. The page goes through them by itself, so no answer to them is stored."""
    mark: str
    """Why the data is not real, if it is not."""

    def __post_init__(self) -> None:
        places = {token: place for place, token in enumerate(self.people.skipped(self.person))}
        self.pages.sort(key=lambda page: places.get(page.token, -1))

    def open(self, token: str, task: str) -> Screen:
        revisited = Screen(self._page(token))
        return revisited if token.startswith(AGAIN) and revisited.is_revisit else Screen(self._current(task))

    def answer(self, token: str, task: str, answer: str) -> Screen:
        if not (page := self._page(token)):
            return Screen(self._next(token, task), "That question is no longer asked, so its answer was not saved.")
        if answer not in page.question.answers:
            raise BadInputError(f"the answer must be one of {', '.join(page.question.answers)}")
        page.answer = page.stored()  # A second server may work on the same folder.
        if page.answer is not None and page.answer != _answer_before(token):
            return Screen(self._next(token, task), "You had answered that in another tab. The first answer stands.")
        page.save(answer)
        page.answer = answer
        self.history = [*(other for other in self.history if other is not page), page]
        return Screen(self._next(token, task), is_changed=True)

    def undo(self, token: str, task: str, undone: str | None) -> Screen:
        """Takes back the answer to the page `undone`, and shows that page again.

        With None it takes the person's last answer, unless this tab is behind another.
        """
        unchanged = self.open(token, task)
        if undone is None:
            undone = self.history[-1].token if self.history and token == self._token(unchanged) else ""
        page = self._page(undone)
        if not page or (answer := page.stored()) is None:
            return Screen(unchanged.page, "There is nothing to undo in this tab.")
        before = _answer_before(undone)
        page.save(before)
        page.answer = before
        if before is None:
            self.history = [other for other in self.history if other is not page]
            self.pages.sort(key=lambda other: other is not page)
        return Screen(page, f"Took back your answer to this question: {_words(page.question.task, answer)}.", True)

    def skip(self, token: str, task: str) -> Screen:
        if token.startswith(AGAIN):
            return Screen(self._next(token, task), "Skipped. It stays unsure.")
        if not (page := self._page(token)):
            return self.open(token, task)
        self.people.skip(self.person, token)
        self.pages.sort(key=lambda other: other is page)
        if (following := self._current(task)) is page:
            return Screen(page, "No other question of this kind is left.")
        return Screen(following, "Skipped. It comes again at the end.")

    def revisit(self, task: str) -> Screen:
        return Screen(self._next(AGAIN, task))

    def state(self, screen: Screen) -> dict[str, Any]:
        page = screen.page
        to_revisit = {page, *self._unsure_after(page.token)} if page and screen.is_revisit else set()

        def progress(pages: Sequence[RatingPage]) -> dict[str, Any]:
            done = sum(each.answer is not None and each not in to_revisit for each in pages)
            return {"done": done, "total": len(pages)}

        state = progress(self.pages) | {
            "token": self._token(screen),
            "notice": screen.notice,
            "is_changed": screen.is_changed,
            "is_revisit": screen.is_revisit,
            "mark": self.mark,
            "unsure": len(self._unsure_after("")),
            "tasks": [
                {"task": task, "question": WORDING[task].question} | progress(own)
                for task in Task
                if (own := [each for each in self.pages if each.question.task is task])
            ],
        }
        if not page:
            return state
        examples = self.practice.get(page.question.task, ())
        practice = [_shown(question) | {"right": right} for question, right in examples]
        return state | _shown(page.question) | {"practice": practice}

    def questions(self, screen: Screen) -> list[Question]:
        """Those that `state` shows."""
        if not (page := screen.page):
            return []
        return [page.question, *(question for question, _ in self.practice.get(page.question.task, ()))]

    def _current(self, task: str) -> RatingPage | None:
        """The first that has no answer, of that task if there is one."""
        waiting = [page for page in self.pages if page.answer is None]
        return min(waiting, key=lambda page: page.question.task != task, default=None)

    def _next(self, token: str, task: str) -> RatingPage | None:
        unsure = self._unsure_after(token.removeprefix(AGAIN)) if token.startswith(AGAIN) else []
        return unsure[0] if unsure else self._current(task)

    def _unsure_after(self, token: str) -> list[RatingPage]:
        """A revisit goes in the order of the tokens, so that one token tells how far it has come."""
        later = (page for page in self.pages if page.answer == UNSURE and page.token > token)
        return sorted(later, key=lambda page: page.token)

    def _token(self, screen: Screen) -> str:
        if not screen.page:
            return f"all {len(self.history)} done"
        return AGAIN + screen.page.token if screen.is_revisit else screen.page.token

    def _page(self, token: str) -> RatingPage | None:
        return next((page for page in self.pages if page.token == token.removeprefix(AGAIN)), None)


def _answer_before(token: str) -> str | None:
    """The answer that a page had when it was shown under this token."""
    return UNSURE if token.startswith(AGAIN) else None


def _words(task: Task, answer: str) -> str:
    return WORDING[task].answers.get(answer, answer_name(task, answer))


def _captioned(pictures: Sequence[Picture]) -> list[dict[str, str]]:
    return [{"key": picture.key, "caption": picture.caption} for picture in pictures]


def _shown(question: Question) -> dict[str, Any]:
    task, wording = question.task, WORDING[question.task]
    keys = {YES: "y", NO: "n"} if task.is_binary else {NO: "n"}
    return {
        "task": task,
        "question": wording.question,
        "background": wording.background,
        "hints": (*wording.hints, SLICES_HINT) if question.options[0].slices else wording.hints,
        # How to format an answer concerns models only.
        "text": "\n\n".join(part for part in question.text.split("\n\n") if not TAG.search(part)),
        "options": [
            {"pictures": _captioned(option.pictures), "slices": _captioned(option.slices)}
            for option in question.options
        ],
        "answers": [
            {"value": answer, "key": keys.get(answer, answer), "words": _words(task, answer)}
            for answer in question.answers
        ],
    }
