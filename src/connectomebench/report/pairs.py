"""Every two solvers or prompts, compared on the items that both answered."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from connectomebench.core.records import SEGMENT_CLASSES, Category, Sheet, Task, ViewKind
from connectomebench.core.tables import write_table
from connectomebench.report.scored import FEW_ITEMS, Scored, marked_name
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.scores import Score, agreement, difference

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
    found = (pair(scored, *two) for group in scored.groups.values() for two in combinations(group, 2))
    return list(filter(None, found))


def pair(scored: Scored, one: Score, other: Score) -> Pair | None:
    if not (shared := [name for name in one.verdicts if name in other.verdicts]):
        return None
    mine, theirs = ([score.verdicts[name] for name in shared] for score in (one, other))
    return Pair(
        scored.title(one.sheet.dataset),
        one.sheet.task,
        marked_name(one.sheet),
        marked_name(other.sheet),
        len(shared),
        difference(mine, theirs, scored.study.seed),
        *agreement(mine, theirs),
        of_people=one.sheet.category == other.sheet.category == Category.PERSON,
    )


def lead(scored: Scored, one: Score, other: Score) -> Interval:
    """The first's figure less the second's: paired where they answered the same items, and else as independent."""
    task, dataset = one.sheet.task, one.sheet.dataset
    shared = [name for name in one.verdicts if name in other.verdicts]
    if (task, dataset) != (other.sheet.task, other.sheet.dataset) or len(shared) < min(FEW_ITEMS, one.n, other.n):
        return one.figure.less(other.figure)
    unscored = scored.study.dataset(dataset).unscored_classes
    classes = [letter for letter, name in SEGMENT_CLASSES.items() if name not in unscored]
    mine, theirs = ([score.verdicts[name] for name in shared] for score in (one, other))
    return difference(mine, theirs, scored.study.seed, classes if task is Task.SEGMENT_TYPE else ())


def adds_em(one: Sheet, other: Sheet) -> bool:
    """Whether two rows differ only in that the first was shown the EM too."""
    if (one.dataset, one.task, one.prompt) != (other.dataset, other.task, other.prompt):
        return False
    views = [set(sheet.settings.get("views", ())) for sheet in (one, other)]
    rest = [{key: value for key, value in sheet.settings.items() if key != "views"} for sheet in (one, other)]
    return views == [{ViewKind.SHAPE, ViewKind.EM}, {ViewKind.SHAPE}] and rest[0] == rest[1]


def write_pairs(folder: Path, compared: list[Pair]) -> None:
    write_table(folder / "differences.csv", HEADER, (pair.row for pair in compared))
