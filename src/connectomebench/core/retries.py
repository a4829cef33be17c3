"""How a call to any server is tried again: a model's, CAVE's or a download."""

import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from threading import Thread
from typing import TypeVar

import tenacity

ATTEMPTS = 8
"""Together they wait about half a minute."""
RATE_LIMITED_ATTEMPTS = 24
"""Together they wait over two minutes, which outlasts a limit by the minute."""
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 8
MOST_QUOTED = 300

T = TypeVar("T")


@dataclass
class Failure(Exception):  # noqa: N818
    """One call went wrong, and the next may not."""

    text: str
    attempts: int = ATTEMPTS
    """How many a failure of this kind is worth."""
    retry_after_s: float = 0


def persist(call: Callable[[], T], sleep: Callable[[float], None] = time.sleep) -> T:
    """Raises the last Failure once its kind has used up its attempts."""
    used = Counter[int]()
    jitter = tenacity.wait_random(0, FIRST_WAIT_S / 2)
    backoff = tenacity.wait_exponential(FIRST_WAIT_S, LONGEST_WAIT_S) + jitter

    def is_used_up(state: tenacity.RetryCallState) -> bool:
        allowed = _failure(state).attempts
        used[allowed] += 1
        return used[allowed] >= allowed

    def wait_s(state: tenacity.RetryCallState) -> float:
        return max(backoff(state), _failure(state).retry_after_s)

    only_failures = tenacity.retry_if_exception_type(Failure)
    return tenacity.Retrying(sleep=sleep, stop=is_used_up, wait=wait_s, retry=only_failures, reraise=True)(call)


def in_background(call: Callable[[], T]) -> Future[T]:
    """For a client that has no time limit of its own. Unlike a pool's, this thread does not hold up the exit."""
    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    Thread(target=run, daemon=True).start()
    return answer


def is_passing(status: int) -> bool:
    """Whether an HTTP status says that the same request may work later."""
    return status in (408, 409, 429) or status >= 500


def retry_after_s(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "0")
    with suppress(ValueError):
        return float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    return 0


def quoted(said: str, secret: str = "") -> str:
    """A server's words as one short line, without the markup of an error page."""
    if secret:
        said = said.replace(secret, "[key]")
    text = re.sub(r"(?is)<(style|script)\b.*?</\1>|<[!/a-z][^<>]*>", " ", said[:50_000])
    return " ".join(text.split())[:MOST_QUOTED] or "nothing"


def _failure(state: tenacity.RetryCallState) -> Failure:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Failure)
    return error
