"""The options that every verb takes, and the pipeline that they describe."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from connectomebench.core.errors import BadInputError
from connectomebench.pipeline.order import steps_to, tour

if TYPE_CHECKING:
    from connectomebench.core.study import SolverSpec, Study
    from connectomebench.core.workspace import Workspace
    from connectomebench.pipeline.selection import Selection
    from connectomebench.pipeline.stages import Pipeline


@dataclass(frozen=True)
class Common:
    """What every verb that works on a study takes."""

    study: Annotated[str, Argument(help="A study file, or demo, fib25, paper or rebuild.")] = ""
    out: Annotated[Path, Option(help="Where work/, results/ and telemetry/ go.")] = Path()
    solvers: Annotated[str, Option(help="Only these solvers, by name or kind: a,b.")] = ""
    tasks: Annotated[str, Option(help="Only these tasks.")] = ""
    datasets: Annotated[str, Option(help="Only these datasets.")] = ""
    prompts: Annotated[str, Option(help="Only these prompts.")] = ""
    budget_usd: Annotated[float | None, Option(envvar="BUDGET_USD", min=0, help="The most to spend.")] = None
    full: Annotated[bool, Option("--full", envvar="FULL", help="Run slow and large solvers too.")] = False
    all_items: Annotated[bool, Option("--all-items", envvar="ALL_ITEMS", help="Lift solvers' max_edits.")] = False
    workers: Annotated[int | None, Option(min=1, help="Processes for prep, render and proofread.")] = None
    cluster: Annotated[str, Option(help="A Dask scheduler's address, for prep, render and proofread.")] = ""

    def workspace(self) -> "Workspace":
        """Its study has the solvers that `score` has added, too."""
        from connectomebench.core.workspace import Workspace

        own = self.own_study()
        study = own.with_solvers(self.added(own))
        return Workspace(study.with_all_edits() if self.all_items else study, self.folder)

    def own_study(self) -> "Study":
        from connectomebench.sources import load_study

        if self.study.lower().endswith((".json", ".gz")):
            raise BadInputError(f"{self.study} is no study file. Only report takes an export, still packed as .json.gz")
        return load_study(self.study or "demo")

    def added(self, own: "Study") -> list["SolverSpec"]:
        from connectomebench.core.workspace import Workspace

        return Workspace(own, self.folder).added.all()

    def selection(self) -> "Selection":
        from connectomebench.pipeline.selection import Selection

        return Selection(*map(_names, (self.solvers, self.tasks, self.datasets, self.prompts)))

    def pipeline(self, **options: Any) -> "Pipeline":
        from connectomebench.core.parallel import Workers
        from connectomebench.evaluate.schedule import Permission
        from connectomebench.pipeline.stages import Pipeline

        if not math.isfinite(self.budget_usd or 0):
            raise BadInputError(f"BUDGET_USD is {self.budget_usd}; give a number of dollars")
        workspace, selection = self.workspace(), self.selection()
        return Pipeline(
            workspace,
            selection,
            Permission(selection.solvers, self.full, self.budget_usd),
            Workers(self.workers, self.cluster, workspace.work),
            **options,
        )

    def reach(self, goal: str, alone: bool = False, **options: Any) -> None:
        if not self.study:
            for study, leg in self.tour(goal):
                self.on(study, leg).reach(leg, alone, **options)
        elif self.is_export and goal == "report":
            self.perform(["report"])
        else:
            self.pipeline().require_fit(goal)
            self.perform(steps_to(goal, alone, self.is_narrowed), **options)

    def tour(self, goal: str) -> Iterator[tuple[str, str]]:
        from connectomebench.prep import out_of_reach

        return tour(goal, self.is_narrowed, lambda study: out_of_reach(Common(study, self.out).workspace()))

    def on(self, study: str, goal: str) -> "Common":
        return Common(study, self.out) if goal == "probe" else replace(self, study=study)

    def perform(self, steps: Sequence[str], **options: Any) -> None:
        if self.is_export and steps == ["report"]:
            from connectomebench.report import report_export

            report_export(Path(self.study).expanduser(), self.folder)
            return
        from connectomebench.pipeline.steps import assigned, step_named

        pipeline = self.pipeline(**options)
        for step in steps:
            if subject := assigned(pipeline, step):
                step_named(step).perform(subject)

    @property
    def is_narrowed(self) -> bool:
        return any((self.solvers, self.tasks, self.datasets, self.prompts))

    @property
    def is_export(self) -> bool:
        from connectomebench.core.workspace import EXPORT_SUFFIX

        return self.study.endswith(EXPORT_SUFFIX)

    @property
    def folder(self) -> Path:
        return self.out.expanduser().absolute()


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (name.strip().lower() for name in text.split(","))))
