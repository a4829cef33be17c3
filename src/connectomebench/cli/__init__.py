"""The command line. Stages are imported only once a verb needs them, so that --help is quick."""

import signal
import sqlite3
import sys
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from connectomebench.cli.common import Common, ScoreTarget
from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.terminal import complain, say
from connectomebench.pipeline import REFERENCE

PORT = 8765
SHOWN = 5

app = typer.Typer(
    help="Turn proofreading edits into picture questions, and score solvers on them.",
    epilog="Start with: connectomebench reproduce demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Alone = Annotated[bool, Option("--alone", help="Do not bring the earlier stages up to date first.")]
Port = Annotated[int, Option(min=0, max=65535)]
Reviewer = Annotated[str, Option(envvar=["REVIEWER", "LOGNAME", "USER"], help="Who decides. By default, your login.")]
ItemName = Annotated[str, Option(help="An item or edit, as predictions.csv or the exported dataset names it.")]
Mistakes = Annotated[bool, Option("--mistakes", help="Only wrong verdicts.")]
Limit = Annotated[int, Option(min=1, help="The most items to show.")]
RequireAll = Annotated[bool, Option("--require-all", envvar="REQUIRE_ALL", help="Fail if a cell is incomplete.")]


def verb(action: Callable[..., None]) -> Callable[..., None]:
    """Registers a command that takes a class of options as its first argument, and its own after them."""
    first, *further = signature(action).parameters.values()
    options = first.annotation
    common = signature(options).parameters

    def command(**values: Any) -> None:
        action(options(**{name: values.pop(name) for name in common}), **values)

    command.__signature__ = signature(options).replace(parameters=[*common.values(), *further])  # type: ignore[attr-defined]
    app.command(action.__name__, help=action.__doc__, hidden=not action.__doc__)(command)
    return action


def _reach(common: Common, goal: str, alone: bool = False, **options: Any) -> None:
    from connectomebench.cli.dispatch import reach

    reach(common, goal, alone, **options)


@verb
def reproduce(common: Common, require_all: RequireAll = False) -> None:
    """Run every stage. With no study: demo, then paper, and fib25 if the paper's data cannot be had."""
    _reach(common, "reproduce", require_all=require_all)


@verb
def plan(common: Common) -> None:
    """Say what would be run, reused and skipped, and what it would take."""
    _reach(common, "plan")


@verb
def prep(common: Common) -> None:
    """Find the edits, and make items and meshes of them."""
    _reach(common, "prep")


@verb
def render(common: Common, alone: Alone = False) -> None:
    """Draw the pictures."""
    _reach(common, "render", alone)


@verb
def run(common: Common, alone: Alone = False) -> None:
    """Ask the solvers what they have not answered yet."""
    _reach(common, "run", alone)


@verb
def report(common: Common, alone: Alone = False, require_all: RequireAll = False) -> None:
    """Score the replies, and write the tables and the page. The study may be an exported file."""
    _reach(common, "report", alone, require_all=require_all)


@verb
def score(target: ScoreTarget) -> None:
    """Score one model, or a file of answers. With no study: on the best real data that can be had."""
    _reach(target, "score")


@verb
def dataset(common: Common) -> None:
    """Write the items as Parquet files, with splits for training."""
    _reach(common, "dataset")


@verb
def show(common: Common, item: ItemName = "", mistakes: Mistakes = False, limit: Limit = SHOWN) -> None:
    """Print what solvers were given, what they said, and how it was read."""
    _reach(common, "show", item=item, mistakes=mistakes, limit=limit)


@verb
def export(common: Common) -> None:
    """Write the items and replies to one file, from which `report` rebuilds the tables."""
    _reach(common, "export-replies")


@verb
def heuristics(common: Common, alone: Alone = False) -> None:
    """Have one model draw rules from its mistakes on half the neurons, and test them on the other half."""
    _reach(common, "heuristics", alone)


@verb
def rate(common: Common, alone: Alone = False, port: Port = PORT) -> None:
    """Open a local page where people answer the questions, and label segments."""
    _reach(common, "rate", alone, port=port)


@verb
def proofread(common: Common) -> None:
    """Learn from proofread volumes, and rank the joins of others."""
    _reach(common, "proofread")


@verb
def review(common: Common, port: Port = PORT, reviewer: Reviewer = "") -> None:
    """Open the ranked joins in Neuroglancer, to confirm or reject them."""
    _reach(common, "review", port=port, reviewer=reviewer)


@verb
def view(common: Common, port: Port = PORT) -> None:
    """Show the study's volumes in Neuroglancer, with the neurons and joins if they have been proofread."""
    _reach(common, "view", port=port)


@verb
def verify(
    common: Common,
    reference: Annotated[Path, Option(help="The folder of reference results.")] = REFERENCE,
    update: Annotated[bool, Option("--update", hidden=True)] = False,
) -> None:
    """Compare a finished run with reference results."""
    _reach(common, "update-reference" if update else "verify", reference=reference)


# These three are for scripts/stage. Having no docstring, they are left out of --help.


@verb
def mounts(common: Common, goal: str = "") -> None:
    from connectomebench.cli.dispatch import workspace_of
    from connectomebench.pipeline import script

    print(*script.mounts(workspace_of(common), goal), sep="\n")


@verb
def steps(target: ScoreTarget, goal: str = "reproduce", after: str = "") -> None:
    from connectomebench.cli.dispatch import lines_left

    print(*map("\t".join, lines_left(target, goal, after)), sep="\n")


@verb
def step(
    target: ScoreTarget,
    name: str = "",
    require_all: RequireAll = False,
    port: Port = PORT,
    reviewer: Reviewer = "",
    item: ItemName = "",
    mistakes: Mistakes = False,
    limit: Limit = SHOWN,
) -> None:
    from connectomebench.cli.dispatch import perform

    perform(
        target, name, require_all=require_all, port=port, reviewer=reviewer, item=item, mistakes=mistakes, limit=limit
    )


@app.command()
def init(path: Annotated[Path, Argument(help="The file to write.")] = Path("study.toml")) -> None:
    """Write a commented study file for your own data."""
    from connectomebench.core.files import write
    from connectomebench.core.study import SHIPPED

    if path.exists():
        raise BadInputError(f"{path} exists already; name another file")
    write(path, (SHIPPED / "own-data.template").read_bytes())
    say(f"Wrote {path}. Name your files in it, then run: connectomebench plan {path}")


def main() -> None:
    """Turns each failure that a user can mend into one message."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `docker stop` is an interruption too.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # For a terminal that knows only ASCII.
    try:
        app()
    except BenchError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except (OSError, sqlite3.OperationalError, MemoryError) as error:
        complain(f"{str(error) or 'out of memory'}. Finished work is kept: mend that, and run the same command again")
        sys.exit(1)
