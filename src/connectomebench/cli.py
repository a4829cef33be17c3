"""The command line. Stages are imported only once a verb needs them, so that --help is quick."""

import math
import signal
import sqlite3
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from connectomebench.errors import BadInputError, BenchError
from connectomebench.terminal import complain, say

if TYPE_CHECKING:
    from connectomebench.pipeline import Pipeline
    from connectomebench.workspace import Workspace

app = typer.Typer(
    help="Turn proofreading edits into picture questions, and score solvers on them.",
    epilog="Start with: connectomebench reproduce demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Alone = Annotated[bool, Option("--alone", help="Do not bring the earlier stages up to date first.")]
RequireAll = Annotated[bool, Option("--require-all", envvar="REQUIRE_ALL", help="Fail if a cell is incomplete.")]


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
    workers: Annotated[int | None, Option(min=1, help="Processes for prep and render.")] = None
    cluster: Annotated[str, Option(help="A Dask scheduler's address, for prep and render.")] = ""

    def workspace(self, default: str = "demo") -> "Workspace":
        from connectomebench.study import load_study
        from connectomebench.workspace import Workspace

        if self.study.lower().endswith((".json", ".gz")):
            raise BadInputError(f"{self.study} is no study file. Only report takes an export, still packed as .json.gz")
        study = load_study(self.study or default)
        return Workspace(study.with_all_edits() if self.all_items else study, self.folder)

    def pipeline(self, default: str = "demo") -> "Pipeline":
        from connectomebench.parallel import Workers
        from connectomebench.pipeline import Pipeline
        from connectomebench.pipeline.selection import Selection
        from connectomebench.solvers.schedule import Permission

        if not math.isfinite(self.budget_usd or 0):
            raise BadInputError(f"BUDGET_USD is {self.budget_usd}; give a number of dollars")
        selection = Selection(*map(_names, (self.solvers, self.tasks, self.datasets, self.prompts)))
        workspace = self.workspace(default)
        return Pipeline(
            workspace,
            selection,
            Permission(selection.solvers, self.full, self.budget_usd),
            Workers(self.workers, self.cluster, workspace.work),
        )

    @property
    def folder(self) -> Path:
        return self.out.expanduser().absolute()


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (name.strip().lower() for name in text.split(","))))


def verb(action: Callable[..., None]) -> Callable[..., None]:
    """Registers a command that takes the common options as its first argument, and its own after them."""
    common, own = signature(Common).parameters, list(signature(action).parameters.values())[1:]

    def command(**values: Any) -> None:
        action(Common(**{name: values.pop(name) for name in common}), **values)

    command.__signature__ = signature(Common).replace(parameters=[*common.values(), *own])  # type: ignore[attr-defined]
    app.command(action.__name__, help=action.__doc__, hidden=not action.__doc__)(command)
    return action


@verb
def reproduce(common: Common, require_all: RequireAll = False) -> None:
    """Run every stage. With no study: demo, then paper."""
    from connectomebench.pipeline.plan import show_plan

    pipelines = [common.pipeline(name) for name in ([common.study] if common.study else ["demo", "paper"])]
    for pipeline in pipelines:
        show_plan(pipeline)
        pipeline.prep()
        pipeline.render()
        pipeline.run()
        pipeline.report(require_all)
    for earlier in pipelines[:-1]:
        say(f"Report: {earlier.workspace.results / 'report.html'}", "bold")


@verb
def plan(common: Common) -> None:
    """Say what would be run, reused and skipped, and what it would take."""
    from connectomebench.pipeline.plan import show_plan

    show_plan(common.pipeline())


@verb
def prep(common: Common) -> None:
    """Find the edits, and make items and meshes of them."""
    common.pipeline().prep()


@verb
def render(common: Common, alone: Alone = False) -> None:
    """Draw the pictures."""
    pipeline = common.pipeline()
    if not alone:
        pipeline.prep()
    pipeline.render()


