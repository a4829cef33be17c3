"""Which answers a task allows."""

import re

from connectomebench.core.records import NEITHER, NO, NON_CLASSES, SEGMENT_CLASSES, YES, Task

TAG = re.compile(r"<\s*(/?)\s*answer\s*>", re.IGNORECASE)


def allowed_answers(task: Task, options: int) -> tuple[str, ...]:
    if task.is_binary:
        return (YES, NO)
    if task.is_choice:
        return (*map(str, range(1, options + 1)), NEITHER)
    return (*SEGMENT_CLASSES, *NON_CLASSES)


def answer_name(task: Task, answer: str) -> str:
    """An answer in words."""
    if task.is_choice:
        return f"option {answer}" if answer.isdigit() else "neither" if answer == NEITHER else answer
    names = {
        Task.SPLIT_BINARY: {YES: "join", NO: "keep apart"},
        Task.MERGE_BINARY: {YES: "merge error", NO: "no error"},
    }
    return names.get(task, SEGMENT_CLASSES | NON_CLASSES).get(answer, answer)
