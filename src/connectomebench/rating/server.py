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
from connectomebench.rating.sitting import Sitting
from connectomebench.tasks.questions import Picture

FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
MAX_BODY_BYTES = 2000
NAME_MARKS = " .'-_\u200c\u200d"
"""The last two shape Persian and Indic letters."""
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

    @property
    def hosts(self) -> list[str]:
        return [f"{name}:{self.server_port}" for name in ("127.0.0.1", "localhost")]

    def take(self, step: RatingStep) -> dict[str, Any]:
        who = (_name(step.rater), step.is_labelling)
        with self._lock:
            if step.action == "open" or who not in self._sittings:  # Segments labelled since are new questions.
                self._sittings[who] = self._sitting_of(*who)
            sitting = self._sittings[who]
            notice = _carry_out(step, sitting)
            task = sitting.pages[0].question.task if step.action == "undo" and not notice else step.task
            self.pictures |= {p.key: p for question in sitting.questions(task) for p in question.pictures}
            return sitting.state(task) | {"notice": notice}


def serve(port: int, sitting_of: Callable[[str, bool], Sitting]) -> None:
    with RatingServer(port, sitting_of) as server, suppress(KeyboardInterrupt):
        say(f"Open http://{server.hosts[0]} in a browser. Every answer is saved at once; Ctrl-C stops.", "bold")
        server.serve_forever()


def _carry_out(step: RatingStep, sitting: Sitting) -> str:
    match step.action:
        case "answer":
            return sitting.answer(step.token, step.answer)
        case "undo":
            return sitting.undo(sitting.latest(step.token, step.task) if step.undone is None else step.undone)
        case "skip":
            return sitting.skip(step.token)
        case "revisit":
            sitting.revisit()
    return ""


def _name(typed: str) -> str:
    """One spelling for each person. Turkish İ would otherwise keep its dot as a mark of its own."""
    name = " ".join(unicodedata.normalize("NFC", typed).replace("İ", "i").replace("\u2019", "'").lower().split())
    is_plain = all(unicodedata.category(each)[0] in "LMN" or each in NAME_MARKS for each in name)
    if not (is_plain and re.fullmatch(r"\w.{0,39}", name)):
        raise BadInputError("give a name of up to 40 letters and digits")
    return name


class _Handler(BaseHTTPRequestHandler):
    server: RatingServer

    def do_GET(self) -> None:
        if self._is_foreign():
            self.send_error(HTTPStatus.FORBIDDEN)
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
            return self.send_error(HTTPStatus.FORBIDDEN)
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
        host = self.headers.get("Host")
        return (
            host not in self.server.hosts
            or self.headers.get("Origin", f"http://{host}") != f"http://{host}"
            or self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        )

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
