"""A study's [proofread] table, and what the proofread stage tells the report."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from connectomebench.core.files import digest
from connectomebench.core.records import FORMAT
from connectomebench.core.settings import AnyCase, Count, Settings

SCORING = 1
"""Raise this when a contact's features change. Saved models of another version must be trained again."""
NEVER = 2.0
"""A threshold that no probability reaches."""
CONFIDENCE = 0.8
"""How sure it must be that the wanted precision holds from a threshold up."""
RISKIEST, HARM = 4, 3
"""As multiples of the share of joins that may be wrong."""


class ProofreadSpec(Settings):
    datasets: tuple[str, ...] = Field(min_length=1)
    train_on: tuple[str, ...] = ()
    model: str | None = None
    precision: float = Field(default=0.95, gt=0.5, le=1)
    threshold: Annotated[Literal["precision", "lowest-vi"], AnyCase] = "precision"
    learn_from_review: bool = False
    review: Annotated[Literal["uncertain", "rank"], AnyCase] = "uncertain"
    second_opinion: tuple[str, ...] = ()
    opinions: Count = Field(default=20, le=10_000)
    relabel: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.train_on) == bool(self.model):
            raise ValueError("give either train_on, the datasets to learn from, or model, a saved one")
        if both := set(self.train_on) & set(self.datasets):
            raise ValueError(
                f"'{min(both)}' is in both train_on and datasets; make two datasets of it, each with a box"
            )
        if self.learn_from_review and self.model:
            raise ValueError("learn_from_review trains anew, so it needs train_on in place of model")
        return self

    @property
    def floor(self) -> float:
        """The lowest threshold that may be chosen. Without it, many easy joins would pay for a few reckless ones."""
        return 0 if self.threshold == "lowest-vi" else round(1 - RISKIEST * (1 - self.precision), 6)

    @property
    def most_harm(self) -> float:
        """The share of all that the joins change, in bits, that may be merge error."""
        return HARM * (1 - self.precision)


@dataclass(frozen=True)
class Variation:
    """The variation of information from the truth, in bits. Less is better."""

    split: float
    merge: float

    @property
    def total(self) -> float:
        return self.split + self.merge


@dataclass(frozen=True)
class Level:
    """How things stand once every join of at least this probability is made."""

    threshold: float
    joins: int
    judged: int
    """Those joins that the truth calls right or wrong."""
    wrong: int
    variation: Variation

    @property
    def wrong_share(self) -> float:
        return self.wrong / max(1, self.judged)


@dataclass(frozen=True)
class Assessment:
    before: Variation
    oracle: Variation
    """After every join that the truth allows."""
    levels: tuple[Level, ...]
    precisions: tuple[tuple[int, float], ...]
    """For some numbers of joins, taken by rank: the share of them that is right."""

    def at(self, threshold: float) -> Level:
        reached = [level for level in self.levels if level.threshold >= threshold]
        return reached[-1] if reached else Level(threshold, 0, 0, 0, self.before)


@dataclass(frozen=True)
class Check:
    """What reviewers said of a random sample of the scorer's joins on one volume."""

    size: int
    answered: int
    wrong: int = 0
    threshold: float = NEVER
    joins: int = 0
    """Those from the threshold up; or if there are none, all that the scorer would make."""
    precision: tuple[float, float, float] | None = None
    """Of those joins, once the check is done: the estimate, and the ends of its 95% interval."""

    def __str__(self) -> str:
        if not self.precision:
            return f"{self.answered} of the {self.size} joins of its check are judged"
        value, low, high = self.precision
        which = "the scorer would make" if self.threshold > 1 else "the scorer applies"
        figure = (
            f"of the {self.joins:,} joins that {which}, {value:.1%} are right (95% interval {low:.1%} to {high:.1%})"
        )
        verdict = ". That is too few or too unsure, so none is applied" if self.threshold > 1 else ""
        return f"by a check of {self.answered} on this volume, {self.wrong} of them wrong: {figure}{verdict}"


@dataclass(frozen=True)
class Outcome:
    """Of one dataset that was proofread. Datasets that are boxes of one volume differ only in the last three fields."""

    boxes: tuple[str, ...]
    """The datasets on its automatic volume."""
    volume: str
    """The key of that volume's files, and that of its segments."""
    fingerprint: str
    segments: int
    pairs: int
    held: str
    """Why the held-out figures do not count here. With a reason, nothing is applied before the check."""
    warnings: tuple[str, ...]
    voxel_nm: tuple[float, float, float]
    dataset: str = ""
    sources: dict[str, Any] = field(default_factory=dict)
    """By role, for a viewer."""
    assessment: Assessment | None = None
    """If the dataset has a truth."""


@dataclass(frozen=True)
class Applied:
    """What the scorer applies to a dataset, given the decisions so far."""

    threshold: float
    joins: int
    check: Check


@dataclass(frozen=True)
class Proofreading:
    key: str
    """Of all that shaped it, but for decisions."""
    learned: str
    """The key of the decisions that there were to learn from."""
    wanted: ProofreadSpec
    trained_on: str
    is_synthetic: bool
    greys: tuple[str, ...]
    held_out: Assessment
    threshold: float
    """The one that the held-out figures earn."""
    outcomes: tuple[Outcome, ...]
    applied: dict[str, Applied] = field(default_factory=dict)
    """By dataset. It is filled in for the report."""
    format: int = FORMAT

    @property
    def run(self) -> str:
        return digest(self.key, self.learned)
