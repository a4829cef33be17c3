"""Takes a person through a review. A key counts only for the picture that they saw, and the page tells of any fault."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

from connectomebench.core.files import is_disk_full
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.review.page import Page
from connectomebench.proofread.review.queue import Review
from connectomebench.proofread.review.voxels import picture_of, reach
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.states import Json, empty_state

VERDICTS = {"y": Verdict.YES, "n": Verdict.NO, "d": Verdict.UNSURE, "k": Verdict.UNSURE}
FLAGS = "bo"
KEYS = (*VERDICTS, *FLAGS, "u")
"""keys.js sends these."""
HELP = (
    "Are blue and orange one neuron?   Y: yes   N: no   D: don't know   U: undo   "
    "B or O: the piece of that colour holds several neurons"
)
RETRYING = "Trying again every few seconds."
TICK_S = 2
"""How often the review is refreshed, and what failed is tried again."""
SLOW_S, PATIENCE_S = 5, 20
"""When a read is said to be slow, and when another starts beside it. The second doubles each time."""
VOXELS_PER_PIXEL = 0.35


@dataclass(frozen=True)
class _Screen:
    title: str
    """A press names it, and so what the reviewer saw."""
    lines: tuple[str, ...] = ()
    keys: str = ""
    colours: tuple[str, ...] = ()


@dataclass
class _Wait:
    """For one edit's picture."""

    edit: Any
    pieces: tuple[set[str], set[str]]
    since: float
    """When the last read began."""
    patience_s: float = PATIENCE_S


