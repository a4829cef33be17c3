"""What a run shows while it works."""

import io
import re

import pytest
from rich.console import Console

from connectomebench.core import terminal
from connectomebench.core.terminal import Tally, detail, progress, say, stage_line


def shown(monkeypatch, is_terminal, work, details=False):
    file = io.StringIO()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(
        terminal, "console", Console(file=file, force_terminal=is_terminal, markup=False, highlight=False)
    )
    monkeypatch.setattr(terminal.screen, "shows_details", details)
    with stage_line("study: render", tally := Tally()):
        for label in ("first", "[second]"):
            with progress(label, 3) as advance:
                advance(tally.done or 2)
                tally.done = 3
        work()
    return re.sub(r"in \d+ s", "in 0 s", file.getvalue())


def test_a_log_gets_one_line_a_stage(monkeypatch):
    assert shown(monkeypatch, False, lambda: detail("  more")) == "study: render: 3 done, 0 reused, in 0 s\n"


@pytest.mark.parametrize(("speak", "details"), [(say, False), (detail, True)])
def test_what_a_stage_says_stands_under_its_title(monkeypatch, speak, details):
    said = shown(monkeypatch, False, lambda: speak("  more"), details)
    assert said == "study: render\n  more\n  3 done, 0 reused, in 0 s\n"


def test_a_terminal_gets_a_bar_that_gives_way_to_the_line(monkeypatch):
    said = shown(monkeypatch, True, lambda: terminal.screen.stage.bar.refresh())
    assert "━" in said and "[second]: 3 of 3" in said and said.endswith("study: render: 3 done, 0 reused, in 0 s\n")


def test_a_long_stage_says_in_a_log_how_far_it_is(monkeypatch):
    monkeypatch.setattr(terminal, "LOG_INTERVAL_S", -1)
    assert "\n  first: 2 of 3\n" in shown(monkeypatch, False, lambda: None)
