"""The cap on what a run spends."""

from dataclasses import dataclass, field
from pathlib import Path

from connectomebench.files import write_json
from connectomebench.records import FORMAT
from connectomebench.workspace.stores import read_record


@dataclass
class Ledger:
    spent: float = 0
    held: dict[str, float] = field(default_factory=dict)
    """The most that each request or batch in flight can cost."""
    format: int = FORMAT


class Budget:
    """Its ledger stays on disk until the run ends, so a run that is killed and resumed has one cap, not two."""

    def __init__(self, cap_usd: float, path: Path) -> None:
        self.cap, self._path = cap_usd, path
        self._ledger = read_record(path, Ledger) or Ledger()

    @property
    def spent(self) -> float:
        return self._ledger.spent

    @property
    def held(self) -> float:
        return sum(self._ledger.held.values())

    @property
    def free(self) -> float:
        return self.cap - self.spent - self.held

    def hold(self, name: str, dollars: float) -> bool:
        """Sets money aside before something is sent. False if the cap forbids it."""
        if not dollars:
            return True
        if dollars > self.free:
            return False
        self._ledger.held[name] = dollars
        write_json(self._path, self._ledger)
        return True

    def settle(self, name: str, dollars: float) -> None:
        if self._ledger.held.pop(name, 0) or dollars:
            self._ledger.spent += dollars
            write_json(self._path, self._ledger)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
