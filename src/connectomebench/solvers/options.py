"""For a learner that judges each option alone, so that the order of a choice cannot matter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.records import Reply
from connectomebench.solvers.base import Example
from connectomebench.tasks.questions import Option, Question


def labelled_options(examples: Sequence[Example]) -> tuple[list[Option], list[str]]:
    """Both orders of a choice show the same options, which must not count twice."""
    found = {}
    for example in examples:
        for number, option in enumerate(example.question.options, 1):
            is_right = example.answer == str(number)
            found[option.key] = (option, str(is_right) if example.question.task.is_choice else example.answer)
    return [option for option, _ in found.values()], [label for _, label in found.values()]


def replies_from(
    chances: NDArray[np.floating[Any]], labels: Sequence[str], questions: Sequence[Question]
) -> list[Reply]:
    """`chances` has a row for each option of the questions, and a column for each of those labels."""
    if not questions[0].task.is_choice:
        return [Reply.answering(labels[row.argmax()], float(row.max())) for row in chances]
    right = chances[:, labels.index("True")].clip(1e-6, 1 - 1e-6)
    odds = np.split(right / (1 - right), np.cumsum([len(question.options) for question in questions])[:-1])
    return [Reply.answering(str(each.argmax() + 1), float(each.max() / each.sum())) for each in odds]
