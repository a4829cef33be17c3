"""The fingerprint of a score: equal for two scores exactly when they rest on the same questions.

It is made only of what is exact, so never of drawn pixels, meshes, paths or a file's packing. How a solver was asked
(its views, prompt, shots and votes) is the solver's affair, and does not count.
"""

from collections.abc import Iterable

from connectomebench.core.files import digest
from connectomebench.core.records import Dataset, Item, Scene, Task, Vote

DIGITS, QUESTION_DIGITS = 9, 11


def fingerprint(dataset: Dataset | None, protocol: str, votes: Iterable[Vote]) -> str:
    """Of the items that were voted on, and empty without any."""
    scored = {vote.item for vote in votes}
    if not dataset or not scored:
        return ""
    return fingerprint_of_keys(_key(dataset, protocol, item) for item in dataset.items if item.id in scored)


def fingerprint_of_keys(keys: Iterable[str]) -> str:
    """The letter keeps it text in a spreadsheet."""
    return "f" + digest(sorted(keys))[:DIGITS]


def question_keys(dataset: Dataset, protocol: str) -> dict[str, str]:
    """By the item's id."""
    return {item.id: _key(dataset, protocol, item) for item in dataset.items}


def _key(dataset: Dataset, protocol: str, item: Item) -> str:
    return "k" + digest(protocol, dataset.sampling, dataset.species, _item(item))[:QUESTION_DIGITS]


def _item(item: Item) -> list[object]:
    return [item.id, item.task, item.answer, item.segments, [_scene(scene, item.task) for scene in item.scenes]]


def _scene(scene: Scene, task: Task) -> list[object]:
    """A whole segment's box is only its mesh's bounds."""
    corners_nm = () if task is Task.SEGMENT_TYPE else (*scene.box.low_nm, *scene.box.high_nm)
    return [scene.drawing, scene.content, [round(nm) for nm in corners_nm]]
