"""What models cost and when they end."""

import re
import tomllib
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field

from connectomebench.core.settings import Count, Settings, validated

CATALOGUE = Path(__file__).with_name("models.toml")
THINKS_BY_DEFAULT = re.compile(r"claude-[a-z]+-[5-9]\b|\bgpt-[5-9]\b|\bo\d\b")
CHARGES_FOR_CACHING = re.compile(r"\bgpt-(5\.([6-9]|\d\d)|[6-9])\b")

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class Tokens:
    """0 also stands for a count that the server did not give."""

    fresh: float = 0
    cached: float = 0
    written: float = 0
    """Input that was put into the cache."""
    output: float = 0
    unsplit: float = 0
    """Input and output together, where the server gives only their sum."""
    characters: int = 0
    """Of the longest text in the message, be it the reply or the thinking."""

    @property
    def input(self) -> float:
        return self.fresh + self.cached + self.written


class Price(Settings):
    """US$ per million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None

    def of(self, tokens: Tokens) -> float:
        cached = self.input if self.cached is None else self.cached
        written = self.cache_write or self.input
        return (
            tokens.fresh * self.input + tokens.cached * cached + tokens.written * written + tokens.output * self.output
        ) / 1e6


FREE = Price(input=0, output=0)


class Listing(Settings):
    price: Price | None = None
    picture_tokens: Count = 2000
    reasons: bool = False
    ends: date | None = None
    successor: str = ""


@cache
def catalogue() -> dict[str, Listing]:
    entries = tomllib.loads(CATALOGUE.read_text(encoding="utf-8"))
    return {model: validated(Listing, entry, f"{CATALOGUE}: {model}") for model, entry in entries.items()}


def listing_of(model: str) -> Listing:
    """A model outside the catalogue is known by its family."""
    return catalogue().get(model) or Listing(reasons=bool(THINKS_BY_DEFAULT.search(model)))
