"""Every look and decision of agents at test questions. Nothing is ever deleted: a decision that is undone is marked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from textwrap import indent
from typing import Protocol

from connectomebench.core.errors import BenchError
from connectomebench.core.terminal import say, with_note
from connectomebench.core.workspace.stores import connect

LOOK = "look"
"""In place of a verdict."""
FIRST_LOOK = "next_site"
"""The text of a look that gave a site's first pictures."""
COLUMNS = "time, verdict, text, pictures"
TABLE = f"actions (number INTEGER PRIMARY KEY, agent, question, {COLUMNS}, undone DEFAULT 0)"


class Logged(Protocol):
    """A look or a decision, in a test or in a review."""

    @property
    def time(self) -> str: ...
    @property
    def verdict(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def pictures(self) -> str: ...
    @property
    def undone(self) -> bool: ...


@dataclass(frozen=True)
class Action:
    time: str
    verdict: str
    """Whether what is coloured is one neuron, or LOOK."""
    text: str
    """The reason for a decision, or what a look asked for."""
    pictures: str = ""
    """The paths of those that it was shown, within the study's work folder, one a line."""
    undone: bool = False


class History(list[Action]):
    """At one question, the earliest first."""

    @property
    def verdict(self) -> str:
        """The one that stands, or nothing."""
        return next((done.verdict for done in self if done.verdict != LOOK and not done.undone), "")

    @property
    def looks(self) -> int:
        return sum(done.verdict == LOOK and done.text != FIRST_LOOK for done in self)


@dataclass(frozen=True)
class AgentLog:
    """One agent's part of the file. A question goes by the key of its request."""

    path: Path
    agent: str

    def histories(self) -> defaultdict[str, History]:
        found = defaultdict[str, History](History)
        if self.path.exists():
            with self._opened() as database:
                query = f"SELECT question, {COLUMNS}, undone FROM actions WHERE agent = ? ORDER BY number"
                for question, *cells in database.execute(query, [self.agent]):
                    found[question].append(Action(*cells))
        return found

    def add(self, question: str, action: Action) -> int:
        """Returns its number."""
        text = action.text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair.
        cells = (self.agent, question, action.time, action.verdict, text, action.pictures)
        with self._opened() as database:
            added = database.execute(f"INSERT INTO actions (agent, question, {COLUMNS}) VALUES (?,?,?,?,?,?)", cells)
            return added.lastrowid or 0

    def undo(self, number: int) -> None:
        with self._opened() as database:
            database.execute("UPDATE actions SET undone = 1 WHERE number = ?", [number])

    @contextmanager
    def _opened(self) -> Iterator[Connection]:
        if not (database := connect(self.path, TABLE, synchronous="FULL")):
            raise BenchError(
                f"{self.path} is damaged. It holds agents' answers, so it is left as it is: "
                "restore a copy, or salvage it with sqlite3's .recover"
            )
        with closing(database), database:
            yield database


def say_actions(actions: Iterable[Logged], work: Path, margin: str) -> None:
    for action in actions:
        what = "Looked" if action.verdict == LOOK else f"Decided {action.verdict}"
        say(f"{margin}{action.time} {with_note(what, 'undone' if action.undone else '')}:")
        paths = (f"[{work / path}]" for path in action.pictures.splitlines())
        say(indent("\n".join([action.text, *paths]), f"{margin}  "))
