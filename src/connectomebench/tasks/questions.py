"""What a solver sees of an item: never its answer, ids or file names."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from connectomebench.core.errors import BenchError
from connectomebench.core.files import digest_bytes
from connectomebench.core.geometry import Mesh, Point
from connectomebench.core.records import VIEWS, Item, Scene, Task
from connectomebench.core.workspace import Workspace
from connectomebench.tasks.answers import allowed_answers
from connectomebench.tasks.colours import flattened, flattened_png

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True, slots=True)
class Picture:
    view: str
    key: str
    """The hash of its content."""
    png: Callable[[], bytes] = field(repr=False, compare=False)

    def rgb(self, background: str = "white") -> "Image":
        """Pictures of the paper protocol are transparent, with black beneath: say what should show through."""
        return flattened(self.png(), background)

    def flat_png(self, background: str) -> bytes:
        return flattened_png(self.png(), background)


@dataclass(frozen=True, slots=True)
class Option:
    """One scene."""

    pictures: tuple[Picture, ...]
    """Front, side and top."""
    meshes: Callable[[], tuple[Mesh, ...]] = field(repr=False, compare=False)
    """Loads what the pictures show, blue first. A dataset of finished pictures has none."""
    center_nm: Point = field(default=(0, 0, 0), repr=False, compare=False)
    """Where in the dataset it lies."""
    features: Callable[[], dict[str, float]] = field(default=dict, repr=False, compare=False)
    """Figures of the contact, from the volume and without its truth, if the solver has `reads_features`."""

    @property
    def key(self) -> str:
        return "".join(picture.key for picture in self.pictures)


@dataclass(frozen=True)
class Question:
    task: Task
    text: str
    options: tuple[Option, ...]
    """One, or for a choice as many as there are to choose from."""

    @property
    def answers(self) -> tuple[str, ...]:
        return allowed_answers(self.task, len(self.options))

    @property
    def pictures(self) -> list[Picture]:
        return [picture for option in self.options for picture in option.pictures]

    @cached_property
    def key(self) -> str:
        parts = (part if isinstance(part, str) else part.key for part in self.parts())
        return digest_bytes("\0".join([self.task, *parts]).encode())

    def parts(self) -> Iterator[str | Picture]:
        """The message for a model: captioned pictures first, the text last."""
        for number, option in enumerate(self.options, 1):
            for picture in option.pictures:
                caption = f"{picture.view} view:"
                yield f"Option {number}, {caption}" if self.task.is_choice else caption.capitalize()
                yield picture
        yield self.text


class Questions:
    """Poses items as questions, looking each scene's pictures up once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._options: dict[tuple[str, Scene], Option | None] = {}

    def pose(self, item: Item, text: str, swapped: bool = False, dataset: str = "") -> Question:
        """Its options have the features that were measured in `dataset`, and none without one."""
        options = tuple(filter(None, (self.option(scene, dataset) for scene in item.scenes[:: -1 if swapped else 1])))
        if len(options) < len(item.scenes):
            raise BenchError(f"the pictures of {item.id} have not been drawn; run render")
        return Question(item.task, sys.intern(text), options)

    def option(self, scene: Scene, dataset: str = "") -> Option | None:
        """None while its pictures are still to be drawn."""
        if (dataset, scene) not in self._options:
            store = self._workspace.pictures
            views = zip(VIEWS, store.find(scene), strict=False)
            pictures = tuple(Picture(view, key, partial(store.read, scene, view, key)) for view, key in views)
            meshes = partial(self._workspace.meshes.in_view, scene)
            features = partial(self._workspace.features.of, dataset, scene)
            option = Option(pictures, meshes, scene.box.center_nm, features)
            self._options[dataset, scene] = option if pictures else None
        return self._options[dataset, scene]


def swap(answer: str) -> str:
    """An answer to a choice, as it reads with the two options reversed."""
    return {"1": "2", "2": "1"}.get(answer, answer)
