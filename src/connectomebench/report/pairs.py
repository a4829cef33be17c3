"""Every two solvers or prompts, compared on the items that both answered."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from connectomebench.core.records import Task
from connectomebench.core.tables import write_table
from connectomebench.report.scored import Scored, marked_name
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.scores import agreement, difference

HEADER = ("dataset", "task", "first", "second", "n", "difference", "ci_low", "ci_high", "agreement", "kappa")


@dataclass(frozen=True)
class Pair:
    dataset: str
    task: Task
    first: str
    second: str
    n: int
    change: Interval
    """The first's accuracy less the second's."""
    agreement: float
    kappa: float
    of_people: bool

    @property
    def row(self) -> tuple[object, ...]:
        change = (self.change.value, self.change.low, self.change.high)
        return (self.dataset, self.task, self.first, self.second, self.n, *change, self.agreement, self.kappa)


def pairs(scored: Scored) -> list[Pair]:
    found = []
    for (task, dataset), group in scored.groups.items():
        for one, other in combinations(group, 2):
            if shared := [name for name in one.verdicts if name in other.verdicts]:
                mine, theirs = ([score.verdicts[name] for name in shared] for score in (one, other))
                names = marked_name(one.sheet), marked_name(other.sheet)
                change = difference(mine, theirs, scored.study.seed)
                people = one.sheet.settings["kind"] == other.sheet.settings["kind"] == "human"
                found.append(
                    Pair(scored.title(dataset), task, *names, len(shared), change, *agreement(mine, theirs), people)
                )
    return found


def write_pairs(folder: Path, compared: list[Pair]) -> None:
    write_table(folder / "differences.csv", HEADER, (pair.row for pair in compared))
