"""The `human` solver. Its replies come from the rating page, so the run stage never asks it."""

from typing import ClassVar

from connectomebench.core.records import Category
from connectomebench.core.study import SolverSpec
from connectomebench.solvers.base import Answerer

DEFAULT_ENTRY = SolverSpec(kind="human", max_items=50)
"""For the raters of a study that has no entry for people."""


class Human(Answerer):
    described_as: ClassVar[str] = "a person, given the pictures"
    category: ClassVar[Category] = Category.PERSON
    service: ClassVar[str] = "rate"
    sees_both_orders: ClassVar[bool] = False

    rater: str = ""

    def obstacle(self) -> str:
        if self.rater:
            return "there are more questions to rate"
        return "it waits for a person's ratings"
