"""Sends requests side by side, within the budget. Only the calls run in threads, so nothing needs a lock."""

import heapq
import signal
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field

from connectomebench.errors import BenchError, UnavailableError
from connectomebench.records import Reply, Status
from connectomebench.solvers.api.meter import Meter
from connectomebench.solvers.api.prices import Tokens
from connectomebench.solvers.api.wire import ATTEMPTS, Failure, Wire
from connectomebench.solvers.base import Request
from connectomebench.solvers.budget import SPENT, Budget
from connectomebench.terminal import say

TICK_S = 0.05
RECOVERY = 0.1
"""How much concurrency each success wins back."""
FAILURES_IN_A_ROW = 8

Answer = Future[tuple[Reply, Tokens | None]]


@dataclass(order=True)
class _Attempt:
    rank: int
    """Its question's place, so that votes follow each other while the server's cache is warm."""
    request: Request = field(compare=False)
    caches: bool = field(compare=False)
    later_votes: Sequence[Request] = field(default=(), compare=False)
    """Sent only once this one has filled the cache."""
    number: int = field(default=0, compare=False)
    sent_at: float = field(default=0, compare=False)
    hold: str = field(default="", compare=False)


class Dispatcher:
    def __init__(self, wire: Wire, meter: Meter, budget: Budget, concurrency: int, caches: bool) -> None:
        self._wire, self._meter, self._budget, self._most, self._caches = wire, meter, budget, concurrency, caches
        self._limit = float(concurrency)
        self._ready: list[_Attempt] = []
        self._waiting: list[tuple[float, _Attempt]] = []
        self._running: dict[Answer, _Attempt] = {}
        self._stop: BaseException | None = None
        self._slowed_at = self._paused_until = 0.0
        self._failures = 0
        self._has_replied = self._has_said_why = False

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[str, Reply]]:
        """Whatever stops it, the replies in flight are still collected."""
        votes = defaultdict(list)
        for rank, request in enumerate(requests):
            votes[request.question.key if self._caches else rank].append(request)
        self._ready = [_Attempt(n, first, bool(rest), rest) for n, (first, *rest) in enumerate(votes.values())]
        threads = ThreadPoolExecutor(self._most)
        try:
            with self._patient_with_ctrl_c():
                while self._running or (not self._stop and (self._ready or self._waiting)):
                    self._send(threads)
                    for answer in self._finished():
                        yield from self._receive(answer, self._running.pop(answer))
        finally:
            threads.shutdown(wait=False)
        if self._stop:
            raise self._stop

    @contextmanager
    def _patient_with_ctrl_c(self) -> Iterator[None]:
        """The first Ctrl-C only stops the sending. As an exception it could strike while a reply is being stored."""

        def interrupt(*_: object) -> None:
            if isinstance(self._stop, KeyboardInterrupt):
                raise KeyboardInterrupt
            self._stop = KeyboardInterrupt()

        signals = [s for s in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(s) is signal.default_int_handler]
        for number in signals:
            signal.signal(number, interrupt)
        try:
            yield
        finally:
            for number in signals:
                signal.signal(number, signal.default_int_handler)

    def _send(self, threads: ThreadPoolExecutor) -> None:
        now = time.monotonic()
        while self._waiting and self._waiting[0][0] <= now:
            heapq.heappush(self._ready, heapq.heappop(self._waiting)[1])
        while self._ready and not self._stop and now >= self._paused_until and len(self._running) < int(self._limit):
            attempt = self._ready[0]
            ceiling = self._meter.ceiling(attempt.request.question)
            if ceiling and self._running and not self._has_replied:
                return  # The first reply shows what a picture really costs.
            attempt.hold = uuid.uuid4().hex
            if not self._budget.hold(attempt.hold, ceiling):
                if not self._running:
                    self._stop = self._stop or UnavailableError(SPENT)
                return
            heapq.heappop(self._ready)
            attempt.number, attempt.sent_at = attempt.number + 1, now
            self._running[threads.submit(self._wire.ask, attempt.request.question, attempt.caches)] = attempt

    def _finished(self) -> set[Answer]:
        if not self._running:
            time.sleep(TICK_S)
        elif isinstance(self._stop, KeyboardInterrupt) and not self._has_said_why:
            say(f"  waiting for {len(self._running)} replies in flight; press Ctrl-C again to give them up")
            self._has_said_why = True
        return wait(self._running, TICK_S, FIRST_COMPLETED).done

    def _receive(self, answer: Answer, attempt: _Attempt) -> Iterator[tuple[str, Reply]]:
        question = attempt.request.question
        try:
            reply, tokens = answer.result()
        except BenchError as error:
            self._budget.settle(attempt.hold, 0)
            self._stop = self._stop or error
            return
        except Failure as failure:
            self._budget.settle(attempt.hold, self._meter.ceiling(question) * failure.may_be_billed)
            if self._will_retry(attempt, failure):
                return
            yield attempt.request.key, Reply(failure.text, Status.FAILED)
            self._failures += 1
            if self._failures >= FAILURES_IN_A_ROW:
                self._stop = self._stop or UnavailableError(f"requests keep failing ({failure.text})")
        else:
            yield attempt.request.key, reply
            self._budget.settle(attempt.hold, self._meter.cost(tokens, question))
            self._limit, self._failures, self._has_replied = min(self._most, self._limit + RECOVERY), 0, True
        for request in attempt.later_votes:
            heapq.heappush(self._ready, _Attempt(attempt.rank, request, caches=True))

    def _will_retry(self, attempt: _Attempt, failure: Failure) -> bool:
        now = time.monotonic()
        if failure.is_overload:
            self._paused_until = max(self._paused_until, now + failure.retry_after_s)
            if attempt.sent_at >= self._slowed_at:  # One burst of refusals halves it once.
                self._limit, self._slowed_at = max(1, self._limit / 2), now
        if retries := failure.may_retry and attempt.number < ATTEMPTS:
            heapq.heappush(self._waiting, (now + failure.wait_s(attempt.number), attempt))
        return retries
