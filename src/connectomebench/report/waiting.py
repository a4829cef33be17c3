"""What the unfinished cells wait on: one line and one command for each cause."""

import math
import shlex
from collections import Counter, defaultdict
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
    is_optional: bool = False
    """Whether it is a paid row that the paper does not have. Those stay out of the command for the paper's own."""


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


def waits_of(sheet: Sheet, is_added: bool = False) -> tuple[Wait, ...]:
    kind = sheet.settings["kind"]
    if kind == "answers":  # No command adds to that file, and it need not answer every task.
        return (Wait(sheet.obstacle, "", sheet.solver),) if sheet.obstacle and sheet.wanted else ()
    of_questions, of_solver = sheet.causes or ("", sheet.obstacle)
    target = "" if sheet.is_retired else "rate" if kind == "human" else "reproduce"
    own = Wait(of_solver, target, sheet.solver, sheet.dollars, is_optional=is_added and sheet.dollars > 0)
    return tuple(wait for wait in (Wait(of_questions), own) if wait.cause)


def grouped(cells: Iterable[Sequence[Wait]], commands: Commands) -> list[Waiting]:
    """The step that unlocks most comes first, and those that nobody can take last."""
    waits, alone = defaultdict(list), Counter[tuple[str, bool]]()
    for cell in cells:
        for wait in cell:
            waits[wait.cause, wait.is_optional].append(wait)
            alone[wait.cause, wait.is_optional] += len(cell) == 1
    order = sorted(waits, key=lambda key: (not waits[key][0].target, key[1], -alone[key], -len(waits[key])))
    return [
        Waiting(key[0], _solvers(waits[key]), len(waits[key]), alone[key], commands.for_cause(waits[key]))
        for key in order
    ]


def _solvers(waits: Sequence[Wait]) -> list[str]:
    return list(dict.fromkeys(wait.solver for wait in waits if wait.solver))


def _budget(dollars: float) -> str:
    return str(math.ceil(dollars * BUDGET_MARGIN)) if dollars else ""
