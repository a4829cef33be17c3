"""What a provider's API must offer, and what its failures mean."""

import base64
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, ClassVar, TypeVar

from connectomebench.core.errors import RetiredError, UnavailableError, near_names
from connectomebench.core.records import Reply, Status, Task
from connectomebench.core.retries import ATTEMPTS, Failure, is_passing, persist, quoted, retry_after_s
from connectomebench.solvers.hosted.prices import Tokens, listing_of
from connectomebench.tasks.questions import Picture, Question

NO_KEY = "no-key"
LONGEST_RETRY_AFTER_S = 900
NO_MONEY = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit|credit balance|usage limits"
)
QUEUE_FULL = re.compile(r"token_limit_exceeded|enqueued token", re.IGNORECASE)
MODERATED = re.compile(r"moderat|flagged|content.policy|safety", re.IGNORECASE)
GATEWAY_GAVE_UP = (408, 502, 504, 520, 524)
"""The model behind it may have gone on working."""
GREETING = Question(Task.SPLIT_BINARY, "Reply with the one word: yes", ())
MOST_MODELS_NAMED = 10

Json = dict[str, Any]
T = TypeVar("T")


@dataclass
class ModelFailure(Failure):
    tokens: Tokens | None = None
    """What the server counted, or None if it turned the request away and so did no work."""
    is_lost: bool = False
    """Whether what came back, if anything, was no model's reply at all."""
    is_overload: bool = False


class QueueFullError(UnavailableError):
    """A batch would take the account over the tokens that it may have queued."""


@dataclass(frozen=True)
class Call:
    """The settings of a solver that reach the wire."""

    model: str
    base_url: str
    max_tokens: int
    background: str
    extra: Json
    timeout_s: float
    key: str = field(default=NO_KEY, repr=False)
    key_name: str = ""
    is_home: bool = False
    """Whether the server is the provider's own."""
    limit_field: str | None = None
    caches_examples: bool = False


@dataclass(frozen=True)
class Ended:
    """A batch that has ended."""

    replies: dict[str, Json]
    problem: str = ""
    """Why what is missing must not simply be sent again, as after a cancellation."""


