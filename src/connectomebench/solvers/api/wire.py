"""What a provider's API must offer, and what its failures mean."""

import base64
import json
import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar, TypeVar

from connectomebench.errors import UnavailableError
from connectomebench.records import RETIRED, Reply
from connectomebench.solvers.api.prices import Tokens, catalogue
from connectomebench.tasks.questions import Picture, Question

ATTEMPTS = 8
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 8
LONGEST_RETRY_AFTER_S = 900
TIMEOUT_S = 600
NO_MONEY = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit|credit balance|usage limits"
)

Json = dict[str, Any]
T = TypeVar("T")


@dataclass
class Failure(Exception):  # noqa: N818
    """One call went wrong, and others may not."""

    text: str
    may_retry: bool = True
    may_be_billed: bool = False
    """Whether the server may have done the work, though no reply arrived."""
    is_overload: bool = False
    retry_after_s: float = 0

    def wait_s(self, attempt: int) -> float:
        backoff = min(FIRST_WAIT_S * 2.0 ** (attempt - 1), LONGEST_WAIT_S) * random.uniform(0.75, 1)
        return max(backoff, self.retry_after_s)


@dataclass(frozen=True)
class Call:
    """The settings of a solver that reach the wire."""

    model: str
    base_url: str
    key: str
    key_name: str
    max_tokens: int
    background: str
    extra: Json


@dataclass(frozen=True)
class Ended:
    """A batch that has ended."""

    replies: dict[str, Json]
    problem: str = ""
    """Why what is missing must not simply be sent again, as after a cancellation."""


class Wire(ABC):
    BATCH_BYTES: ClassVar[int]
    BATCH_REQUESTS: ClassVar[int]
    errors: tuple[type[Exception], ...]
    """What the SDK and its HTTP library raise."""

    def __init__(self, call: Call) -> None:
        self.call = call

    @abstractmethod
    def body(self, question: Question, cache: bool) -> Json: ...

    @abstractmethod
    def send(self, body: Json) -> Json: ...

    @abstractmethod
    def read(self, reply: Json) -> tuple[Reply, Tokens | None]: ...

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
        return text.replace(self.call.key, "[key]")[:300]

    def base64(self, picture: Picture) -> str:
        png = picture.png() if self.call.background == "as-is" else picture.flat_png(self.call.background)
        return base64.b64encode(png).decode()

    def check_model(self) -> None:
        with suppress(*self.errors, ValueError, AttributeError):  # Many compatible servers cannot be asked.
            if self.is_retired():
                raise UnavailableError(f"{RETIRED}: the server says that {self.call.model} has ended")

    def ask(self, question: Question, cache: bool) -> tuple[Reply, Tokens | None]:
        body = self.body(question, cache)
        with self.failures():
            return self.read(self.send(body))

    def persist(self, call: Callable[[], T]) -> T:
        """For the few calls around a batch, which are simply repeated."""
        for attempt in range(1, ATTEMPTS + 1):
            try:
                with self.failures():
                    return call()
            except Failure as failure:
                last = failure
                if not failure.may_retry:
                    break
                time.sleep(failure.wait_s(attempt))
        raise UnavailableError(f"the batch service failed ({last.text}): run it again, or set batch = false")

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Turns an SDK's errors into a Failure, or into an UnavailableError where no retry can help."""
        try:
            yield
        except self.errors as error:
            if (response := getattr(error, "response", None)) is None:
                refused = "Connect" in type(error.__cause__).__name__
                raise Failure(f"no reply: {type(error).__name__}", may_be_billed=not refused) from None
            raise self._meaning(response.status_code, getattr(error, "body", ""), response.headers) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Failure("an empty or malformed reply", may_be_billed=True) from None

    def _meaning(self, status: int, body: object, headers: Mapping[str, str]) -> Exception:
        call, said = self.call, json.dumps(body, default=str)
        text = f"HTTP {status}: {self.scrubbed(said)}"
        if status == 402 or (status in (400, 403, 429) and NO_MONEY.search(said)):
            return UnavailableError(f"the account has no money left, or has hit its limit ({text})")
        if status in (401, 403):  # The server's own words are left out, since they quote part of the key.
            return UnavailableError(f"the server refused the key (HTTP {status}): check {call.key_name}")
        if status == 404:
            ends = catalogue()[call.model].ends if call.model in catalogue() else None
            has_ended = "model" in said and ends and ends <= date.today()
            return UnavailableError(f"{RETIRED if has_ended else 'check model and base_url'}: not found ({text})")
        if (wait_s := _retry_after_s(headers)) > LONGEST_RETRY_AFTER_S:
            return UnavailableError(f"the server asks for a pause of {wait_s / 60:.0f} min: run it again then")
        may_retry = (status in (408, 409, 429) or status >= 500) and headers.get("x-should-retry") != "false"
        return Failure(text, may_retry, status in (502, 504), status in (429, 503, 529), wait_s)


def _retry_after_s(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "0")
    with suppress(ValueError):
        return float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    return 0
