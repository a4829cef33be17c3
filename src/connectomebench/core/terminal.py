"""What a run shows while it works."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

LOG_INTERVAL_S = 300
"""A stage that takes longer says in a log how far it is, this often."""
LOG_WIDTH = 160
MOST_NAMED = 5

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


@dataclass
class _StageLine:
    """A stage that is running. A terminal shows its bar, and a log its title, on a line that its outcome will end."""

    title: str
    bar: Progress
    is_heading: bool = False
    """Whether the stage has said more, so that its title has a line of its own."""
    logged_s: float = field(default_factory=time.monotonic)

    def make_heading(self) -> None:
        if not self.is_heading:
            self.is_heading = True
            console.print(self.title if console.is_terminal else "", style="bold")

    def end(self, outcome: str) -> None:
        start = " " if self.is_heading else f"{self.title}:" if console.is_terminal else ":"
        console.print(f"{start} {outcome}", soft_wrap=True)

    def show(self, label: str, done: int, total: int) -> None:
        count = f"{label}: {done} of {total}"
        self.bar.update(self.bar.task_ids[0], completed=done, total=total, count=_harmless(count))
        if not console.is_terminal and time.monotonic() - self.logged_s > LOG_INTERVAL_S:
            self.logged_s = time.monotonic()
            say(f"  {count}")


@dataclass
class _Display:
    shows_details: bool = False
    stage: _StageLine | None = None


screen = _Display()


def say(text: str, style: str | None = None) -> None:
    if screen.stage:
        screen.stage.make_heading()
    console.print(_harmless(text), style=style, soft_wrap=True)


def detail(text: str) -> None:
    """For what is said only on request. A warning is never a detail."""
    if screen.shows_details:
        say(text)


def complain(text: str) -> None:
    errors = Console(stderr=True, markup=False, highlight=False, emoji=False)
    errors.print(f"Error: {_harmless(text)}", soft_wrap=True)


def _harmless(text: str) -> str:
    """A reply or a name could otherwise steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(_harmless, row))
    say(title, "bold")
    console.print(table)


@contextmanager
def stage_line(title: str, tally: Tally) -> Iterator[None]:
    """A bar while the stage runs, if this is a terminal, and one line that stays."""
    name, count = (TextColumn(text, markup=False) for text in (title, "{task.fields[count]}"))
    columns = (name, BarColumn(20), TimeRemainingColumn(), count)
    bar = Progress(*columns, console=console, transient=True)
    bar.add_task(title, total=None, count="")
    line, started_s, outcome = _StageLine(title, bar), time.monotonic(), "stopped"
    if console.is_terminal:
        bar.start()
    else:
        console.print(title, end="")
    screen.stage = line
    try:
        yield
        outcome = f"{tally}, in {duration(time.monotonic() - started_s)}"
    finally:
        screen.stage = None
        bar.live.stop()
        line.end(outcome)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount done, which moves the bar of the stage."""
    line, done = screen.stage, 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        if line and total:
            line.show(label, done, total)

    if line:
        line.bar.reset(line.bar.task_ids[0])
    advance(0)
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


def listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def marked(name: str, stand_in: str) -> str:
    return f"{name} (stand-in)" if stand_in else name
