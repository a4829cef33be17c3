"""Failures that are shown as one message, never as a traceback."""

import difflib
from collections.abc import Iterable


class BenchError(Exception):
    """Something went wrong that the message explains in full."""

    exit_code = 1


class BadInputError(BenchError):
    """A file or an option of the user's is wrong. The message names the file, the field and the mend."""

    exit_code = 2


class UnavailableError(BenchError):
    """This machine lacks something: a package, a key, a download. The message says how to get it."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The mend for an unknown word: its nearest match, else the whole list."""
    names = list(known)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"did you mean '{close[0]}'?"
    return "use one of: " + ", ".join(names)
