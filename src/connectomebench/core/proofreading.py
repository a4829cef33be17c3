"""A study's [proofread] table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from connectomebench.core.settings import AnyCase, Count, Settings

SCORING = 1
"""Raise this when a contact's features change. Saved models of another version must be trained again."""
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
    propose_cuts: bool = True

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.train_on and self.model:
            raise ValueError("give either train_on, the datasets to learn from, or model, a saved one")
        if both := set(self.train_on) & set(self.datasets):
            raise ValueError(
                f"'{min(both)}' is in both train_on and datasets; make two datasets of it, each with a box"
            )
        if self.learn_from_review and not self.train_on:
            raise ValueError("learn_from_review trains anew, so it needs train_on, and no model")
        return self

    @property
    def has_no_training_data(self) -> bool:
        """The scorer then learns from public tissue."""
        return not self.train_on and not self.model

    @property
    def floor(self) -> float:
        """The lowest threshold that may be chosen. Without it, many easy joins would pay for a few reckless ones."""
        return 0 if self.threshold == "lowest-vi" else round(1 - RISKIEST * (1 - self.precision), 6)

    @property
    def most_harm(self) -> float:
        """The share of all that the joins change, in bits, that may be merge error."""
        return HARM * (1 - self.precision)
