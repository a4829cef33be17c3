"""The items of an edit, once its scenes are staged."""

from collections.abc import Sequence
from dataclasses import dataclass

from connectomebench.core.files import seeded
from connectomebench.core.records import NO, YES, Item, Scene, Subject, Task


@dataclass(frozen=True)
class Shown:
    scene: Scene
    segments: tuple[str, ...]
    neurons: tuple[str, ...]
    link: str = ""


def edit_items(subject: Subject, edit: str, seed: int, shown: Sequence[Shown], link: str = "") -> tuple[Item, ...]:
    """An edit's binary items, and its choice item in a seeded order. The first one shown is the yes."""

    def item(name: str, form: str, options: Sequence[Shown], answer: str, link: str) -> Item:
        return Item(
            id=f"{edit}/{name}",
            task=Task(f"{subject}-{form}"),
            scenes=tuple(option.scene for option in options),
            answer=answer,
            edit=edit,
            neuron=shown[0].neurons[0],
            segments=tuple(segment for option in options for segment in option.segments),
            link=link,
            neurons=tuple(sorted({neuron for option in options for neuron in option.neurons})),
        )

    labels = zip(shown, ("yes", "no"), (YES, NO), strict=False)
    order = sorted(range(len(shown)), key=lambda index: seeded(seed, edit, "order", index))
    return (
        *(item(name, "binary", [option], answer, option.link) for option, name, answer in labels),
        item("choice", "choice", [shown[index] for index in order], str(order.index(0) + 1), link),
    )
