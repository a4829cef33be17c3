"""The frozen values that pass from stage to stage. docs/formats.md describes them as stored."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from connectomebench.core.files import digest_bytes
from connectomebench.core.geometry import Box

FORMAT = 1
"""The version of every stored record."""

DRAWING = 2
"""Raise this, and study.SAMPLING, when the same scene would be drawn differently."""

VIEWS = ("front", "side", "top")
SLICES = ("planes", "stack")
"""The pictures of a scene's EM."""
CONNECTOMEBENCH2 = "connectomebench2"
PICTURE_PX = 1024

YES, NO = "1", "-1"
NEITHER = "-1"

BEYOND_QUOTA = "not needed for max_edits"

AGGLOMERATED = "agglomerated"
"""Begins the id of each edit that stands for a wrong join of our own agglomeration."""

NO_PROMPT = "none"
"""Stands for the prompt of a solver that reads none."""

SEGMENT_CLASSES = {
    "a": "single soma",
    "b": "multiple somas",
    "c": "process without soma",
    "d": "nucleus",
    "e": "non-neuronal",
}
UNSURE = "g"
NON_CLASSES = {"f": "none of these", UNSURE: "unsure"}


class ViewKind(StrEnum):
    """What a solver's `views` may name."""

    SHAPE = "shape"
    EM = "em"


ALL_VIEWS = tuple(ViewKind)


class Part(StrEnum):
    """Of a dataset that is divided in space, and of the exported dataset."""

    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class Subject(StrEnum):
    """What a task is about."""

    SEGMENT = "segment"
    SPLIT = "split"
    MERGE = "merge"


class Task(StrEnum):
    SEGMENT_TYPE = "segment-type"
    SPLIT_BINARY = "split-binary"
    SPLIT_CHOICE = "split-choice"
    MERGE_BINARY = "merge-binary"
    MERGE_CHOICE = "merge-choice"

    @property
    def subject(self) -> Subject:
        return Subject(self.partition("-")[0])

    @property
    def is_binary(self) -> bool:
        return self.endswith("binary")

    @property
    def is_choice(self) -> bool:
        return self.endswith("choice")


@dataclass(frozen=True, slots=True)
class Scene:
    """A blue mesh, perhaps an orange one, and the box that crops them. It becomes three pictures."""

    meshes: tuple[str, ...]
    """Content keys. Empty where a dataset comes as finished pictures."""
    box: Box
    frame_nm: float | None = None
    """The width that each picture shows. None zooms each view to its content."""
    scale_bar: bool = False
    """With a scale bar the background is white, otherwise transparent."""
    origin: str = ""
    """What identifies finished pictures."""
    box_is_least: bool = False
    """Whether the true box may be larger, as it is not recorded with the paper's merge-error pictures."""
    drawing: int = 1
    """The version of the drawing, so that an earlier release's scenes still find their pictures."""
    is_site: bool = False
    """Whether `sites` staged it. Orange then shows through blue, and the captions and prompt are a site's."""
    slices: tuple[str, ...] = ()
    """The content keys of its EM pictures, if it has any."""
    content: str = ""
    """For fingerprints: the key of what it was made from, where its segments' ids alone do not settle that."""
    style: str = ""
    """Whose pictures it has, where they are a site's and not of our drawing. Prompts then describe those."""

    @property
    def slice_views(self) -> dict[str, str]:
        """The content key of each of its EM pictures, by its view."""
        return dict(zip(("planes", "oblique") if self.style == CONNECTOMEBENCH2 else SLICES, self.slices, strict=False))

    @property
    def key(self) -> str:
        corners = (*self.box.low_nm, *self.box.high_nm, self.frame_nm or 0)
        lengths = " ".join(f"{length:.2f}" for length in corners)
        site = f" site {self.slices}" if self.is_site else ""
        return digest_bytes(f"{self.drawing} {self.meshes} {lengths} {self.scale_bar} {self.origin}{site}".encode())


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    task: Task
    scenes: tuple[Scene, ...]
    answer: str
    """For a choice, the right scene's number in this order, from 1. Empty for an unlabelled segment."""
    edit: str
    neuron: str
    """That of its edit."""
    segments: tuple[str, ...] = ()
    """The ids of what is drawn, scene after scene."""
    link: str = ""
    neurons: tuple[str, ...] = ()
    """All that are drawn, in either colour, as far as they are known."""

    @property
    def is_agglomerated(self) -> bool:
        return self.edit.startswith(f"{AGGLOMERATED}-")


@dataclass(frozen=True, slots=True)
class Census:
    """What became of one subject's edits or segments: `found` is `kept` plus all that were left out."""

    found: int
    kept: int
    left_out: dict[str, int]
    faults: tuple[str, ...] = ()
    """Names each that was left out since it is damaged, or since the server cannot give it."""
    agglomerated: int = 0
    """How many of those kept were made by our own agglomeration."""

    def has(self, edits: int | None) -> bool:
        """Whether so many were kept, or all that there are."""
        return not self.left_out.get(BEYOND_QUOTA) or (edits is not None and self.kept >= edits)


