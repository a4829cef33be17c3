"""What a run shows while it works."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

LOG_INTERVAL_S = 15
LOG_WIDTH = 160

# Markup is off because names come from users and models.
console = Console(markup=False, highlight=False, emoji=False)
if not console.is_terminal:
    console.width = LOG_WIDTH


@dataclass
class Tally:
    """How a stage's units of work ended."""

    done: int = 0
    reused: int = 0
    failed: int = 0

    def __str__(self) -> str:
        return f"{self.done} done, {self.reused} reused" + (f", {self.failed} failed" if self.failed else "")


def say(text: str, style: str | None = None) -> None:
    console.print(_harmless(text), style=style, soft_wrap=True)


def complain(text: str) -> None:
    errors = Console(stderr=True, markup=False, highlight=False, emoji=False)
    errors.print(f"Error: {_harmless(text)}", soft_wrap=True)


def _harmless(text: str) -> str:
    """A reply or a name could otherwise steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(title=title, box=box.SIMPLE_HEAD, title_justify="left", title_style="bold")
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(_harmless, row))
    console.print(table)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount done: a bar in a terminal, a line now and then in a log."""
    columns = (*Progress.get_default_columns()[1:], MofNCompleteColumn())
    if total:
        say(f"  {label}: {total} to do")
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=total)
        logged_at = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal logged_at
            bar.advance(task, amount)
            if bar.disable and time.monotonic() - logged_at > LOG_INTERVAL_S:
                logged_at = time.monotonic()
                say(f"  {label}: {bar.tasks[0].completed:.0f} of {total}")

        yield advance


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def with_note(text: str, note: str) -> str:
    return f"{text} ({note})" if note else text


def clauses(*parts: str) -> str:
    """Those that are not empty, as one sentence."""
    return "; ".join(filter(None, parts))


def marked(name: str, stand_in: str) -> str:
    return f"{name} (stand-in)" if stand_in else name
