"""Which answers a task allows, and the one parser that reads them."""

import re
from collections.abc import Sequence
from itertools import pairwise

from connectomebench.records import NEITHER, NO, NON_CLASSES, SEGMENT_CLASSES, YES, Task

TAG = re.compile(r"<\s*(/?)\s*answer\s*>", re.IGNORECASE)
DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
NOISE = re.compile(r"</?[a-z]+>|[*_`]|option-?|\be\.g\.|\bi\.e\.")
NEGATED = re.compile(r"\b(not|neither|nor)\W*(\d|[b-g]\b|a\W*$)")
NUMBER = re.compile(r"(?<![a-z\d])(?:- ?)?\d+(?:\.\d+)?(?![a-z\d])")
# "a" before a word is an article, not a choice.
LETTER = re.compile(r"(?<!['\u2019])\b(?!a (?!or\b|and\b)[a-z]{2})[a-z]\b")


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


def parse_answer(text: str, allowed: Sequence[str]) -> str | None:
    """What the last pair of answer tags holds, if that names exactly one allowed answer."""
    tags = list(TAG.finditer(text))
    pairs = [(start, end) for start, end in pairwise(tags) if not start[1] and end[1]]
    if not pairs:
        return None
    start, end = pairs[-1]
    content = NOISE.sub(" ", text[start.end() : end.start()].lower().translate(DASHES))
    if NEGATED.search(content):
        return None
    pattern = LETTER if allowed[0].isalpha() else NUMBER
    named = {token.removesuffix(".0") for token in pattern.findall(content)}
    return named.pop() if len(named) == 1 and named <= set(allowed) else None
