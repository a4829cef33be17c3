"""What reviewers decided. Nothing is ever deleted: a decision that is undone is marked."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from enum import StrEnum
from sqlite3 import Connection

from connectomebench.core.errors import BenchError
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import connect

COLUMNS = "segment_a, segment_b, verdict, reviewer, time, volume"
TABLE = f"decisions (number INTEGER PRIMARY KEY, dataset, {COLUMNS}, undone DEFAULT 0)"

Pair = tuple[str, str]


class Verdict(StrEnum):
    YES = "yes"
    NO = "no"
    UNSURE = "unsure"


def pair_of(one: object, other: object) -> Pair:
    first, second = sorted((str(one), str(other)), key=int)
    return first, second


@dataclass(frozen=True)
class Decision:
    segment_a: str
    segment_b: str
    verdict: str
    reviewer: str
    time: str
    volume: str
    """The key of the automatic volume that was shown."""

    @property
    def pair(self) -> Pair:
        return self.segment_a, self.segment_b


@dataclass(frozen=True)
class Decisions:
    workspace: Workspace
    dataset: str

    def all(self) -> list[Decision]:
        """The earliest first."""
        if not self.workspace.decisions.exists():
            return []
        with self._open() as database:
            query = f"SELECT {COLUMNS} FROM decisions WHERE dataset = ? AND NOT undone ORDER BY number"
            return [Decision(*row) for row in database.execute(query, [self.dataset])]

    def standing(self) -> dict[Pair, Decision]:
        """The last on each pair, the latest first. An "unsure" does not displace a yes or a no."""
        latest = self.all()[::-1]
        latest.sort(key=lambda decision: decision.verdict == Verdict.UNSURE)
        found: dict[Pair, Decision] = {}
        for decision in latest:
            found.setdefault(decision.pair, decision)
        return found

    def verdicts(self) -> dict[Pair, bool]:
        sure = (decision for decision in self.standing().values() if decision.verdict != Verdict.UNSURE)
        return {decision.pair: decision.verdict == Verdict.YES for decision in sure}

    def add(self, decision: Decision) -> None:
        with self._open() as database:
            command = f"INSERT INTO decisions (dataset, {COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
            database.execute(command, [self.dataset, *astuple(decision)])

    def undo(self, reviewer: str) -> Pair | None:
        """That reviewer's last."""
        with self._open() as database:
            own = "dataset = ? AND reviewer = ? AND NOT undone"
            query = f"SELECT max(number), segment_a, segment_b FROM decisions WHERE {own}"
            number, one, other = database.execute(query, [self.dataset, reviewer]).fetchone()
            database.execute("UPDATE decisions SET undone = 1 WHERE number = ?", [number])
        return (one, other) if number else None

    def datasets(self) -> set[str]:
        """All that have decisions."""
        if not self.workspace.decisions.exists():
            return set()
        with self._open() as database:
            return {name for (name,) in database.execute("SELECT DISTINCT dataset FROM decisions WHERE NOT undone")}

    @contextmanager
    def _open(self) -> Iterator[Connection]:
        if not (database := connect(self.workspace.decisions, TABLE, synchronous="FULL")):
            raise BenchError(
                f"{self.workspace.decisions} is damaged. It holds reviewers' decisions, so it is left as it is: "
                "restore a copy, or salvage it with sqlite3's .recover"
            )
        with closing(database), database:
            yield database
