"""What reviewers decided. Nothing is ever deleted: a decision that is undone is marked."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from enum import StrEnum
from pathlib import Path
from sqlite3 import Connection

from connectomebench.core.errors import BenchError
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import connect
from connectomebench.proofread.edits.pairs import Pair

COLUMNS = "dataset, segment_a, segment_b, verdict, reviewer, time, volume"
TABLE = f"decisions (number INTEGER PRIMARY KEY, {COLUMNS}, undone DEFAULT 0)"
DISPUTED = "disputed"
MERGED = "merged"
"""In place of a verdict, it flags the piece on the side of `segment_a` as holding several neurons."""


class Verdict(StrEnum):
    YES = "yes"
    NO = "no"
    UNSURE = "unsure"


@dataclass(frozen=True)
class Decision:
    dataset: str
    segment_a: str
    segment_b: str
    verdict: str
    reviewer: str
    time: str
    volume: str
    """The key of the automatic volume that was shown."""
    number: int = 0

    @property
    def pair(self) -> Pair:
        return self.segment_a, self.segment_b


@dataclass(frozen=True)
class Decisions:
    workspace: Workspace

    def all(self) -> list[Decision]:
        """The earliest first."""
        if not self.workspace.decisions.exists():
            return []
        with open_decisions(self.workspace.decisions, TABLE) as database:
            query = f"SELECT {COLUMNS}, number FROM decisions WHERE NOT undone ORDER BY number"
            return [Decision(*row) for row in database.execute(query)]

    def add(self, decision: Decision) -> None:
        with open_decisions(self.workspace.decisions, TABLE) as database:
            database.execute(f"INSERT INTO decisions ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(decision)[:-1])

    def undo(self, decision: Decision) -> None:
        with open_decisions(self.workspace.decisions, TABLE) as database:
            database.execute("UPDATE decisions SET undone = 1 WHERE number = ?", [decision.number])


@contextmanager
def open_decisions(path: Path, table: str) -> Iterator[Connection]:
    if not (database := connect(path, table, synchronous="FULL")):
        raise BenchError(
            f"{path} is damaged. It holds reviewers' decisions, so it is left as it is: "
            "restore a copy, or salvage it with sqlite3's .recover"
        )
    with closing(database), database:
        yield database


@dataclass(frozen=True)
class Votes:
    """The decisions on one pair, the earliest first."""

    decisions: list[Decision]

    @property
    def standing(self) -> list[Decision]:
        """Each reviewer's last yes or no. An "unsure" displaces neither."""
        return list({made.reviewer: made for made in self.decisions if made.verdict != Verdict.UNSURE}.values())

    @property
    def disagree(self) -> bool:
        return len({made.verdict for made in self.standing}) > 1

    @property
    def verdict(self) -> str:
        """That of most reviewers, or DISPUTED if as many say yes as no."""
        counts = Counter(made.verdict for made in self.standing)
        if counts[Verdict.YES] == counts[Verdict.NO]:
            return DISPUTED if counts else Verdict.UNSURE
        return counts.most_common(1)[0][0]

    @property
    def is_settled(self) -> bool:
        return self.verdict in (Verdict.YES, Verdict.NO)

    @property
    def reviewers(self) -> str:
        """With what each said, if they disagree."""
        last = self.standing or self.decisions[-1:]
        return "; ".join(f"{made.reviewer}: {made.verdict}" if self.disagree else made.reviewer for made in last)


def votes_by_pair(decisions: Sequence[Decision]) -> dict[Pair, Votes]:
    """The pair that was decided last comes first."""
    found = defaultdict(list)
    for decision in reversed(decisions):
        if decision.verdict != MERGED:
            found[decision.pair].append(decision)
    return {pair: Votes(made[::-1]) for pair, made in found.items()}


def settled(votes: Mapping[Pair, Votes]) -> dict[Pair, bool]:
    """For each pair with a yes or a no: whether it is joined."""
    return {pair: own.verdict == Verdict.YES for pair, own in votes.items() if own.is_settled}
