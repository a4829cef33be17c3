"""The providers' batch services: half the price, within a day. A ticket on disk keeps a batch from being paid twice."""

import json
import math
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from connectomebench.core.errors import BenchError, OverBudgetError, UnavailableError
from connectomebench.core.files import write_json
from connectomebench.core.records import FORMAT, Reply, Status
from connectomebench.core.retries import ATTEMPTS
from connectomebench.core.terminal import say
from connectomebench.core.workspace.stores import read_record
from connectomebench.solvers.base import Request
from connectomebench.solvers.hosted.budget import BATCH, SPENT, Budget
from connectomebench.solvers.hosted.meter import Charge, Meter
from connectomebench.solvers.hosted.wire import QUEUE_FULL, Ended, Json, ModelFailure, QueueFullError, Wire
from connectomebench.tasks.questions import Question

FIRST_POLL_S, LONGEST_POLL_S = 0.2, 60
CLOCK_SLACK_S = 300
ENVELOPE_BYTES = 200
TICKETS = f"{BATCH}*.json"
STATED_LIMIT = re.compile(r"limit\W{1,3}(\d[\d,]+)", re.IGNORECASE)


@dataclass
class Ticket:
    name: str
    keys: list[str]
    made_at: float
    batch: str = ""
    """The provider's id. Empty from just before the batch is sent until the provider has answered."""
    is_collected: bool = False
    tokens: float = 0
    """The most that its requests can count for in the provider's queue."""
    had_queue_to_itself: bool = False
    format: int = FORMAT


@dataclass(frozen=True)
class Queue:
    """How many tokens the account may have queued. It is known only once a batch has been turned away."""

    tokens: float
    format: int = FORMAT


@dataclass
class _Parcel:
    bodies: dict[str, Json] = field(default_factory=dict)
    size: int = 0
    tokens: float = 0
    dollars: float = 0


def has_open_batches(folder: Path) -> bool:
    return any(not ticket.is_collected for ticket in _tickets(folder))


