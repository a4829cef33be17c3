"""Serves the page on loopback, to that page alone."""

import json
import re
import sqlite3
from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.rating.sitting import Sitting
from connectomebench.tasks.questions import Picture

PAGE = Path(__file__).with_name("page.html")
MAX_BODY_BYTES = 2000
HEADERS = {
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Step(BaseModel):
    action: Literal["open", "answer", "undo"]
    rater: str | None
    """None for labelling segments, which belongs to no one person."""
    token: str = ""
    answer: str = ""


class RatingServer(ThreadingHTTPServer):
    def __init__(self, port: int, sitting_of: Callable[[str | None], Sitting]) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise BenchError(
                f"cannot listen on port {port} ({error.strerror}); choose another with PORT or --port"
            ) from None
        self._sitting_of, self._lock = cache(sitting_of), Lock()
        self.pictures: dict[str, Picture] = {}

    @property
    def hosts(self) -> list[str]:
        return [f"{name}:{self.server_port}" for name in ("127.0.0.1", "localhost")]

    def take(self, step: Step) -> dict[str, Any]:
        rater = None if step.rater is None else " ".join(step.rater.lower().split())
        if rater is not None and not re.fullmatch(r"\w[\w .'-]{0,39}", rater):
            raise BadInputError("give a name of up to 40 letters and digits")
        with self._lock:
            if step.action == "open":  # Segments labelled since then are new questions.
                self._sitting_of.cache_clear()
            sitting = self._sitting_of(rater)
            if step.action == "answer":
                sitting.answer(step.token, step.answer)
            elif step.action == "undo":
                sitting.undo(step.token)
            self.pictures |= {picture.key: picture for picture in sitting.question.pictures} if sitting.question else {}
            return sitting.state()


class _Handler(BaseHTTPRequestHandler):
    server: RatingServer

    def do_GET(self) -> None:
        if self._is_foreign():
            self.send_error(HTTPStatus.FORBIDDEN)
        elif self.path == "/":
            self._send(HTTPStatus.OK, "text/html; charset=utf-8", PAGE.read_bytes())
        elif picture := self.server.pictures.get(self.path.removeprefix("/pictures/")):
            self._send(HTTPStatus.OK, "image/png", picture.png())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        # Another site can send JSON only after asking, and OPTIONS is never answered.
        if self._is_foreign() or self.headers.get_content_type() != "application/json":
            return self.send_error(HTTPStatus.FORBIDDEN)
        length = self.headers.get("Content-Length", "")
        body = self.rfile.read(min(int(length) if length.isdecimal() else 0, MAX_BODY_BYTES))
        try:
            status, reply = HTTPStatus.OK, self.server.take(Step.model_validate_json(body))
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
