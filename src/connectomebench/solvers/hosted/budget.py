"""The cap on what a run spends."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from connectomebench.core.errors import BenchError
from connectomebench.core.files import write_json
from connectomebench.core.records import FORMAT
from connectomebench.core.terminal import say
from connectomebench.core.workspace.stores import read_record

SPENT = "the budget does not cover the next request: set or raise BUDGET_USD"
BATCH = "batch-"
"""How the name of a hold begins that a later command can still settle."""


@dataclass
class Ledger:
    spent: float = 0
    unsure: float = 0
    """The most that lost replies, and those without a count of their tokens, can have cost."""
    held: dict[str, float] = field(default_factory=dict)
    """The most that each request or batch in flight can cost."""
    format: int = FORMAT


class Budget:
    """Its ledger stays on disk until the run ends, so a run that is killed and resumed has one cap, not two."""

    def __init__(self, cap_usd: float, path: Path) -> None:
        self.cap, self._path = cap_usd, path
        self._ledger = read_record(path, Ledger) or Ledger()
        self._is_used = False
        for name in [name for name in self._ledger.held if not name.startswith(BATCH)]:
            self._ledger.unsure += self._ledger.held.pop(name)  # It was in flight when the run was killed.

    @property
    def spent(self) -> float:
        return self._ledger.spent

    @property
    def used(self) -> float:
        """What is spent, or may be."""
        return self.spent + self._ledger.unsure

    @property
    def held(self) -> float:
        return sum(self._ledger.held.values())

    @property
    def free(self) -> float:
        return self.cap - self.used - self.held

    def announce(self) -> None:
        if not self._is_used and (carried := self.used + self.held):
            say(
                f"  ${carried:.2f} of an interrupted run counts against the budget; delete {self._path} to start afresh"
            )

    def hold(self, name: str, dollars: float) -> bool:
        """Sets money aside before something is sent. False if the cap forbids it."""
        if not dollars:
            return True
        if dollars > self.free:
            return False
        self._ledger.held[name], self._is_used = dollars, True
        write_json(self._path, self._ledger)
        return True

    def settle(self, name: str, dollars: float, unsure: float = 0) -> None:
        if self._ledger.held.pop(name, 0) or dollars or unsure:
            self._ledger.spent += dollars
            self._ledger.unsure += unsure
            self._is_used = True
            write_json(self._path, self._ledger)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        has_ended = kind is None or issubclass(kind, BenchError)
        if self._is_used and has_ended:
            is_open = any(name.startswith(BATCH) for name in self._ledger.held)
            words = [f"spent ${self.spent:.2f} of ${self.cap:.2f}"]
            if self._ledger.unsure:
                more = max(0.01, self._ledger.unsure)
                words.append(f"at most ${more:.2f} more for requests whose cost the server did not tell")
            if is_open:
                words.append("batches are still to be collected")
            else:
                self._path.unlink()
            say(f"  {'; '.join(words)}")
