"""What the two clients lack: time limits, a polite pace, retries, and errors that say what to do."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from threading import Semaphore
from typing import Any, TypeVar
from urllib.parse import urlsplit

from connectomebench.core.errors import BadInputError, BenchError, UnavailableError
from connectomebench.core.retries import (
    RATE_LIMITED_ATTEMPTS,
    Failure,
    in_background,
    is_passing,
    persist,
    quoted,
    retry_after_s,
)
from connectomebench.sources.segmentation import RejectedError

TOKEN = "CAVE_TOKEN"
CONNECT_S, TIMEOUT_S = 10, 180
CONNECTIONS = 8
"""For each process."""
ERROR_ATTEMPTS, TIMEOUT_ATTEMPTS = 5, 2
"""An unknown id always gets HTTP 500, and a very large neuron always times out."""

T = TypeVar("T")

_turns = Semaphore(CONNECTIONS)


class _Rejection(Failure):
    """A failure that may lie with what was asked for, and not with the server."""


def cave_token(server: str) -> str:
    """From the environment, else from where caveclient keeps it. Nothing is ever written there."""
    found, folder = os.environ.get(TOKEN, "").strip(), Path.home() / ".cloudvolume" / "secrets"
    for name in (f"{urlsplit(server).netloc}-cave-secret.json", "cave-secret.json", "chunkedgraph-secret.json"):
        if not found and (folder / name).is_file():
            try:
                found = str(json.loads((folder / name).read_bytes())["token"])
            except (ValueError, LookupError, TypeError):
                raise BadInputError(f'{folder / name}: expected {{"token": "..."}}; mend it, or set {TOKEN}') from None
    if not found:
        raise UnavailableError(f"CAVE needs a token: make one at {_token_page(server)}, and set {TOKEN}")
    if found.isdigit() or not re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", found):
        raise BadInputError(f"{TOKEN} is not a CAVE token, which is hexadecimal: copy it from {_token_page(server)}")
    return found


def _token_page(server: str) -> str:
    return f"{server.rstrip('/')}/auth/api/v1/create_token"


def check_access(response: Any, **_: object) -> None:
    """A session's hook. It runs before caveclient sees a refusal, at which that would open a browser."""
    if response.status_code not in (400, 401, 403) or "Authorization" not in response.request.headers:
        return
    if "missing_tos" in response.text:
        url = response.json()["data"]["tos_form_url"]
        raise UnavailableError(f"CAVE's terms of service have not been accepted: accept them at {url}, and run again")
    if "not valid at timestamp" in response.text:
        raise RejectedError(f"a root id is newer than this public release ({_in_words(response)})")
    if "missing_permission" in response.text:
        raise UnavailableError("your CAVE account may not read this datastack: ask its owners for access")
    if response.status_code == 401 or "bad_auth_header" in response.text:
        raise UnavailableError(f"CAVE refused the token: make a new one, and set {TOKEN} (see docs/cave.md)")


def ask(call: Callable[[], T], is_of_many_ids: bool = False) -> T:
    """`call` must not itself ask. One bad id fails a call for many, so that is not repeated: its caller splits it."""
    from caveclient.base import AuthException, ServerIncompatibilityError
    from requests import RequestException
    from urllib3.exceptions import HTTPError

    def attempt() -> T:
        try:
            with _turns:  # Neither client takes a time limit, and many of their requests pass no session.
                return in_background(call).result(TIMEOUT_S)
        except AuthException:
            raise UnavailableError(f"CAVE sent us to its login page: check {TOKEN} and the study's server") from None
        except ServerIncompatibilityError as error:
            raise UnavailableError(
                f"this CAVE server is too old for caveclient ({quoted(str(error))}). Without its tables, "
                "give root_ids and a timestamp"
            ) from None
        except (RequestException, HTTPError, TimeoutError) as error:
            failure = _meaning(error)
            if is_of_many_ids and isinstance(failure, _Rejection):
                failure.attempts = 1
            raise failure from None

    try:
        return persist(attempt)
    except _Rejection as failure:
        raise RejectedError(f"CAVE cannot give it ({failure.text})") from None
    except Failure as failure:
        raise UnavailableError(
            f"CAVE does not answer ({failure.text}). What was fetched is kept: run again later"
        ) from None


def _meaning(error: Exception) -> Exception:
    if isinstance(error, TimeoutError):
        return _Rejection(f"a time-out after {TIMEOUT_S} s", TIMEOUT_ATTEMPTS)
    if (response := getattr(error, "response", None)) is None:
        return Failure(f"{type(error).__name__} from {_place(getattr(error, 'request', None))}")
    check_access(response)
    status, text = response.status_code, _in_words(response)
    if status == 429:
        return Failure(text, RATE_LIMITED_ATTEMPTS, retry_after_s(response.headers))
    if status in (500, 504):
        return _Rejection(text, ERROR_ATTEMPTS if status == 500 else TIMEOUT_ATTEMPTS)
    if is_passing(status):
        return Failure(text)
    mend = "upgrade caveclient and cloud-volume" if status == 406 else "check the study's server, datastack and tables"
    return BenchError(f"CAVE answered {text}: {mend}")


def _in_words(response: Any) -> str:
    try:
        said = str(response.json()["message"])
    except (ValueError, LookupError, TypeError):
        said = response.text
    token = response.request.headers.get("Authorization", "").removeprefix("Bearer ")
    return f'HTTP {response.status_code} from {_place(response.request)}, "{quoted(said, token)}"'


def _place(request: Any) -> str:
    parts = urlsplit(getattr(request, "url", None) or "")
    return parts.netloc + parts.path or "the server"
