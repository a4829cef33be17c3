"""An HTTP server on loopback that can be slow, and fail on purpose."""

import gzip
import json
import random
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, RLock, Thread
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response(Exception):  # noqa: N818
    """Returned, or raised from deep inside a route."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_short: bool = False


DROP = Response()


def route(method, pattern):
    def mark(function):
        function.route = (method, pattern)
        return function

    return mark


class Standin:
    failures = (Response({"message": "injected"}, 500), Response({"message": "injected"}, 503), DROP)

    def __init__(self, latency_s=0.0, failure_rate=0.0, port=0):
        self.latency_s, self.failure_rate = latency_s, failure_rate
        self.intercept = lambda request: None
        self.calls, self.bytes_sent, self.in_flight, self.most_in_flight = Counter(), 0, 0, 0
        self.lock, self._counting, self._random = RLock(), Lock(), random.Random(0)
        self._routes = [getattr(self, name) for name in dir(type(self)) if hasattr(getattr(type(self), name), "route")]
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.intercept = lambda request: DROP
        self._server.shutdown()
        self._server.server_close()

    def respond(self, request):
        with self._counting:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            failure = self._random.choice(self.failures) if self._random.random() < self.failure_rate else None
        try:
            time.sleep(self.latency_s)
            return self.intercept(request) or (self.fail(request, failure) if failure else self.dispatch(request))
        finally:
            with self._counting:
                self.in_flight -= 1

    def fail(self, request, failure):
        return failure

    def dispatch(self, request):
        for handler in self._routes:
            method, pattern = handler.route
            if request.method in method.split() and (match := re.fullmatch(pattern, request.path)):
                with self._counting:
                    self.calls[handler.__name__] += 1
                try:
                    answer = handler(request, *match.groups())
                except Response as response:
                    return response
                return answer if isinstance(answer, Response) else Response(answer)
        return Response({"message": f"no route {request.method} {request.path}"}, 404)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        import sys

        if not isinstance(sys.exception(), ConnectionError):  # Tests kill their clients.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, body)
        response = self.server.standin.respond(request)
        self.close_connection = response is DROP or response.cut_short
        if response is DROP:
            return
        data = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(data)} | response.headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.standin.bytes_sent += len(data)
            self.wfile.write(data[: len(data) // 2] if response.cut_short else data)

    do_GET = do_POST = do_HEAD = serve  # noqa: N815

    def log_message(self, *_):
        pass
