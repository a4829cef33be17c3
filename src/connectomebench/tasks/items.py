"""The items of an edit, once its scenes are staged."""

from collections.abc import Sequence
from dataclasses import dataclass

from connectomebench.core.files import seeded
from connectomebench.core.records import NO, YES, Item, Scene, Task

CROP_HALF_NM = 2048
MIN_MARGIN_NM = 4096


@dataclass(frozen=True)
class Shown:
    scene: Scene
    segments: tuple[str, ...]
    neuron: str
    link: str = ""


def edit_items(subject: str, edit: str, seed: int, shown: Sequence[Shown], link: str = "") -> tuple[Item, ...]:
    """An edit's binary items, and its choice item in a seeded order. The first one shown is the yes."""
    binary = [
        Item(
            f"{edit}/{name}", Task(f"{subject}-binary"), (one.scene,), answer, edit, one.neuron, one.segments, one.link
        )
        for one, name, answer in zip(shown, ("yes", "no"), (YES, NO), strict=False)
    ]
    order = sorted(range(len(shown)), key=lambda index: seeded(seed, edit, "order", index))
    scenes = tuple(shown[index].scene for index in order)
    segments = tuple(segment for index in order for segment in shown[index].segments)
    answer = str(order.index(0) + 1)
    return (
        *binary,
        Item(f"{edit}/choice", Task(f"{subject}-choice"), scenes, answer, edit, shown[0].neuron, segments, link),
    )
