"""The command line. Stages are imported only once a verb needs them, so that --help is quick."""

import shlex
import signal
import sqlite3
import sys
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from connectomebench.cli.common import Common, ScoreTarget
from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.terminal import complain, say
from connectomebench.pipeline import REFERENCE

app = typer.Typer(
    help="Turn proofreading edits into picture questions, and score solvers on them.",
    epilog="Start with: connectomebench reproduce",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def own(name: str, kind: Any, default: object, *flags: str, **details: Any) -> Parameter:
    """An option that only some verbs take. It reaches the steps that list its name."""
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, Option(*flags, **details)]
    )


ALONE = own("alone", bool, False, "--alone", help="Do not bring the earlier stages up to date first.")
REQUIRE_ALL = own(
    "require_all", bool, False, "--require-all", envvar="REQUIRE_ALL", help="Fail if a cell is incomplete."
)
GOAL = own("goal", str, "")
PORT = own("port", int, 8765, min=0, max=65535)
REVIEWER = own("reviewer", str, "", envvar=["REVIEWER", "LOGNAME", "USER"], help="Who decides. By default, your login.")
SITES = own("limit", int | None, None, min=1, max=10_000, help="How many sites the solver reviews. By default, 100.")
SEGMENT = own("segment", str, "", help="The id of a segment, to review only its neuron.")
SHOW = (
    own("item", str, "", help="An item or edit, as predictions.csv or the exported dataset names it."),
    own("mistakes", bool, False, "--mistakes", help="Only wrong verdicts."),
    own("limit", int, 5, min=1, help="The most items to show."),
)
VERIFY = (
    own("reference", Path, REFERENCE, help="The folder of reference results."),
    own("update", bool, False, "--update", hidden=True),
)


def register(name: str, text: str, action: str, shared: type[Common], *options: Parameter, **fixed: str) -> None:
    """Adds a command that calls the function `action` of cli.dispatch. Without a text, it is left out of --help."""
    common = signature(shared).parameters

    def command(**values: Any) -> None:
        from connectomebench.cli import dispatch

        getattr(dispatch, action)(shared(**{key: values.pop(key) for key in common}), **fixed, **values)

    command.__signature__ = Signature([*common.values(), *options])  # type: ignore[attr-defined]
    app.command(name, help=text, hidden=not text)(command)


def verb(name: str, text: str, *options: Parameter, shared: type[Common] = Common, goal: str = "") -> None:
    register(name, text, "reach", shared, *options, goal=goal or name)


verb(
    "reproduce",
    "Run every stage. With no study: check the paper's claims, with staging, fib25, demo and paper.",
    REQUIRE_ALL,
)
verb("plan", "Say what would be run, reused and skipped, and what it would take.")
verb("prep", "Find the edits, and make items and meshes of them.")
verb("render", "Draw the pictures.", ALONE)
verb("run", "Ask the solvers what they have not answered yet.", ALONE)
verb(
    "report",
    "Score the replies, and write the tables and the page. The study may be an exported file.",
    ALONE,
    REQUIRE_ALL,
)
verb(
    "score",
    "Score one model, or a file of answers. With no study: on the best real data that can be had.",
    shared=ScoreTarget,
)
verb("dataset", "Write the items as Parquet files, with splits for training.")
verb("show", "Print what solvers were given, what they said, and how it was read.", *SHOW)
verb(
    "export", "Write the items and replies to one file, from which `report` rebuilds the tables.", goal="export-replies"
)
verb(
    "heuristics",
    "Have one model draw rules from its mistakes on half the neurons, and test them on the other half.",
    ALONE,
)
verb("rate", "Open a local page where people answer the questions, and label segments.", ALONE, PORT)
verb("proofread", "Learn from proofread volumes, and rank the joins of others.")
register(
    "review",
    "Confirm or reject the ranked edits in Neuroglancer, or have a solver do it.",
    "review",
    Common,
    PORT,
    REVIEWER,
    SEGMENT,
    own("solver", str, "", help="One of the study's solvers, which then reviews in place of you."),
    SITES,
)
register(
    "serve",
    "Offer the review, or the test questions, to an agent, by the Model Context Protocol on standard input and output.",
    "serve",
    Common,
    own("reviewer", str, "agent", help="The model's name. Trust is earned, and answers are scored, under it."),
    own("questions", bool, False, "--questions", help="Serve the test questions, though the study has a review."),
)
verb("view", "Show the study's volumes in Neuroglancer, with the neurons and joins if they have been proofread.", PORT)
verb("verify", "Compare a finished run with reference results.", *VERIFY)

# These three are for scripts/stage.
register("mounts", "", "print_mounts", Common, GOAL)
register("steps", "", "print_steps", ScoreTarget, own("goal", str, "reproduce"), own("after", str, ""), SITES)
register("step", "", "perform", ScoreTarget, own("name", str, ""), GOAL, REQUIRE_ALL, PORT, REVIEWER, SEGMENT, *SHOW)


@app.command()
def init(path: Annotated[Path, Argument(help="The file to write.")] = Path("study.toml")) -> None:
    """Write a commented study file for your own data."""
    from connectomebench.core.files import write
    from connectomebench.core.study import SHIPPED

    if path.exists():
        raise BadInputError(f"{path} exists already; name another file")
    write(path, (SHIPPED / "own-data.template").read_bytes())
    say(f"Wrote {path}. Name your files in it, then run: connectomebench plan {shlex.quote(str(path))}")


@app.command()
def table(
    out: Annotated[Path, Option(help="Where the run of tissue lies, for --add.")] = Path(),
    add: Annotated[str, Option(help="Add these solvers' answers from that run: a,b.")] = "",
    note: Annotated[str, Option(help="One line on the solvers that are added.")] = "",
    update: Annotated[bool, Option("--update", help="In a checkout: rewrite the docs' table too.")] = False,
) -> None:
    """Score the committed answers to the standard set, and print the table of results."""
    from connectomebench.cli import dispatch

    dispatch.table(out, add, note, update)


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
