"""The `human` solver. Its replies come from the rating page, so the run stage never asks it."""

from typing import ClassVar

from connectomebench.solvers.base import Answerer

ITEMS_PER_CONDITION = 50


class Human(Answerer):
    service: ClassVar[str] = "rate"
    sees_both_orders: ClassVar[bool] = False

    rater: str = ""

    def obstacle(self) -> str:
        if self.rater:
            return "there are more questions to rate: run make rate"
        return "it waits for a person's ratings: run make rate"
