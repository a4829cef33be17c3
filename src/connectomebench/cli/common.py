"""The options that several verbs take."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


@dataclass(frozen=True)
class Common:
    """What every verb that works on a study takes."""

    study: Annotated[str, Argument(help="A study file, or a shipped study such as demo, tissue, fib25 or paper.")] = ""
    out: Annotated[Path, Option(help="Where work/, results/ and telemetry/ go.")] = Path()
    solvers: Annotated[str, Option(help="Only these solvers, by name or kind: a,b.")] = ""
    tasks: Annotated[str, Option(help="Only these tasks.")] = ""
    datasets: Annotated[str, Option(help="Only these datasets.")] = ""
    prompts: Annotated[str, Option(help="Only these prompts.")] = ""
    budget_usd: Annotated[float | None, Option(envvar="BUDGET_USD", min=0, help="The most to spend.")] = None
    full: Annotated[bool, Option("--full", envvar="FULL", help="Run slow and large solvers too.")] = False
    all_items: Annotated[bool, Option("--all-items", envvar="ALL_ITEMS", help="Lift solvers' max_edits.")] = False
    details: Annotated[bool, Option("--details", envvar="DETAILS", help="Say more about each stage.")] = False
    workers: Annotated[int | None, Option(min=1, help="Processes for prep, render and proofread.")] = None
    cluster: Annotated[str, Option(help="A Dask scheduler's address, for prep, render and proofread.")] = ""

    @property
    def folder(self) -> Path:
        return self.out.expanduser().absolute()


@dataclass(frozen=True)
class ScoreTarget(Common):
    """The further options of `score`, which add one solver to the study."""

    model: Annotated[str, Option(help="Such as gpt-6-luna, a Hugging Face name or a folder.")] = ""
    base_url: Annotated[str, Option(help="Any server that speaks OpenAI's API, such as http://localhost:8000/v1.")] = ""
    answers: Annotated[str, Option(help="In place of a model: a CSV, JSONL or Parquet file of ids and replies.")] = ""
    settings: Annotated[list[str] | None, Option("--set", help="Any key of a solver, as in max_items=100.")] = None
