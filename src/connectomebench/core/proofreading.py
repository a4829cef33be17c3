"""A study's [proofread] table, and what the proofread stage tells the report."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from connectomebench.core.records import FORMAT
from connectomebench.core.settings import AnyCase, Count, Settings

SCORING = 1
"""Raise this when a contact's features change. Saved models of another version must be trained again."""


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
    """Those joins of which the truth knows both segments."""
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
class Outcome:
    """Of one dataset that was proofread."""

    dataset: str
    segments: int
    pairs: int
    accepted: int
    warnings: tuple[str, ...]
    assessment: Assessment | None
    """If the dataset has a truth."""
    volume: str
    """The key of its automatic volume."""
    voxel_nm: tuple[float, float, float]
    sources: dict[str, Any]
    """By role, for a viewer."""


@dataclass(frozen=True)
class Proofreading:
    key: str
    """Of all that shaped it."""
    trained_on: str
    is_synthetic: bool
    greys: tuple[str, ...]
    held_out: Assessment
    threshold: float
    """Over 1 if no threshold gives what was asked."""
    outcomes: tuple[Outcome, ...]
    format: int = FORMAT
