"""Every look and decision of a model. They have a file of their own, so none can be taken for a person's."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields

from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.votes import Decision, open_decisions

LOOK = "look"
"""In place of a verdict."""


@dataclass(frozen=True)
class ModelAction(Decision):
    text: str = ""
    """The reason for a decision, or what a look asked for."""
    pictures: str = ""
    """The paths of those that it was shown, within the study's work folder, one a line."""
    dollars: float = 0
    stand_in: bool = False
    undone: bool = False


COLUMNS = [field.name for field in fields(ModelAction)]
TABLE = f"actions ({', '.join(COLUMNS).replace('number', 'number INTEGER PRIMARY KEY')})"


@dataclass(frozen=True)
class ModelLog:
    workspace: Workspace

    def all(self) -> list[ModelAction]:
        """The earliest first."""
        return self._select("TRUE")

    def decisions(self) -> list[ModelAction]:
        """Those that stand, the earliest first."""
        return self._select(f"verdict != '{LOOK}' AND NOT undone")

    def add(self, actions: Iterable[ModelAction]) -> int:
        """Returns the number of the last."""
        rows = [[None if name == "number" else _storable(value) for name, value in _cells(one)] for one in actions]
        with open_decisions(self.workspace.model_log, TABLE) as database:
            database.executemany(f"INSERT INTO actions VALUES ({', '.join('?' * len(COLUMNS))})", rows)
            return int(database.execute("SELECT last_insert_rowid()").fetchone()[0])

    def undo(self, number: int) -> None:
        with open_decisions(self.workspace.model_log, TABLE) as database:
            database.execute("UPDATE actions SET undone = 1 WHERE number = ?", [number])

    def _select(self, condition: str) -> list[ModelAction]:
        if not self.workspace.model_log.exists():
            return []
        with open_decisions(self.workspace.model_log, TABLE) as database:
            query = f"SELECT * FROM actions WHERE {condition} ORDER BY number"
            return [ModelAction(*row) for row in database.execute(query)]


def _cells(action: ModelAction) -> Iterator[tuple[str, object]]:
    return zip(COLUMNS, astuple(action), strict=True)


def _storable(value: object) -> object:
    """JSON can carry half a surrogate pair, which SQLite refuses."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