@dataclass(frozen=True)
class Dataset:
    """What prep made of one of a study's datasets."""

    name: str
    species: str
    settings: str
    """The key of the study's settings that shaped it."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The hash or revision of each input."""
    items: tuple[Item, ...] = ()
    census: dict[Subject, Census] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    stand_in: str = ""
    """Why this is not real data, if it is not."""
    unavailable: str = ""
    """Why it has no items, if they could not be had."""
    lacking: dict[Subject, str] = field(default_factory=dict)
    """The same, for one subject alone."""
    pending: dict[Subject, str] = field(default_factory=dict)
    """Why a subject's items have not been made yet."""
    sampling: int = 1
    """The version of the rules that chose its items. They stand until prep runs again."""
    format: int = FORMAT
    warnings: tuple[str, ...] = ()
    """Reasons to doubt its items."""
    part: Part | None = None
    """Where its volume is divided in space, which part it holds."""

    @property
    def is_for_training(self) -> bool:
        return self.part in (Part.TRAIN, Part.VALIDATION)

    @property
    def whole(self) -> str:
        """The name of the study's dataset that it is, or is a part of."""
        return self.name.removesuffix(f".{self.part}") if self.is_for_training else self.name

    def has(self, subject: Subject, edits: int | None) -> bool:
        """Whether prep has no more to make, for so many edits."""
        return subject not in self.census or self.census[subject].has(edits)

    def first(self, task: Task, edits: int | None) -> list[Item]:
        """The labelled items of the first edits, in prep's seeded order."""
        names = list(dict.fromkeys(item.edit for item in self.items if item.task.subject == task.subject))
        chosen = set(names[:edits])
        return [item for item in self.labelled(task) if item.edit in chosen]

    def labelled(self, task: Task) -> list[Item]:
        return [item for item in self.items if item.task is task and item.answer]

    def why_not(self, task: Task) -> str:
        return self.unavailable or (self.lacking | self.pending).get(task.subject, "")


class Status(StrEnum):
    ANSWERED = "answered"
    NEITHER = "neither"
    UNPARSED = "unparsed"
    REFUSED = "refused"
    TRUNCATED = "truncated"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Reply:
    """What a solver said. Scoring reads the text anew each time, and so tells neither and unparsed apart."""

    text: str
    status: Status = Status.ANSWERED
    confidence: float | None = None
    """The solver's probability that its answer is right."""

    @classmethod
    def answering(cls, answer: str, confidence: float | None = None) -> "Reply":
        return cls(f"<answer>{answer}</answer>", confidence=confidence)


@dataclass(frozen=True, slots=True)
class Vote:
    item: str
    swapped: bool
    """Whether the item's two scenes were shown in reverse."""
    number: int
    reply: Reply


class Category(StrEnum):
    """What gives a solver's answers."""

    LANGUAGE_MODEL = "language model"
    AGENT = "agent"
    PERSON = "person"
    FILE = "file"
    OTHER = "other"


@dataclass(frozen=True)
class Sheet:
    """One solver's votes on one task of one dataset, with one prompt: a cell of a table."""

    dataset: str
    task: Task
    solver: str
    prompt: str
    votes: tuple[Vote, ...] = ()
    """Only of items with no vote outstanding."""
    wanted: int = 0
    """How many items a complete sheet has."""
    failed: int = 0
    """How many items lack a vote because a request failed."""
    obstacle: str = ""
    """Why the sheet is incomplete, if it is."""
    stand_in: str = ""
    """How the solver differs from the real thing, if it does."""
    shortcut: bool = False
    """Whether the solver only shows what can be scored without understanding shape."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The solver's kind, its votes, and each setting that shapes replies and is not at its default."""
    dollars: float = 0
    """About what the outstanding votes would cost."""
    is_retired: bool = False
    """Whether it can never be completed, since the model is gone."""
    note: str = ""
    """How its folds or what it sees depart from the protocol, if they do."""
    causes: tuple[str, str] | None = None
    """The two parts of `obstacle`: what its questions lack, and what the solver lacks."""
    category: Category = Category.OTHER
    described_as: str = ""
    fingerprint: str = ""
    """Of the items that have votes."""
    looks: dict[str, int] = field(default_factory=dict)
    """For an agent: how often it looked further at each of those items."""

    @property
    def mean_looks(self) -> float | None:
        return sum(self.looks.values()) / len(self.looks) if self.looks else None


@dataclass(frozen=True)
class Detection:
    """What a tool that suggests cut points made of one merge error."""

    event: str
    segment: str
    status: str
    """The word ok, or how the tool failed. A failure is never a miss."""
    detail: str = ""
    seconds: float = 0
    suggestions: int | None = None
    least_nm: float | None = None
    """From the event to the nearest suggestion."""
    random_nm: tuple[float, ...] = ()
    """The same, from random points on the segment's surface."""
    had_named_product: bool | None = None
    """Whether the run made the product that the paper's adapter read."""


@dataclass(frozen=True)
class Detections:
    cohort: str
    is_papers_cohort: bool
    events: tuple[Detection, ...]
    settings: dict[str, Any]
    stand_in: str = ""
    format: int = FORMAT
