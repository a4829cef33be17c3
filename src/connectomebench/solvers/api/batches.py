"""The providers' batch services: half the price, within a day. A ticket on disk keeps a batch from being paid twice."""

import json
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from connectomebench.errors import BenchError, UnavailableError
from connectomebench.files import write_json
from connectomebench.records import FORMAT, Reply, Status
from connectomebench.solvers.api.meter import Meter
from connectomebench.solvers.api.wire import ATTEMPTS, Ended, Failure, Json, Wire
from connectomebench.solvers.base import Request
from connectomebench.solvers.budget import BATCH, SPENT, Budget
from connectomebench.terminal import say
from connectomebench.workspace.stores import read_record

FIRST_POLL_S, LONGEST_POLL_S = 0.2, 60
CLOCK_SLACK_S = 300
ENVELOPE_BYTES = 200


@dataclass
class Ticket:
    name: str
    keys: list[str]
    made_at: float
    batch: str = ""
    """The provider's id. Empty from just before the batch is sent until the provider has answered."""
    is_collected: bool = False
    format: int = FORMAT


@dataclass(frozen=True)
class Batches:
    wire: Wire
    meter: Meter
    budget: Budget
    folder: Path

    def submit(self, requests: Sequence[Request]) -> None:
        """Sends those that are in no batch yet, as far as the budget allows."""
        sent = {key for ticket in self._open_tickets() for key in ticket.keys}
        bodies: dict[str, Json] = {}
        size, dollars = 0, 0.0
        for request in (request for request in requests if request.key not in sent):
            body, ceiling = self.wire.body(request.question, cache=False), self.meter.ceiling(request.question)
            length = len(json.dumps(body)) + ENVELOPE_BYTES
            if bodies and (size + length > self.wire.BATCH_BYTES or len(bodies) == self.wire.BATCH_REQUESTS):
                self._send(bodies, dollars)
                bodies, size, dollars = {}, 0, 0.0
            if ceiling and dollars + ceiling > self.budget.free:
                break
            bodies[request.key], size, dollars = body, size + length, dollars + ceiling
        if bodies:
            self._send(bodies, dollars)

    def holds_any(self, requests: Sequence[Request]) -> bool:
        sent = {key for ticket in self._open_tickets() for key in ticket.keys}
        return any(request.key in sent for request in requests)

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[str, Reply]]:
        """What a batch leaves unanswered goes into the next."""
        todo, tries = {request.key: request for request in requests}, Counter[str]()
        while todo:
            self.submit(list(todo.values()))
            if not self.holds_any(list(todo.values())):
                raise UnavailableError(SPENT)
            for key, reply in self.collect(list(todo.values())):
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
            ended, dollars = self._ended(ticket), 0.0
            for key in ticket.keys:
                question = questions.get(key, requests[0].question)
                try:
                    with self.wire.failures():
                        reply, tokens = self.wire.read(ended.replies[key])
                    dollars += self.meter.cost(tokens, question)
                except Failure:
                    dollars += self.meter.ceiling(question) * (key in ended.replies)
                    reply = Reply("the batch has no reply to it", Status.FAILED)
                yield key, reply
            self.budget.settle(ticket.name, dollars)
            self._save(Ticket(ticket.name, [], ticket.made_at, ticket.batch, is_collected=True))
            problem = problem or (ended.problem and f"batch {ticket.batch} {self.wire.scrubbed(ended.problem)}")
        if problem:
            raise UnavailableError(problem)

    def _send(self, bodies: Mapping[str, Json], dollars: float) -> None:
        ticket, attempts = Ticket(BATCH + uuid.uuid4().hex, list(bodies), time.time()), 0
        if not self.budget.hold(ticket.name, dollars):
            return
        self._save(ticket)

        def create() -> str:
            nonlocal attempts
            attempts += 1
            if batch := (self._find(ticket) if attempts > 1 else "") or self.wire.create_batch(ticket.name, bodies):
                return batch
            raise Failure("an empty reply")

        try:
            ticket.batch = self.wire.persist(create)
        except UnavailableError:
            if attempts == 1:  # A plain refusal. After retries, the batch may exist all the same.
                self._discard(ticket)
            raise
        self._save(ticket)
        say(f"  batch {ticket.batch} has {len(bodies)} requests; it is safe to stop, and collect it later")

    def _discard(self, ticket: Ticket) -> None:
        self.budget.settle(ticket.name, 0)
        (self.folder / f"{ticket.name}.json").unlink()

    def _ended(self, ticket: Ticket) -> Ended:
        pause_s = FIRST_POLL_S
        while (ended := self.wire.persist(partial(self.wire.batch_results, ticket.batch))) is None:
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, LONGEST_POLL_S)
        return ended

    def _open_tickets(self) -> list[Ticket]:
        tickets = [ticket for ticket in self._tickets() if not ticket.is_collected]
        for ticket in (ticket for ticket in tickets if not ticket.batch):
            ticket.batch = self.wire.persist(partial(self._find, ticket)) or ""
            if ticket.batch:
                self._save(ticket)
            else:
                self._discard(ticket)
        return [ticket for ticket in tickets if ticket.batch]

    def _find(self, ticket: Ticket) -> str | None:
        # Every solver's batches, since they may share an account.
        known = {other.batch for other in self._tickets("../*/[!.]*.json")}
        return self.wire.find_batch(ticket.name, len(ticket.keys), ticket.made_at - CLOCK_SLACK_S, known)

    def _tickets(self, pattern: str = "[!.]*.json") -> Iterator[Ticket]:
        for path in sorted(self.folder.glob(pattern)):
            if ticket := read_record(path, Ticket):
                yield ticket
            elif path.parent == self.folder:
                raise BenchError(f"{path} is damaged. It names a batch that may be paid for: mend it, or delete it")

    def _save(self, ticket: Ticket) -> None:
        write_json(self.folder / f"{ticket.name}.json", ticket)
