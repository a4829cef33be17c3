"""Lets requests through as far as the server's pace and the budget allow."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from threading import Condition

from connectomebench.core.errors import OverBudgetError, UnavailableError
from connectomebench.core.retries import ATTEMPTS
from connectomebench.solvers.hosted.budget import SPENT, Budget
from connectomebench.solvers.hosted.meter import Charge
from connectomebench.solvers.hosted.wire import ModelFailure

TICK_S = 0.05
RECOVERY = 0.1
"""How much concurrency each success wins back."""
LOST_BEFORE_ANY_REPLY = 2


class StoppedError(Exception):
    """The request was not sent, since the gate has closed."""


@dataclass(frozen=True)
class Passage:
    hold: str
    sent_at: float
    is_alone: bool


class Gate:
    """Shared by the threads that send."""

    def __init__(self, budget: Budget, concurrency: int, has_replied: bool) -> None:
        self.stop: BaseException | None = None
        """Why nothing more is sent. A signal handler sets it too, so it is polled and needs no lock."""
        self._budget, self._most, self.has_replied = budget, concurrency, has_replied
        self._changed = Condition()
        self._limit = float(concurrency)
        self._in_flight = self._lost_alone = 0
        self._slowed_at = self._paused_until = 0.0
        self._lost = ""
        """What came back for the last lost request, unless a usable reply has come since."""

    def close(self, cause: BaseException) -> None:
        self.stop = self.stop or cause

    def enter(self, ceiling: Callable[[], float]) -> Passage:
        """Waits for a turn, and sets aside the most that the request can cost."""
        hold = uuid.uuid4().hex
        with self._changed:
            while not self.stop:
                if self._has_room() and self._budget.hold(hold, ceiling()):
                    self._in_flight += 1
                    return Passage(hold, time.monotonic(), is_alone=self._in_flight == 1)
                if self._has_room() and not self._in_flight:
                    self.close(_keeps_failing(self._lost) if self._lost else OverBudgetError(SPENT))
                self._changed.wait(TICK_S)
        raise StoppedError

    def leave(self, passage: Passage, charge: Charge, failure: ModelFailure | None = None) -> None:
        with self._changed:
            self._in_flight -= 1
            if charge.overrun:
                self.close(UnavailableError(charge.overrun))
            if failure:
                self._note(passage, failure)
            else:
                self._limit = min(self._most, self._limit + RECOVERY)
                self.has_replied, self._lost, self._lost_alone = True, "", 0
            self._budget.settle(passage.hold, charge.billed, charge.unsure)
            self._changed.notify_all()

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.stop and (left_s := deadline - time.monotonic()) > 0:
            time.sleep(min(TICK_S, left_s))

    def _has_room(self) -> bool:
        # Each lost reply may be billed, so after one, requests go alone until the server has answered again.
        return time.monotonic() >= self._paused_until and self._in_flight < (1 if self._lost else int(self._limit))

    def _note(self, passage: Passage, failure: ModelFailure) -> None:
        now = time.monotonic()
        if failure.is_overload:
            self._paused_until = max(self._paused_until, now + failure.retry_after_s)
            if passage.sent_at >= self._slowed_at:  # One burst of refusals halves it once.
                self._limit, self._slowed_at = max(1, self._limit / 2), now
        if failure.is_lost:
            self._lost = failure.text
            self._lost_alone += passage.is_alone
            # One question that always times out must not stop a server that answers the others.
            if self._lost_alone >= (2 * ATTEMPTS if self.has_replied else LOST_BEFORE_ANY_REPLY):
                self.close(_keeps_failing(failure.text))


def _keeps_failing(words: str) -> UnavailableError:
    return UnavailableError(f"the server gives no usable reply ({words}): check base_url and the server")
