"""What a solver sees of an item: never its answer, ids or file names."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from connectomebench.core.errors import BenchError
from connectomebench.core.files import digest_bytes
from connectomebench.core.geometry import Mesh, Point
from connectomebench.core.records import ALL_VIEWS, NO, VIEWS, YES, Item, Scene, Subject, Task, ViewKind
from connectomebench.core.workspace import Workspace
from connectomebench.tasks.answers import allowed_answers
from connectomebench.tasks.colours import flattened, flattened_png

if TYPE_CHECKING:
    from PIL.Image import Image

SITE_CAPTIONS = {
    "front": "shapes, seen along x",
    "side": "shapes, seen along y",
    "top": "shapes, seen along z",
    "planes": "EM in three planes, tinted above and plain below",
    "stack": "EM in a stack of parallel slices, tinted above and plain below",
    "oblique": "EM in an oblique plane, tinted above and plain below",
}
BEFORE_EXAMPLES = "First come worked examples from other places in the same tissue, each followed by its right answer."
AFTER_EXAMPLES = "That ends the examples. What follows is the case for you to judge."
VERDICTS = {
    Subject.SPLIT: {YES: "these two segments are one neuron.", NO: "these two segments are of different neurons."},
    Subject.MERGE: {YES: "this segment has a merge error.", NO: "this segment has no merge error."},
}


def caption_of(view: str, is_site: bool) -> str:
    return SITE_CAPTIONS[view] if is_site else f"{view} view"


@dataclass(frozen=True, slots=True)
class Picture:
    view: str
    key: str
    """The hash of its content."""
    png: Callable[[], bytes] = field(repr=False, compare=False)
    is_site: bool = False

    @property
    def caption(self) -> str:
        return caption_of(self.view, self.is_site)

    def rgb(self, background: str = "white") -> "Image":
        """Pictures of the paper protocol are transparent, with black beneath: say what should show through."""
        return flattened(self.png(), background)

    def flat_png(self, background: str) -> bytes:
        return flattened_png(self.png(), background)


@dataclass(frozen=True, slots=True)
class Option:
    """One scene."""

    pictures: tuple[Picture, ...]
    """The shapes from the front, side and top. None if the solver's `views` leave the shapes out."""
    meshes: Callable[[], tuple[Mesh, ...]] = field(repr=False, compare=False)
    """Loads what the pictures show, blue first. A dataset of finished pictures has none."""
    center_nm: Point = field(default=(0, 0, 0), repr=False, compare=False)
    """Where in the dataset it lies."""
    features: Callable[[], dict[str, float]] = field(default=dict, repr=False, compare=False)
    """Figures of the contact, or of one piece's neck, measured in the volume. Only with `reads_features`."""
    slices: tuple[Picture, ...] = ()
    """The EM in three planes and in a stack. None if the dataset has no EM, or the solver's `views` leave it out."""
    undrawn_key: str = field(default="", repr=False)
    """What identifies an example that is shown without pictures."""

    @property
    def shown(self) -> tuple[Picture, ...]:
        return (*self.pictures, *self.slices)

    @property
    def key(self) -> str:
        return "".join(picture.key for picture in self.shown) + self.undrawn_key


@dataclass(frozen=True, slots=True)
class WorkedExample:
    """A site from the training part, and its answer to the binary question."""

    option: Option
    answer: str


@dataclass(frozen=True)
class Question:
    task: Task
    text: str
    options: tuple[Option, ...]
    """One, or for a choice as many as there are to choose from."""
    examples: tuple[WorkedExample, ...] = ()
    """As many as the solver's `shots`."""

    @property
    def answers(self) -> tuple[str, ...]:
        return allowed_answers(self.task, len(self.options))

    @property
    def pictures(self) -> list[Picture]:
        """All that its message holds, in order."""
        options = (*(example.option for example in self.examples), *self.options)
        return [picture for option in options for picture in option.shown]

    @cached_property
    def key(self) -> str:
        parts = (part if isinstance(part, str) else part.key for part in self.parts())
        undrawn = (option.undrawn_key for option in self.options if option.undrawn_key)
        return digest_bytes("\0".join([self.task, *parts, *undrawn]).encode())

    def parts(self) -> Iterator[str | Picture]:
        """The message for a model: any examples, then captioned pictures, and the text last."""
        yield from self.example_parts()
        for number, option in enumerate(self.options, 1):
            for picture in option.shown:
                caption = f"{picture.caption}:"
                yield f"Option {number}, {caption}" if self.task.is_choice else caption[0].upper() + caption[1:]
                yield picture
        yield self.text

    def example_parts(self) -> Iterator[str | Picture]:
        """The start of the message, which all questions of a task share, so that a server can cache it."""
        if not self.examples:
            return
        yield BEFORE_EXAMPLES
        for number, example in enumerate(self.examples, 1):
            for picture in example.option.shown:
                yield f"Example {number}, {picture.caption}:"
                yield picture
            tag = f" <answer>{example.answer}</answer>" if self.task.is_binary else ""
            yield f"Example {number}: {VERDICTS[self.task.subject][example.answer]}{tag}"
        yield AFTER_EXAMPLES


class Questions:
    """Poses items as questions, looking each scene's pictures up once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._options: dict[tuple[str, Scene, tuple[ViewKind, ...]], Option | None] = {}

    def pose(
        self, item: Item, text: str, swapped: bool = False, dataset: str = "", views: Sequence[ViewKind] = ALL_VIEWS
    ) -> Question:
        """Its options have the features that were measured in `dataset`, and none without one."""
        scenes = item.scenes[:: -1 if swapped else 1]
        options = tuple(filter(None, (self.option(scene, dataset, views) for scene in scenes)))
        if len(options) < len(scenes):
            raise BenchError(f"the pictures of {item.id} have not been drawn; run render")
        return Question(item.task, sys.intern(text), options)

    def option(self, scene: Scene, dataset: str = "", views: Sequence[ViewKind] = ALL_VIEWS) -> Option | None:
        """None while a picture of those views is still to be drawn."""
        if (key := (dataset, scene, tuple(views))) not in self._options:
            self._options[key] = self._option(scene, dataset, views)
        return self._options[key]

    def _option(self, scene: Scene, dataset: str, views: Sequence[ViewKind]) -> Option | None:
        workspace, has_shapes = self._workspace, ViewKind.SHAPE in views
        meshes = partial(workspace.meshes.in_view, scene)
        features = partial(workspace.features.of, dataset, scene)
        if not views:
            return Option((), meshes, scene.box.center_nm, features, undrawn_key=scene.key)
        pictures = self._pictures(scene) if has_shapes else ()
        slices = self._slices(scene) if ViewKind.EM in views else ()
        if not (pictures if has_shapes else slices):
            return None
        return Option(pictures, meshes if has_shapes else tuple, scene.box.center_nm, features, slices)

    def _pictures(self, scene: Scene) -> tuple[Picture, ...]:
        store = self._workspace.pictures
        keys = zip(VIEWS, store.find(scene), strict=False)
        return tuple(Picture(view, key, partial(store.read, scene, view, key), scene.is_site) for view, key in keys)

    def _slices(self, scene: Scene) -> tuple[Picture, ...]:
        keys = scene.slice_views.items()
        return tuple(Picture(view, key, partial(self._workspace.slices.read, key), is_site=True) for view, key in keys)


def swap(answer: str) -> str:
    """An answer to a choice, as it reads with the two options reversed."""
    return {"1": "2", "2": "1"}.get(answer, answer)
