"""Stored records: files that can be made again, a disposable cache, and replies, which are never dropped."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.records import FORMAT, Reply, Status
from connectomebench.core.terminal import say

T = TypeVar("T")
K = TypeVar("K")

BATCH = 256

_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass
class _Versioned:
    """Read first, since a later format may not fit today's records at all."""

    format: int = FORMAT


def parse_record(text: str | bytes, kind: type[T]) -> T:
    record: T = _adapter(kind).validate_json(text)
    return record


def read_record(path: Path, kind: type[T], newest: int = FORMAT) -> T | None:
    """None if the file is absent or damaged, so that its stage makes it again."""
    try:
        text = path.read_bytes()
        require_known_format(path, parse_record(text, _Versioned).format, newest)
        return parse_record(text, kind)
    except (FileNotFoundError, ValidationError):
        return None


def require_known_format(path: Path, version: int, newest: int = FORMAT) -> None:
    if version > newest:
        raise BadInputError(f"{path}: has format {version}, from a later release; upgrade connectomebench")


def connect(path: Path, table: str, synchronous: str) -> sqlite3.Connection | None:
    """None if the file is damaged."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # No write-ahead log: it needs shared memory, which network disks and Docker Desktop's mounts lack.
    database = sqlite3.connect(path, timeout=60, check_same_thread=False)
    try:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        require_known_format(path, version)
        database.execute(f"PRAGMA synchronous = {synchronous}")
        if version == 0:
            database.executescript(f"CREATE TABLE IF NOT EXISTS {table}; PRAGMA user_version = {FORMAT}")
        return database if database.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok" else None
    except sqlite3.OperationalError:
        raise  # A full or read-only disk is no damage.
    except sqlite3.DatabaseError:
        return None


class Cache:
    """JSON values by key, for what is slow to work out again. Safe to share between threads."""

    TABLE = "cache (key TEXT PRIMARY KEY, value TEXT NOT NULL)"

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        while not (database := connect(path, self.TABLE, synchronous="OFF")):
            say(f"{path} was damaged, and is being rebuilt")
            path.unlink()
        self._database = database

    def get(self, key: str) -> str | None:
        with self._lock:
            row = self._database.execute("SELECT value FROM cache WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, entries: Iterable[tuple[str, str]]) -> None:
        with self._lock, self._database:
            self._database.executemany("REPLACE INTO cache VALUES (?, ?)", entries)

    def remember(self, key: str, compute: Callable[[], T]) -> T:
        if (text := self.get(key)) is None:
            text = json.dumps(compute())
            self.put([(key, text)])
        value: T = json.loads(text)
        return value

    def remember_all(
        self, kind: str, things: Mapping[str, K], compute: Callable[[list[K]], Iterable[T]]
    ) -> dict[str, T]:
        """A value for each thing, by its key. `compute` gets the things that have none yet."""
        texts = {key: self.get(f"{kind} {key}") for key in things}
        missing = [key for key, text in texts.items() if text is None]
        for start in range(0, len(missing), BATCH):
            keys = missing[start : start + BATCH]
            fresh = dict(zip(keys, map(json.dumps, compute([things[key] for key in keys])), strict=True))
            self.put((f"{kind} {key}", text) for key, text in fresh.items())
            texts |= fresh
        return {key: json.loads(text) for key, text in texts.items() if text}


class ReplyStore:
    """Replies by the key of their request. Each call to `put` is on disk when it returns."""

    TABLE = "replies (key TEXT PRIMARY KEY, text TEXT NOT NULL, status TEXT NOT NULL, confidence REAL)"

    def __init__(self, path: Path) -> None:
        if not (database := connect(path, self.TABLE, synchronous="NORMAL")):
            raise BenchError(
                f"{path} is damaged. It holds replies that may have cost money, so it is left as it is: "
                "restore a copy, salvage it with sqlite3's .recover, or move it away to ask everything again"
            )
        self._database = database

    def find(self, keys: Sequence[str]) -> dict[str, Reply]:
        """In the order in which they were stored."""
        query = "SELECT * FROM replies WHERE key IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        rows = self._database.execute(query, (json.dumps(keys),))
        return {key: Reply(text, Status(status), confidence) for key, text, status, confidence in rows}

    def remove(self, key: str) -> None:
        with self._database:
            self._database.execute("DELETE FROM replies WHERE key = ?", (key,))

    def put(self, replies: Iterable[tuple[str, Reply]]) -> None:
        # JSON can carry half a surrogate pair, which SQLite refuses.
        rows = (
            (key, reply.text.encode(errors="replace").decode(), reply.status.value, reply.confidence)
            for key, reply in replies
        )
        with self._database:
            self._database.executemany("REPLACE INTO replies VALUES (?, ?, ?, ?)", rows)
