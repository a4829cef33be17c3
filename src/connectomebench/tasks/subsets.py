"""Seeded subsets of a task's items."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from connectomebench.core.files import seeded
from connectomebench.core.records import Item, Task


def subset(items: Sequence[Item], seed: int, max_edits: int | None, max_items: int | None) -> list[Item]:
    """The same for every solver, with the answers taking turns. A smaller subset starts each larger one."""
    ordered = sorted(items, key=lambda item: (seeded(seed, item.edit), item.id))
    if max_edits:
        edits = set(list(dict.fromkeys(item.edit for item in ordered))[:max_edits])
        ordered = [item for item in ordered if item.edit in edits or item.task is Task.SEGMENT_TYPE]
    by_answer = defaultdict(list)
    for item in ordered:
        by_answer[item.answer].append(item)
    turns = zip_longest(*(by_answer[answer] for answer in sorted(by_answer)))
    return [item for turn in turns for item in turn if item][:max_items]
