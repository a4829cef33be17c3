"""Serves the page on loopback, to that page alone."""

import json
import re
import sqlite3
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.terminal import say
from connectomebench.rating.sitting import Screen, Sitting
from connectomebench.tasks.questions import Picture

FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
MAX_BODY_BYTES = 2000
MAX_NAME_LETTERS = 40
NAME_MARKS = " \u200c\u200d"
"""The last two shape Persian and Indic letters."""
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
"""With any port, since a tunnel may forward ours to another number."""
REFUSAL = (
    "This page answers only at 127.0.0.1 or localhost, and to no other site. "
    "From another machine, forward its port with ssh -L, and open it there under one of those names"
)
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class RatingStep(BaseModel):
    action: Literal["open", "answer", "undo", "skip", "revisit"]
    rater: str
    is_labelling: bool = False
    task: str = ""
    """The one that the person prefers."""
    token: str = ""
    """Of the page that was shown."""
    answer: str = ""
    undone: str | None = None
    """The token of the answer to take back. By default, the person's last."""


class RatingServer(ThreadingHTTPServer):
    def __init__(self, port: int, sitting_of: Callable[[str, bool], Sitting]) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise BenchError(
                f"cannot listen on port {port} ({error.strerror}); choose another with PORT or --port"
            ) from None
        self._sitting_of, self._lock = sitting_of, Lock()
        self._sittings: dict[tuple[str, bool], Sitting] = {}
        self.pictures: dict[str, Picture] = {}

    def take(self, step: RatingStep) -> dict[str, Any]:
        who = (_name(step.rater), step.is_labelling)
        with self._lock:
            if step.action == "open" or who not in self._sittings:  # Segments labelled since are new questions.
                self._sittings[who] = self._sitting_of(*who)
            sitting = self._sittings[who]
            screen = _carry_out(step, sitting)
            self.pictures |= {p.key: p for question in sitting.questions(screen) for p in question.pictures}
            return sitting.state(screen)


def serve(port: int, sitting_of: Callable[[str, bool], Sitting]) -> None:
    with RatingServer(port, sitting_of) as server, suppress(KeyboardInterrupt):
        address = f"http://127.0.0.1:{server.server_port}"
        say(f"Open {address} in a browser. Every answer is saved at once; Ctrl-C stops.", "bold")
        server.serve_forever()


def _carry_out(step: RatingStep, sitting: Sitting) -> Screen:
    match step.action:
        case "open":
            return sitting.open(step.token, step.task)
        case "answer":
            return sitting.answer(step.token, step.task, step.answer)
        case "undo":
            return sitting.undo(step.token, step.task, step.undone)
        case "skip":
            return sitting.skip(step.token, step.task)
        case "revisit":
            return sitting.revisit(step.task)


def _name(typed: str) -> str:
    """One spelling for each person.

    Turkish İ would otherwise keep its dot as a mark of its own, and a comma would part the name in a list of solvers.
    """
    spelled = unicodedata.normalize("NFC", typed).replace("İ", "i").replace("\u2019", "'").replace(",", " ")
    name = " ".join(spelled.lower().split())
    if odd := [each for each in name if unicodedata.category(each)[0] not in "LMNP" and each not in NAME_MARKS]:
        raise BadInputError(f"a name may have letters, digits and punctuation, but not {odd[0]!r}")
    if not re.search(r"\w", name) or len(name) > MAX_NAME_LETTERS:
        raise BadInputError(f"give a name of up to {MAX_NAME_LETTERS} letters and digits")
    return name


class _Handler(BaseHTTPRequestHandler):
    server: RatingServer

    def do_GET(self) -> None:
        if self._is_foreign():
            self.send_error(HTTPStatus.FORBIDDEN, explain=REFUSAL)
        elif self.path in FILES:
            name, kind = FILES[self.path]
            self._send(HTTPStatus.OK, f"{kind}; charset=utf-8", Path(__file__).with_name(name).read_bytes())
        else:
            try:
                png = self.server.pictures[self.path.removeprefix("/pictures/")].png()
            except (KeyError, OSError, BenchError):
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                self._send(HTTPStatus.OK, "image/png", png)

    def do_POST(self) -> None:
        # Another site can send JSON only after asking, and OPTIONS is never answered.
        if self._is_foreign() or self.headers.get_content_type() != "application/json":
            return self.send_error(HTTPStatus.FORBIDDEN, explain=REFUSAL)
        length = self.headers.get("Content-Length", "")
        body = self.rfile.read(min(int(length) if length.isdecimal() else 0, MAX_BODY_BYTES))
        try:
            status, reply = HTTPStatus.OK, self.server.take(RatingStep.model_validate_json(body))
        except (ValidationError, BenchError, OSError, sqlite3.Error) as error:
            status, reply = HTTPStatus.BAD_REQUEST, {"error": str(error)}
        return self._send(status, "application/json", json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth a line each."""

    def _is_foreign(self) -> bool:
        """The Host check defeats a name that another site has pointed at loopback."""
        host = self.headers.get("Host", "")
        # A link on another page, such as a notebook's terminal, may open ours. It learns nothing by that.
        is_link = (self.command, self.path, self.headers.get("Sec-Fetch-Dest")) == ("GET", "/", "document")
        return (
            not LOOPBACK_HOST.fullmatch(host)
            or self.headers.get("Origin", f"http://{host}") != f"http://{host}"
            or (self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") and not is_link)
        )

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