@dataclass(frozen=True)
class Batches:
    wire: Wire
    meter: Meter
    budget: Budget
    folder: Path

    def submit_ahead(self, requests: Sequence[Request]) -> None:
        """Sends those that are in no batch yet, unless batches must go one after another."""
        sent = self._sent()
        for parcel in self._parcels([request for request in requests if request.key not in sent]):
            if self._queue_tokens:
                return
            self._send(parcel)

    def holds_any(self, requests: Sequence[Request]) -> bool:
        return not self._sent().isdisjoint(request.key for request in requests)

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[str, Reply]]:
        """What a batch leaves unanswered goes into the next."""
        todo, tries = {request.key: request for request in requests}, Counter[str]()
        while rest := list(todo.values()):
            self.submit_ahead(rest)
            if not self.holds_any(rest):
                self._submit_alone(rest)
            for key, reply in self.collect(rest):
                tries[key] += 1
                if reply.status is not Status.FAILED or tries[key] == ATTEMPTS:
                    todo.pop(key, None)
                    yield key, reply

    def collect(self, requests: Sequence[Request]) -> Iterator[tuple[str, Reply]]:
        """Waits for each batch that holds any of these. It may hold another selection's too."""
        questions, problem = {request.key: request.question for request in requests}, ""
        for ticket in self._open_tickets():
            if questions.keys().isdisjoint(ticket.keys):
                continue
            ended, charges = self._ended(ticket), []
            was_turned_away = bool(QUEUE_FULL.search(ended.problem)) and not ended.replies
            for key in () if was_turned_away else ticket.keys:
                reply, charge = self._read(ended.replies.get(key), questions.get(key, requests[0].question))
                charges.append(charge)
                problem = problem or charge.overrun
                yield key, reply
            self.budget.settle(ticket.name, sum(c.billed for c in charges), sum(c.unsure for c in charges))
            self._save(replace(ticket, keys=[], is_collected=True))
            if was_turned_away:
                self._shrink(ticket, self.wire.scrubbed(ended.problem))
            elif ended.problem and not problem:
                problem = f"batch {ticket.batch} {self.wire.scrubbed(ended.problem)}"
        if problem:
            raise UnavailableError(problem)

    def _read(self, message: Json | None, question: Question) -> tuple[Reply, Charge]:
        if message is None:
            return Reply("the batch has no reply to it", Status.FAILED), Charge()
        try:
            reply, tokens = self.wire.read(message)
        except ModelFailure as failure:
            return Reply(failure.text, Status.FAILED), self.meter.charge(failure.tokens, question)
        return reply, self.meter.charge(tokens, question)

    def _parcels(self, requests: Sequence[Request]) -> Iterator[_Parcel]:
        """Each is to be sent before the next is made, since they stop where the budget does."""
        parcel, most_tokens = _Parcel(), self._queue_tokens or math.inf
        for request in requests:
            body = self.wire.body(request.question, cache=False)
            size, tokens = len(json.dumps(body)) + ENVELOPE_BYTES, self.meter.most_input(request.question)
            is_full = (
                len(parcel.bodies) == self.wire.BATCH_REQUESTS
                or parcel.size + size > self.wire.BATCH_BYTES
                or parcel.tokens + tokens > most_tokens
            )
            if parcel.bodies and is_full:
                yield parcel
                parcel = _Parcel()
            ceiling = self.meter.ceiling(request.question)
            if ceiling and parcel.dollars + ceiling > self.budget.free:
                break
            parcel.bodies[request.key] = body
            parcel.size += size
            parcel.tokens += tokens
            parcel.dollars += ceiling
        if parcel.bodies:
            yield parcel

    def _submit_alone(self, requests: Sequence[Request]) -> None:
        if not (parcel := next(self._parcels(requests), None)):
            raise OverBudgetError(SPENT)
        for ticket in self._open_tickets():  # Other cells' batches fill the same queue.
            self._ended(ticket)
        self._send(parcel)

    def _send(self, parcel: _Parcel) -> None:
        name, attempts = BATCH + uuid.uuid4().hex, 0
        is_alone = bool(self._queue_tokens)
        ticket = Ticket(name, list(parcel.bodies), time.time(), tokens=parcel.tokens, had_queue_to_itself=is_alone)
        if not self.budget.hold(name, parcel.dollars):
            raise OverBudgetError(SPENT)
        self._save(ticket)

        def create() -> str:
            nonlocal attempts
            attempts += 1
            if batch := (self._find(ticket) if attempts > 1 else "") or self.wire.create_batch(name, parcel.bodies):
                return batch
            raise ModelFailure("an empty reply")

        try:
            ticket.batch = self.wire.persist(create)
        except QueueFullError as refusal:
            self._discard(ticket)
            self._shrink(ticket, str(refusal))
            return
        except UnavailableError:
            if attempts == 1:  # A plain refusal. After retries, the batch may exist all the same.
                self._discard(ticket)
            raise
        self._save(ticket)
        say(f"  batch {ticket.batch} has {len(ticket.keys)} requests; it is safe to stop, and collect it later")

    @property
    def _queue_tokens(self) -> float:
        queue = read_record(self.folder / "queue.json", Queue)
        return queue.tokens if queue else 0

    def _shrink(self, ticket: Ticket, said: str) -> None:
        """After a batch was too much for the queue: to the limit that the server states, else to half."""
        if ticket.had_queue_to_itself and len(ticket.keys) == 1:
            (self.folder / "queue.json").unlink(missing_ok=True)
            raise UnavailableError(f"the batch queue has no room ({said}): run it again later, or set batch = false")
        if ticket.had_queue_to_itself or not self._queue_tokens:
            stated = None if ticket.had_queue_to_itself else STATED_LIMIT.search(said)
            tokens = max(1, float(stated[1].replace(",", "")) if stated else ticket.tokens / 2)
            write_json(self.folder / "queue.json", Queue(tokens))
            say(f"  the account's batch queue is full, so batches of {tokens:,.0f} tokens go one after another")

    def _discard(self, ticket: Ticket) -> None:
        self.budget.settle(ticket.name, 0)
        (self.folder / f"{ticket.name}.json").unlink()

    def _ended(self, ticket: Ticket) -> Ended:
        pause_s = FIRST_POLL_S
        while (ended := self.wire.persist(partial(self.wire.batch_results, ticket.batch))) is None:
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, LONGEST_POLL_S)
        return ended

    def _sent(self) -> set[str]:
        return {key for ticket in self._open_tickets() for key in ticket.keys}

    def _open_tickets(self) -> list[Ticket]:
        tickets = [ticket for ticket in _tickets(self.folder) if not ticket.is_collected]
        for ticket in (ticket for ticket in tickets if not ticket.batch):
            ticket.batch = self.wire.persist(partial(self._find, ticket)) or ""
            if ticket.batch:
                self._save(ticket)
            else:
                self._discard(ticket)
        return [ticket for ticket in tickets if ticket.batch]

    def _find(self, ticket: Ticket) -> str | None:
        # Every solver's batches, since they may share an account.
        others = (read_record(path, Ticket) for path in self.folder.parent.glob(f"*/{TICKETS}"))
        known = {other.batch for other in others if other}
        return self.wire.find_batch(ticket.name, len(ticket.keys), ticket.made_at - CLOCK_SLACK_S, known)

    def _save(self, ticket: Ticket) -> None:
        write_json(self.folder / f"{ticket.name}.json", ticket)


def _tickets(folder: Path) -> Iterator[Ticket]:
    for path in sorted(folder.glob(TICKETS)):
        if not (ticket := read_record(path, Ticket)):
            raise BenchError(f"{path} is damaged. It names a batch that may be paid for: mend it, or delete it")
        yield ticket
