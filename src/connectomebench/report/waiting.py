"""What the unfinished cells wait on: one line and one command for each cause."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.records import NO_PROMPT, Sheet
from connectomebench.core.study import SHIPPED
from connectomebench.core.workspace import Workspace

BUDGET_MARGIN = 1.5


@dataclass(frozen=True)
class Wait:
    """One thing that one cell lacks."""

    cause: str
    target: str = "reproduce"
    """Of Make. Empty if nothing can end the wait."""
    solver: str = ""
    dollars: float = 0


@dataclass(frozen=True)
class Waiting:
    cause: str
    solvers: list[str]
    cells: int
    unlocks: int
    """How many of those wait on nothing else."""
    command: str


@dataclass(frozen=True)
class Commands:
    """A report is passed on, so its commands name no folder outside the one that they are run in."""

    workspace: Workspace

    def make(self, target: str, **variables: str) -> str:
        path, here = self.workspace.study.path, Path.cwd()
        study = path.relative_to(here) if path.is_relative_to(here) else path.name
        place = {"STUDY": path.stem if path.parent == SHIPPED else str(study)}
        if here in self.workspace.out.parents:
            place["OUT"] = str(self.workspace.out.relative_to(here))
        return shlex.join(
            ["make", target, *(f"{name}={value}" for name, value in (place | variables).items() if value)]
        )

    def unabridged(self, command: str) -> str:
        """For the terminal, where it must run as it stands."""
        path, out, here = self.workspace.study.path, self.workspace.out, Path.cwd()
        words = [
            f"STUDY={path}" if word == f"STUDY={path.name}" and path.parent != here else word
            for word in shlex.split(command)
        ]
        return shlex.join(words if out.is_relative_to(here) else [*words, f"OUT={out}"])

    def for_cell(self, sheet: Sheet) -> str:
        cell = {"TASKS": sheet.task, "DATASETS": sheet.dataset}
        if sheet.settings["kind"] == "human":
            return self.make("rate", **cell)
        prompts = "" if sheet.prompt == NO_PROMPT else sheet.prompt
        return self.make("reproduce", SOLVERS=sheet.solver, **cell, PROMPTS=prompts, BUDGET_USD=_budget(sheet.dollars))

    def for_cause(self, waits: Sequence[Wait]) -> str:
        target, solvers = waits[0].target, ",".join(_solvers(waits))
        if target != "reproduce":
            return target and self.make(target)
        return self.make(target, SOLVERS=solvers, BUDGET_USD=_budget(sum(wait.dollars for wait in waits)))


def waits_of(sheet: Sheet) -> tuple[Wait, ...]:
    of_questions, of_solver = sheet.causes or ("", sheet.obstacle)
    target = "" if sheet.is_retired else "rate" if sheet.settings["kind"] == "human" else "reproduce"
    found = (Wait(of_questions), Wait(of_solver, target, sheet.solver, sheet.dollars))
    return tuple(wait for wait in found if wait.cause)


def grouped(cells: Iterable[Sequence[Wait]], commands: Commands) -> list[Waiting]:
    """The step that unlocks most comes first, and those that nobody can take last."""
    waits, alone = defaultdict(list), defaultdict[str, int](int)
    for cell in cells:
        for wait in cell:
            waits[wait.cause].append(wait)
            alone[wait.cause] += len(cell) == 1
    found = (
        Waiting(cause, _solvers(group), len(group), alone[cause], commands.for_cause(group))
        for cause, group in waits.items()
    )
    return sorted(found, key=lambda line: (not line.command, -line.unlocks, -line.cells))


def _solvers(waits: Sequence[Wait]) -> list[str]:
    return list(dict.fromkeys(wait.solver for wait in waits if wait.solver))


def _budget(dollars: float) -> str:
    return str(math.ceil(dollars * BUDGET_MARGIN)) if dollars else ""