class Wire(ABC):
    BATCH_BYTES: ClassVar[int]
    BATCH_REQUESTS: ClassVar[int]
    client: Any
    errors: tuple[type[Exception], ...]
    """What the SDK and its HTTP library raise."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.has_replied = False
        """Whether the server has given a usable reply yet."""

    @abstractmethod
    def body(self, question: Question, cache: bool) -> Json: ...

    @abstractmethod
    def send(self, body: Json) -> str: ...

    @abstractmethod
    def reply(self, message: Json) -> Reply:
        """Its status is `failed` if the model broke off."""

    @abstractmethod
    def tokens(self, usage: Json) -> Tokens: ...

    @abstractmethod
    def is_retired(self) -> bool: ...

    @abstractmethod
    def create_batch(self, name: str, bodies: Mapping[str, Json]) -> str:
        """Returns its id."""

    @abstractmethod
    def find_batch(self, name: str, requests: int, since: float, known: set[str]) -> str | None:
        """The id of a batch whose creation may or may not have reached the server."""

    @abstractmethod
    def batch_results(self, batch: str) -> Ended | None:
        """None while the batch runs."""

    def scrubbed(self, text: str) -> str:
        """A server may quote the key with its middle starred out."""
        return re.sub(r"[\w-]+\*{3,}[\w-]*", "[key]", quoted(text, self.call.key))

    def base64(self, picture: Picture) -> str:
        png = picture.png() if self.call.background == "as-is" else picture.flat_png(self.call.background)
        return base64.b64encode(png).decode()

    def end_of_examples(self, question: Question) -> int:
        """The place of the part up to which the server should cache all questions. 0 if it should not."""
        return len(list(question.example_parts())) - 1 if question.examples and self.call.caches_examples else 0

    def check_model(self) -> None:
        with suppress(*self.errors, ValueError, AttributeError):  # Many compatible servers cannot be asked.
            if self.is_retired():
                raise RetiredError(f"retired: the server says that {self.call.model} has ended")

    def unknown_model(self, may_ask: bool) -> str:
        """What the server says against the model, if it does not list it. Some answer to any name all the same."""
        unreadable: tuple[type[Exception], ...] = (*self.errors, ValueError, AttributeError, TypeError)
        try:
            names = [model.id for model in self.client.models.list(timeout=10)]
        except unreadable as error:
            if "Connect" in type(error.__cause__).__name__:
                return self._silence(error).text
            return ""
        if not names or self.call.model in names:
            return ""
        try:
            with self.failures():
                if may_ask:
                    self.send(self.body(GREETING, cache=False))
                else:
                    self.client.models.retrieve(self.call.model, timeout=10)
        except (ModelFailure, UnavailableError) as error:
            said = error.text if isinstance(error, ModelFailure) else str(error)
            near = near_names(self.call.model, names) or f". It has: {', '.join(names[:MOST_MODELS_NAMED])}"
            return f"the server has no model '{self.call.model}': {said}{near}"
        return ""

    def ask(self, body: Json) -> tuple[Reply, Tokens]:
        with self.failures():
            text = self.send(body)
        try:
            message = json.loads(text)
        except ValueError:
            raise self._no_reply(text, Tokens()) from None
        return self.read(message)

    def read(self, message: Any) -> tuple[Reply, Tokens]:
        """The counts are read apart from the text, so that a fault in one never costs the other."""
        tokens = replace(self.tokens(table(table(message).get("usage"))), characters=_longest_text(message))
        try:
            reply = self.reply(message)
        except (LookupError, TypeError, AttributeError):
            was_turned_away = table(table(message).get("error")).get("code") in range(400, 500) and not tokens.input
            raise self._no_reply(json.dumps(message), None if was_turned_away else tokens) from None
        if reply.status is Status.FAILED:
            raise ModelFailure(self.scrubbed(reply.text), tokens=tokens)
        if reply.status is Status.ANSWERED and not reply.text.strip():
            raise ModelFailure("an empty reply", tokens=tokens)
        self.has_replied = True
        return reply, tokens

    def persist(self, call: Callable[[], T]) -> T:
        """For the few calls around a batch, which are simply repeated."""

        def attempt() -> T:
            with self.failures():
                return call()

        try:
            return persist(attempt)
        except Failure as failure:
            raise UnavailableError(
                f"the batch service failed ({failure.text}): run it again, or set batch = false"
            ) from None

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Turns an SDK's errors into a ModelFailure, or into an UnavailableError where no retry can help."""
        try:
            yield
        except self.errors as error:
            if (response := getattr(error, "response", None)) is None:
                raise self._silence(error) from None
            refusal = self._refusal(response.status_code, getattr(error, "body", ""), response.headers)
            with suppress(ValueError):
                if isinstance(refusal, ModelFailure) and (usage := table(table(response.json()).get("usage"))):
                    refusal.tokens = self.tokens(usage)
            raise refusal from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ModelFailure("a malformed reply", tokens=Tokens(), is_lost=True) from None

    def _silence(self, error: Exception) -> ModelFailure:
        cause = error.__cause__ or error
        kind = type(cause).__name__
        if "Connect" in kind:
            return ModelFailure(f"no connection to {self.call.base_url}: {self.scrubbed(str(cause))}")
        text = f"no reply within timeout_s, {self.call.timeout_s:g} s" if "Timeout" in kind else f"no reply: {kind}"
        return ModelFailure(text, tokens=Tokens(), is_lost=True)

    def _no_reply(self, said: str, tokens: Tokens | None) -> ModelFailure:
        return ModelFailure(f"HTTP 200, but no model's reply: {self.scrubbed(said)}", tokens=tokens, is_lost=True)

    def _refusal(self, status: int, body: object, headers: Mapping[str, str]) -> Exception:
        said = body if isinstance(body, str) else json.dumps(body, default=str)
        text = f"HTTP {status}: {self.scrubbed(said)}"
        if QUEUE_FULL.search(said):
            return QueueFullError(text)
        if status == 402 or (status in (400, 403, 429) and NO_MONEY.search(said)):
            return UnavailableError(f"the account has no money left, or has hit its limit ({text})")
        if status == 401:  # The server's own words are left out, since they quote part of the key.
            return UnavailableError(f"the server refused the key (HTTP {status}): check {self.call.key_name}")
        if status == 403 and not self.has_replied and not MODERATED.search(said):
            return UnavailableError(f"the server refused the key ({text}): check {self.call.key_name}")
        if status == 404:
            ends = listing_of(self.call.model).ends
            has_ended = "model" in said and ends and ends <= date.today()
            if has_ended:
                return RetiredError(f"retired: not found ({text})")
            return UnavailableError(f"check model and base_url: not found ({text})")
        if (wait_s := retry_after_s(headers)) > LONGEST_RETRY_AFTER_S:
            return UnavailableError(f"the server asks for a pause of {wait_s / 60:.0f} min: run it again then")
        if status in GATEWAY_GAVE_UP:
            return ModelFailure(text, retry_after_s=wait_s, tokens=Tokens(), is_lost=True)
        attempts = ATTEMPTS if is_passing(status) and headers.get("x-should-retry") != "false" else 1
        return ModelFailure(text, attempts, wait_s, is_overload=status in (429, 503, 529))


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def count(usage: Json, name: str) -> float:
    """0 where the server gave none."""
    value = usage.get(name)
    return value if isinstance(value, int | float) and 0 < value < math.inf else 0


def _longest_text(value: object) -> int:
    if isinstance(value, dict | list):
        return max(map(_longest_text, value.values() if isinstance(value, dict) else value), default=0)
    return len(value) if isinstance(value, str) else 0


def written(content: Any, thinking: object = "") -> str:
    """A message's text, whole or in parts. Thinking with no text is kept, marked so that it gives no answer."""
    if isinstance(content, list):
        parts = [{"text": part} if isinstance(part, str) else part for part in content]
        thinking = thinking or "".join(str(part.get("thinking") or part.get("text") or "") for part in parts)
        content = "".join(part.get("text") or "" for part in parts if part.get("type") in (None, "text", "output_text"))
    text = "" if content is None else str(content)
    return f"<think>{thinking}</think>" if thinking and not text.strip() else text


def tool_call(names: Iterable[object]) -> Reply:
    called = ", ".join(map(str, names))
    return Reply(f"the model called a tool ({called}) and gave no answer: no tool is run, so offer none", Status.FAILED)