class Viewer:
    def __init__(self, review: Review, layout: Layout, page: Page, folder: Path) -> None:
        """`folder` is where decisions and results are written."""
        self._review, self._layout, self._page, self._folder = review, layout, page, folder
        self._lock, self._changed, self._stopped = Lock(), Event(), Event()
        self._screen, self._shown = _Screen(""), ""
        self._wait: _Wait | None = None
        self._is_behind = False
        """Whether the review has yet to move on from an edit that is decided."""
        self._faults = dict.fromkeys(("decision", "review", "files"), "")
        """A full disk causes all three, so only the first is shown."""
        with self._lock:
            self._start()
            page.listen(KEYS, lambda key, title: _in_background(self._take, key, title))

    def run(self, write_results: Callable[[], object]) -> None:
        """Until Ctrl-C, or `close`. The results are written again after each change."""
        _in_background(self._keep_ticking)
        with suppress(KeyboardInterrupt):
            while self._changed.wait() and not self._stopped.is_set():
                self._changed.clear()
                started = time.monotonic()
                self._write(write_results)
                # Large tables must leave time for the page.
                time.sleep(TICK_S if self._faults["files"] else 3 * (time.monotonic() - started))
        self.close()

    def close(self) -> None:
        """No decision is stored after this."""
        with self._lock:
            self._screen, self._wait = _Screen(""), None
            self._stopped.set()
            self._changed.set()

    def _write(self, write_results: Callable[[], object]) -> None:
        fault = ""
        try:
            write_results()
        except Exception as error:  # Here and below: the reviewer looks at the page, and not at the terminal.
            fault = f"Your decisions are saved, but the result files are behind: {self._cause(error)}. {RETRYING}"
            self._changed.set()
        with self._lock:
            self._faults["files"] = fault
            self._tell()

    def _take(self, key: str, title: str) -> None:
        with self._lock:
            if title != self._screen.title or key not in self._screen.keys or _name(self._review.edit) != self._shown:
                return
            try:
                self._store(key)
            except Exception as error:
                self._faults["decision"] = f"NOT SAVED: {self._cause(error)}. Mend that, and press the key again."
            else:
                self._faults["decision"], self._is_behind = "", True
                self._changed.set()
                self._clear(_Screen("Saved"))
                self._follow()
            self._tell()

    def _store(self, key: str) -> None:
        if key in VERDICTS:
            self._review.decide(VERDICTS[key])
        elif key in FLAGS:
            self._review.flag(self._screen.colours[FLAGS.index(key)])
        else:
            self._review.undo()

    def _keep_ticking(self) -> None:
        while not self._stopped.wait(TICK_S):
            with self._lock:
                if not self._stopped.is_set():
                    self._follow()
                    self._chase()
                    self._tell()

    def _follow(self) -> None:
        """Brings the review up to date, and starts on its edit if that is a new one."""
        try:
            self._review.move_on() if self._is_behind else self._review.refresh()
            if self._is_behind or _name(self._review.edit) != self._shown:
                self._start()
        except Exception as error:
            cause = self._cause(error)
            self._faults["review"] = f"Your decisions are saved, but the queue is not up to date: {cause}. {RETRYING}"
        else:
            self._faults["review"], self._is_behind = "", False

    def _start(self) -> None:
        if edit := self._review.edit:
            self._clear(_Screen("Reading", ("Reading the next edit.",)))
            self._wait = _Wait(edit, self._review.pieces, time.monotonic())
            _in_background(self._read, self._wait, self._layout)
        else:
            self._clear(_Screen("Review", ("U: undo",), "u"))
        self._shown, self._faults["decision"] = _name(edit), ""

    def _chase(self) -> None:
        """A server may never answer, so no read is waited for."""
        if not (wait := self._wait):
            return
        waited_s = time.monotonic() - wait.since
        if waited_s > SLOW_S and not self._screen.keys:
            self._excuse(wait, "the volume is slow to read, or its server does not answer")
        if waited_s >= wait.patience_s:
            wait.since, wait.patience_s = time.monotonic(), max(PATIENCE_S, 2 * wait.patience_s)
            self._layout = _reopened(self._layout)
            _in_background(self._read, wait, self._layout)

    def _read(self, wait: _Wait, layout: Layout) -> None:
        try:
            picture = picture_of(layout, wait.edit, wait.pieces)
        except Exception as error:
            with self._lock:
                if wait is self._wait:
                    wait.patience_s = 0
                    self._excuse(wait, str(error))
                    self._tell()
            return
        with self._lock:
            if wait is self._wait:
                self._wait = None
                title, lines = f"Contact of {_name(wait.edit)}", (HELP, *picture.notes)
                self._show(_Screen(title, lines, f"yndu{FLAGS}", picture.colours), picture.state)
                self._tell()

    def _excuse(self, wait: _Wait, cause: str) -> None:
        lines = (f"This edit cannot be shown: {cause}. {RETRYING}", "K: skip it, as don't know   U: undo")
        self._show(_Screen(f"No picture of {_name(wait.edit)}", lines, "ku"), empty_state(self._layout.voxel_nm))

    def _clear(self, screen: _Screen) -> None:
        self._wait = None
        self._show(screen, empty_state(self._layout.voxel_nm))

    def _show(self, screen: _Screen, state: Json) -> None:
        zoom = {"crossSectionScale": VOXELS_PER_PIXEL, "projectionScale": 2.5 * float(reach(self._layout).max())}
        self._screen = screen
        self._page.show(state | zoom | {"title": screen.title, "showSlices": False, "showAxisLines": False})

    def _tell(self) -> None:
        fault = [text for text in self._faults.values() if text][:1]
        self._page.tell([*fault, *self._screen.lines, *(self._review.status if self._screen.keys else ())])

    def _cause(self, error: Exception) -> str:
        return f"the disk that holds {self._folder} is full" if is_disk_full(self._folder, error) else str(error)


def _name(edit: Any) -> str:
    return f"{edit.segment_a} and {edit.segment_b}" if edit else ""


def _reopened(layout: Layout) -> Layout:
    """Its volumes count as new ones, so nothing that their readers remember of a failure is used."""
    fresh: dict[str, Any] = {role: replace(one, content=uuid.uuid4().hex) for role, one in layout.volumes.items()}
    return replace(layout, **fresh)


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    Thread(target=work, args=arguments, daemon=True).start()
