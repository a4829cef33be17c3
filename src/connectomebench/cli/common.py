"""The options that every verb takes, and the pipeline that they describe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from connectomebench.core.errors import BadInputError
from connectomebench.core.terminal import say
from connectomebench.pipeline.order import NEED_PROOFREAD, default_studies, steps_to

if TYPE_CHECKING:
    from connectomebench.core.workspace import Workspace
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

    def workspace(self, default: str = "demo") -> "Workspace":
        from connectomebench.core.workspace import Workspace
        from connectomebench.sources import load_study

        if self.study.lower().endswith((".json", ".gz")):
            raise BadInputError(f"{self.study} is no study file. Only report takes an export, still packed as .json.gz")
        study = load_study(self.study or default)
        return Workspace(study.with_all_edits() if self.all_items else study, self.folder)

    def pipeline(self, default: str = "demo", **options: Any) -> "Pipeline":
        from connectomebench.core.parallel import Workers
        from connectomebench.evaluate.schedule import Permission
        from connectomebench.pipeline.selection import Selection
        from connectomebench.pipeline.stages import Pipeline

        if not math.isfinite(self.budget_usd or 0):
            raise BadInputError(f"BUDGET_USD is {self.budget_usd}; give a number of dollars")
        selection = Selection(*map(_names, (self.solvers, self.tasks, self.datasets, self.prompts)))
        workspace = self.workspace(default)
        return Pipeline(
            workspace,
            selection,
            Permission(selection.solvers, self.full, self.budget_usd),
            Workers(self.workers, self.cluster, workspace.work),
            **options,
        )

    def reach(self, goal: str, alone: bool = False, **options: Any) -> None:
        if goal in NEED_PROOFREAD:
            self.pipeline().require_proofreading()
        is_narrowed = any((self.solvers, self.tasks, self.datasets, self.prompts))
        self.perform(steps_to(goal, alone, is_narrowed), default_studies(goal), **options)

    def perform(self, steps: Sequence[str], defaults: Sequence[str] = ("demo",), **options: Any) -> None:
        """On the study, or on each of `defaults` where none is named."""
        if self.is_export and steps[-1] == "report" and "plan" not in steps:
            from connectomebench.report import report_export

            report_export(Path(self.study).expanduser(), self.folder)
            return
        from connectomebench.pipeline.steps import assigned, step_named

        pipelines = [self.pipeline(name, **options) for name in ([self.study] if self.study else defaults)]
        for pipeline in pipelines:
            for step in steps:
                if subject := assigned(pipeline, step):
                    step_named(step).perform(subject)
        for earlier in pipelines[:-1]:
            say(f"Report: {earlier.workspace.results / 'report.html'}", "bold")

    @property
    def is_export(self) -> bool:
        from connectomebench.core.workspace import EXPORT_SUFFIX

        return self.study.endswith(EXPORT_SUFFIX)

    @property
    def folder(self) -> Path:
        return self.out.expanduser().absolute()


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (name.strip().lower() for name in text.split(","))))