@verb
def run(common: Common, alone: Alone = False, service: Annotated[str, Option(hidden=True)] = "") -> None:
    """Ask the solvers what they have not answered yet."""
    pipeline = common.pipeline() if alone else _with_pictures(common)
    pipeline.run(_names(service))


@verb
def report(common: Common, alone: Alone = False, require_all: RequireAll = False) -> None:
    """Score the replies, and write the tables and the page. The study may be an exported file."""
    from connectomebench.workspace.results import SUFFIX

    if common.study.endswith(SUFFIX):
        from connectomebench.report import report_export

        return report_export(Path(common.study).expanduser(), common.folder)
    pipeline = common.pipeline() if alone else _with_pictures(common)
    if not alone:
        pipeline.run(["core"])
    return pipeline.report(require_all)


@verb
def export(common: Common) -> None:
    """Write the items and replies to one file, from which `report` rebuilds the tables."""
    pipeline = common.pipeline()
    pipeline.prepared()  # Or a whole export could silently give way to a part of it.
    results = pipeline.results()
    if not (count := sum(len(sheet.votes) for sheet in results.sheets)):
        raise BenchError(f"{pipeline.workspace.work} holds no replies to the present items; run the study first")
    results.export(pipeline.workspace.export)
    say(f"Exported {count} replies to {pipeline.workspace.export}")


@verb
def heuristics(common: Common, alone: Alone = False) -> None:
    """Have one model draw rules from its mistakes on half the neurons, and test them on the other half."""
    from connectomebench.pipeline.heuristics import learn_heuristics

    learn_heuristics(common.pipeline() if alone else _with_pictures(common))


@verb
def rate(common: Common, alone: Alone = False, port: Annotated[int, Option(min=0, max=65535)] = 8765) -> None:
    """Open a local page where people answer the questions, and label segments."""
    from connectomebench.pipeline.rate import rating_server

    with rating_server(common.pipeline() if alone else _with_pictures(common), port) as server:
        say(f"Open http://{server.hosts[0]} in a browser. Every answer is saved at once; Ctrl-C stops.", "bold")
        with suppress(KeyboardInterrupt):
            server.serve_forever()


@verb
def verify(
    common: Common,
    reference: Annotated[Path, Option(help="The folder of reference results.")] = Path("results/reference"),
    update: Annotated[bool, Option("--update", hidden=True)] = False,
) -> None:
    """Compare a finished run with reference results."""
    from connectomebench.pipeline import verify

    (verify.update_reference if update else verify.verify)(common.pipeline(), reference)


@verb
def needs(common: Common, service: str = "") -> None:
    from connectomebench.pipeline.needs import mounts, needs

    if service:
        lines = ["\t".join(words) for words in dict.fromkeys(needs(common.pipeline(), service))]
    else:
        lines = mounts(common.workspace())
    print(*lines, sep="\n")


@app.command()
def init(path: Annotated[Path, Argument(help="The file to write.")] = Path("study.toml")) -> None:
    """Write a commented study file for your own data."""
    from connectomebench.files import write
    from connectomebench.study import SHIPPED

    if path.exists():
        raise BadInputError(f"{path} exists already; name another file")
    write(path, (SHIPPED / "own-data.template").read_bytes())
    say(f"Wrote {path}. Name your files in it, then run: connectomebench plan {path}")


def _with_pictures(common: Common) -> "Pipeline":
    pipeline = common.pipeline()
    pipeline.prep()
    pipeline.render()
    return pipeline


def run_command(command: typer.Typer) -> None:
    """Runs a command line, and turns each failure that a user can mend into one message."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `docker stop` is an interruption too.
    try:
        command()
    except BenchError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except (OSError, sqlite3.OperationalError, MemoryError) as error:
        complain(f"{error or 'out of memory'}. Finished work is kept: mend that, and run the same command again")
        sys.exit(1)


def main() -> None:
    run_command(app)
