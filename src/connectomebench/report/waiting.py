"""What the unfinished cells wait on: one line and one command for each cause."""

import math
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.records import NO_PROMPT, Category, Sheet
from connectomebench.core.study import SHIPPED
from connectomebench.core.terminal import with_note
from connectomebench.core.workspace import Workspace

BUDGET_MARGIN = 1.5
ONLY_IN_MAKE = ("baseline-neurd",)
"""The command line has no verb for these."""


@dataclass(frozen=True)
class Wait:
    """One thing that one cell lacks."""

    cause: str
    target: str = "reproduce"
    """Of Make. Empty if no target can end the wait."""
    solver: str = ""
    dollars: float = 0
    is_papers: bool = False
    """Whether the paper has that cell."""


@dataclass(frozen=True)
class Waiting:
    cause: str
    solvers: list[str]
    cells: int
    papers: int
    """How many of those the paper has."""
    command: str

    @property
    def amount(self) -> str:
        results = "1 result" if self.cells == 1 else f"{self.cells} results"
        return with_note(results, f"{self.papers} in the paper" if 0 < self.papers < self.cells else "")


@dataclass(frozen=True)
class Commands:
    workspace: Workspace

    def make(self, target: str, **variables: str) -> str:
        """For the study at hand. Empty if it is known only from an export."""
        path = self.workspace.study.path
        study = path.stem if path.parent == SHIPPED else _from_here(path)
        return command_for(study, self.workspace.out, target, **variables) if path.is_file() else ""

    def for_cell(self, sheet: Sheet) -> str:
        cell = {"TASKS": sheet.task, "DATASETS": sheet.dataset}
        if sheet.category is Category.PERSON:
            return self.make("rate", **cell)
        prompts = "" if sheet.prompt == NO_PROMPT else sheet.prompt
        return self.make("reproduce", SOLVERS=sheet.solver, **cell, PROMPTS=prompts, BUDGET_USD=_budget(sheet.dollars))

    def for_cause(self, waits: Sequence[Wait]) -> str:
        target, solvers = waits[0].target, ",".join(_solvers(waits))
        if target != "reproduce":
            return target and self.make(target)
        return self.make(target, SOLVERS=solvers, BUDGET_USD=_budget(sum(wait.dollars for wait in waits)))


class SharedCommands(Commands):
    def make(self, target: str, **variables: str) -> str:
        return for_others(super().make(target, **variables))


def is_run_by_make() -> bool:
    return "CONNECTOMEBENCH_RUN" in os.environ


def command_for(study: str, out: Path, target: str, **variables: str) -> str:
    """It runs as it stands in the folder that this run started in: by Make if this run does, or else by the program."""
    given = {name: text for name, text in ({"OUT": _from_here(out)} | variables).items() if text}
    if is_run_by_make() or target in ONLY_IN_MAKE:
        named = ({"STUDY": study} | given).items()
        return shlex.join(["make", target, *(f"{name}={text}" for name, text in named if text)])
    flags = (f"--{name.lower().replace('_', '-')}={text}" for name, text in given.items())
    return shlex.join(filter(None, ["connectomebench", target, study, *flags]))


def waits_of(sheet: Sheet) -> tuple[Wait, ...]:
    if sheet.category is Category.FILE:  # No command adds to that file, and it need not answer every task.
        return (Wait(sheet.obstacle, "", sheet.solver),) if sheet.obstacle and sheet.wanted else ()
    of_questions, of_solver = sheet.causes or ("", sheet.obstacle)
    has_no_target = sheet.is_retired or sheet.category is Category.AGENT  # An agent starts its own server.
    target = "" if has_no_target else "rate" if sheet.category is Category.PERSON else "reproduce"
    own = Wait(of_solver, target, sheet.solver, sheet.dollars)
    return tuple(wait for wait in (Wait(of_questions), own) if wait.cause)


def grouped(cells: Iterable[Sequence[Wait]], commands: Commands) -> list[Waiting]:
    """The step that unlocks most comes first, and those that nobody can take last.

    Paid rows that the paper lacks get a line of their own, so that the command for the paper's does not buy them.
    """
    waits, alone = defaultdict(list), Counter[tuple[bool, str]]()
    for cell in cells:
        for wait in cell:
            key = (wait.dollars > 0 and not wait.is_papers, wait.cause)
            waits[key].append(wait)
            alone[key] += len(cell) == 1

    def line(key: tuple[bool, str]) -> Waiting:
        group = waits[key]
        papers = sum(wait.is_papers for wait in group)
        return Waiting(key[1], _solvers(group), len(group), papers, commands.for_cause(group))

    return list(map(line, sorted(waits, key=lambda k: (not waits[k][0].target, k[0], -alone[k], -len(waits[k])))))


def for_others(command: str) -> str:
    """A page is passed on, so its commands name no folder outside the one that they are run in."""
    words = (word for word in shlex.split(command) if not word.startswith(("OUT=/", "--out=/")))
    return shlex.join(re.sub(r"^(STUDY=)?/.*/", r"\1", word) for word in words)


def _from_here(path: Path) -> str:
    if path == Path.cwd():
        return ""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _solvers(waits: Sequence[Wait]) -> list[str]:
    return list(dict.fromkeys(wait.solver for wait in waits if wait.solver))


def _budget(dollars: float) -> str:
    return str(math.ceil(dollars * BUDGET_MARGIN)) if dollars else ""
