"""The further options of `score`. They add one solver to the study, and select it with the quick baselines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from connectomebench.cli.common import Common

if TYPE_CHECKING:
    from connectomebench.core.study import SolverSpec, Study
    from connectomebench.pipeline.selection import Selection
    from connectomebench.pipeline.stages import Pipeline


@dataclass(frozen=True)
class Scoring(Common):
    model: Annotated[str, Option(help="Such as gpt-6-luna, a Hugging Face name or a folder.")] = ""
    base_url: Annotated[str, Option(help="Any server that speaks OpenAI's API, such as http://localhost:8000/v1.")] = ""
    answers: Annotated[str, Option(help="In place of a model: a CSV, JSONL or Parquet file of ids and replies.")] = ""
    settings: Annotated[list[str] | None, Option("--set", help="Any key of a solver, as in max_items=100.")] = None

    @cached_property
    def entrant(self) -> "SolverSpec":
        from connectomebench.core.workspace import Workspace
        from connectomebench.pipeline.entrant import Entrant

        own, told = self.own_study(), Entrant(self.model.strip(), self.base_url, self.answers, self.settings or ())
        spec = told.spec(Workspace(own, self.folder), super().selection())
        return spec.model_copy(update={"max_edits": None, "max_items": None}) if self.all_items else spec

    def added(self, own: "Study") -> list["SolverSpec"]:
        return [
            *(spec for spec in super().added(own) if spec.label.lower() != self.entrant.label.lower()),
            self.entrant,
        ]

    def selection(self) -> "Selection":
        from connectomebench.solvers.registry import make_solver

        own, selection = self.own_study(), super().selection()
        quick = [spec.label.lower() for spec in own.solvers if make_solver(own, spec).service == "core"]
        # The prompts are the entrant's, and would leave out the baselines, which read none.
        return replace(selection, solvers=(self.entrant.label.lower(), *(selection.solvers or quick)), prompts=())

    def pipeline(self, **options: Any) -> "Pipeline":
        from connectomebench.pipeline.entrant import check_entrant

        check_entrant(self.own_study(), self.entrant)
        return super().pipeline(entrant=self.entrant, **options)

    def tour(self, goal: str) -> Iterator[tuple[str, str]]:
        """A file of answers belongs to the study that `dataset` exports when it is given none."""
        return iter([("demo", goal)]) if self.entrant.kind == "answers" else super().tour(goal)

    def or_plain(self, is_scoring: bool) -> Common:
        return self if is_scoring else Common(**{name: getattr(self, name) for name in Common.__dataclass_fields__})
