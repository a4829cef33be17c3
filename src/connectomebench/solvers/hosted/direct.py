"""Sends requests side by side, each in a thread that tries it until it is answered or given up."""

import heapq
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from connectomebench.core.errors import BenchError, UnavailableError
from connectomebench.core.records import Reply, Status
from connectomebench.core.retries import Failure, persist
from connectomebench.core.terminal import say
from connectomebench.solvers.base import Request
from connectomebench.solvers.hosted.budget import Budget
from connectomebench.solvers.hosted.gate import TICK_S, Gate, StoppedError
from connectomebench.solvers.hosted.meter import Charge, Meter
from connectomebench.solvers.hosted.wire import ModelFailure, Wire

FAILED_QUESTIONS_IN_A_ROW = 8
RETRIED_QUESTIONS_AT_FIRST = 2
"""Each takes half a minute, so a server that has never answered gets fewer."""


@dataclass(frozen=True, order=True)
class _Turn:
    rank: int
    """Its question's place, so that votes follow each other while the server's cache is warm."""
    request: Request = field(compare=False)
    caches: bool = field(compare=False)
    later_votes: Sequence[Request] = field(default=(), compare=False)
    """Sent only once this one has filled the cache."""


class Dispatcher:
    def __init__(self, wire: Wire, meter: Meter, budget: Budget, concurrency: int, caches: bool) -> None:
        self._wire, self._meter, self._most, self._caches = wire, meter, concurrency, caches
        self._gate = Gate(budget, concurrency, wire.has_replied)
        self._ready: list[_Turn] = []
        self._running: dict[Future[Reply], _Turn] = {}
        self._failed_questions: set[str] = set()
        """Since the last usable reply."""
        self._has_said_why = False
        self._examples_are_new = False
        """Whether a first reply must put the worked examples into the server's cache."""

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[str, Reply]]:
        """Whatever stops it, the replies in flight are still collected."""
        votes = defaultdict(list)
        for rank, request in enumerate(requests):
            votes[request.question.key if self._caches else rank].append(request)
        self._ready = [_Turn(n, first, bool(rest), rest) for n, (first, *rest) in enumerate(votes.values())]
        self._examples_are_new = self._caches and any(request.question.examples for request in requests)
        threads, gate = ThreadPoolExecutor(self._most), self._gate
        try:
            with self._patient_with_ctrl_c():
                while self._running or (self._ready and not gate.stop):
                    self._start(threads)
                    for answer in self._finished():
                        yield from self._receive(answer, self._running.pop(answer))
            if gate.stop:
                raise gate.stop
        finally:
            gate.close(StoppedError())  # No thread may go on sending once nobody stores the replies.
            threads.shutdown(wait=False)

    @contextmanager
    def _patient_with_ctrl_c(self) -> Iterator[None]:
        """The first Ctrl-C only stops the sending. As an exception it could strike while a reply is being stored."""

        def interrupt(*_: object) -> None:
            if isinstance(self._gate.stop, KeyboardInterrupt):
                raise KeyboardInterrupt
            self._gate.stop = KeyboardInterrupt()

        signals = [s for s in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(s) is signal.default_int_handler]
        for number in signals:
            signal.signal(number, interrupt)
        try:
            yield
        finally:
            for number in signals:
                signal.signal(number, signal.default_int_handler)

    def _start(self, threads: ThreadPoolExecutor) -> None:
        # The first reply shows whether the server works, keeps to the limit, and what a picture really costs.
        most = self._most if self._gate.has_replied and not self._examples_are_new else 1
        while self._ready and not self._gate.stop and len(self._running) < most:
            turn = heapq.heappop(self._ready)
            self._running[threads.submit(persist, partial(self._attempt, turn), self._gate.sleep)] = turn

    def _attempt(self, turn: _Turn) -> Reply:
        question, meter = turn.request.question, self._meter
        body = self._wire.body(question, turn.caches)
        passage = self._gate.enter(partial(meter.ceiling, question))
        try:
            reply, tokens = self._wire.ask(body)
        except ModelFailure as failure:
            self._gate.leave(passage, meter.charge(failure.tokens, question), failure)
            if failure.is_lost and not self._gate.has_replied:
                failure.attempts = 1  # Another question tells better whether the fault is the server's.
            raise
        except BenchError as error:
            self._gate.close(error)
            self._gate.leave(passage, Charge(), ModelFailure(str(error)))
            raise
        self._gate.leave(passage, meter.charge(tokens, question))
        return reply

    def _finished(self) -> set[Future[Reply]]:
        if isinstance(self._gate.stop, KeyboardInterrupt) and not self._has_said_why:
            say(f"  waiting for {len(self._running)} replies in flight; press Ctrl-C again to give them up")
            self._has_said_why = True
        return wait(self._running, TICK_S, FIRST_COMPLETED).done

    def _receive(self, answer: Future[Reply], turn: _Turn) -> Iterator[tuple[str, Reply]]:
        try:
            reply = answer.result()
            self._failed_questions.clear()
            self._examples_are_new = False
        except ModelFailure as failure:
            if failure.is_lost and failure.attempts == 1 and not self._gate.stop:
                heapq.heappush(self._ready, replace(turn, rank=turn.rank + len(self._ready) + 1))
                return
            reply = Reply(failure.text, Status.FAILED)
            self._give_up(turn, failure)
        except Exception as error:  # Raised again once the replies in flight are in.
            self._gate.close(error)
            return
        yield turn.request.key, reply
        for request in turn.later_votes:
            heapq.heappush(self._ready, _Turn(turn.rank, request, caches=True))

    def _give_up(self, turn: _Turn, failure: Failure) -> None:
        self._failed_questions.add(turn.request.question.key)
        is_slow_start = failure.attempts > 1 and not self._gate.has_replied
        if len(self._failed_questions) >= (RETRIED_QUESTIONS_AT_FIRST if is_slow_start else FAILED_QUESTIONS_IN_A_ROW):
            self._gate.close(UnavailableError(f"requests keep failing ({failure.text})"))
