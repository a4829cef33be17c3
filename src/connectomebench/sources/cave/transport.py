"""What the two clients lack: time limits, a polite pace, retries, and errors that say what to do."""

import json
import os
import re
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from threading import Semaphore
from typing import Any, TypeVar
from urllib.parse import urlsplit

from connectomebench.errors import BadInputError, BenchError, UnavailableError

TOKEN = "CAVE_TOKEN"
TIMEOUT_S = (10, 180)
CONNECTIONS = 8
"""For each process."""
ATTEMPTS = 10
FIRST_WAIT_S, LONGEST_WAIT_S = 0.05, 5

T = TypeVar("T")


class ServerError(UnavailableError):
    """HTTP 500, which is also how the server answers an id that it does not know."""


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


@cache
def guard_requests() -> None:
    """Neither client sets a time limit or offers a hook, so this wraps the one method that all their calls pass."""
    from requests.adapters import HTTPAdapter

    send, turns = HTTPAdapter.send, Semaphore(CONNECTIONS)

    def guarded(adapter: HTTPAdapter, request: Any, **options: Any) -> Any:
        options["timeout"] = options.get("timeout") or TIMEOUT_S
        with turns:
            response = send(adapter, request, **options)
        # Before caveclient sees it, which would open a browser.
        if response.status_code in (400, 401, 403) and "Authorization" in request.headers:
            _refuse(response)
        return response

    HTTPAdapter.send = guarded  # type: ignore[method-assign,assignment]


def _refuse(response: Any) -> None:
    if "missing_tos" in response.text:
        url = response.json()["data"]["tos_form_url"]
        raise UnavailableError(f"CAVE's terms of service have not been accepted: accept them at {url}, and run again")
    if "not valid at timestamp" in response.text:
        raise ServerError("a root id is newer than this public release")
    if "missing_permission" in response.text:
        raise UnavailableError("your CAVE account may not read this datastack: ask its owners for access")
    if response.status_code == 401 or "bad_auth_header" in response.text:
        raise UnavailableError(f"CAVE refused the token: make a new one, and set {TOKEN} (see docs/cave.md)")


def persist(call: Callable[[], T], attempts: int = ATTEMPTS, retries_500: bool = True) -> T:
    from caveclient.base import AuthException
    from requests import RequestException
    from urllib3.exceptions import HTTPError

    for attempt in range(attempts):
        try:
            return call()
        except AuthException:
            raise UnavailableError(f"CAVE sent us to its login page: check {TOKEN} and the study's server") from None
        except (RequestException, HTTPError) as error:
            response = getattr(error, "response", None)
            status = None if response is None else response.status_code
            place = urlsplit(getattr(getattr(error, "request", None), "url", None) or "")
            cause = f"{f'HTTP {status}' if status else type(error).__name__} from {place.netloc}{place.path}"
        if status and status < 500 and status not in (408, 429):
            raise BenchError(f"CAVE answered {cause}: check the study's server, datastack and tables")
        if status == 500 and not retries_500:
            break
        time.sleep(min(FIRST_WAIT_S * 2**attempt, LONGEST_WAIT_S))
    kind = ServerError if status == 500 else UnavailableError
    raise kind(f"CAVE does not answer ({cause}). What was fetched is kept: run again later")


def by_halves(call: Callable[[list[int]], dict[int, T]], ids: Sequence[int]) -> dict[int, T]:
    """One bad id fails its whole batch, so a failed batch is halved until that id stands alone."""
    try:
        return persist(lambda: call(list(ids)), retries_500=len(ids) == 1)
    except ServerError:
        half = len(ids) // 2
        return by_halves(call, ids[:half]) | by_halves(call, ids[half:]) if half else {}
