"""Failures that are shown as one message, never as a traceback."""

import difflib
from collections.abc import Iterable
from enum import StrEnum
from typing import ClassVar


class Cause(StrEnum):
    """Why work stopped, where that changes what is said or done."""

    BUDGET = "budget"
    RETIRED = "retired"
    OTHER = "other"


class BenchError(Exception):
    """Something went wrong that the message explains in full."""

    exit_code = 1


class BadInputError(BenchError):
    """A file or an option of the user's is wrong. The message names the file, the field and the mend."""

    exit_code = 2


class UnavailableError(BenchError):
    """This machine lacks something: a package, a key, a download. The message says how to get it."""

    kind: ClassVar[Cause] = Cause.OTHER


class OverBudgetError(UnavailableError):
    kind = Cause.BUDGET


class RetiredError(UnavailableError):
    """The model is gone for good."""

    kind = Cause.RETIRED


def suggest(word: str, known: Iterable[str], most: int | None = None) -> str:
    """The mend for an unknown word: its nearest match, else the list, or the start of it."""
    names = list(known)
    if not names:
        return "there are none"
    if close := difflib.get_close_matches(word, names, n=1):
        return f"did you mean '{close[0]}'?"
    return "use one of: " + ", ".join(names[:most]) + (", ..." if most and len(names) > most else "")


def near_names(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown model. Empty if no name is like it."""
    names = {name.lower(): name for name in known if name != word}
    close = difflib.get_close_matches(word.lower(), names, cutoff=0.5)
    return f". Near names: {', '.join(names[name] for name in close)}" if close else ""


def first_unknown(words: Iterable[str], known: Iterable[str]) -> str:
    """The first word that is not known, with its mend, as the end of a message. Empty if all are known."""
    names = list(dict.fromkeys(known))
    return next((f"'{word}'; {suggest(word, names)}" for word in words if word not in names), "")
