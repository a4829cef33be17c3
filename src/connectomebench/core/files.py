"""Hashing, and writing so that a kill never leaves half a file."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic_core import to_json, to_jsonable_python

from connectomebench.core.errors import BadInputError, BenchError

NEARLY_FULL_BYTES = 10**7
DRAFTS = f".draft-{8 * '[0-9a-f]'}-*"


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest(*values: object) -> str:
    """A key for JSON-like values and records, the same on every machine."""
    return digest_bytes(json.dumps(to_jsonable_python(values), sort_keys=True).encode())


def seeded(*values: object) -> int:
    """A number to sort or seed by. It depends on these values alone, never on the order of work."""
    return int(digest_bytes("\0".join(map(str, values)).encode())[:15], 16)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def whole_path(path: Path) -> Path:
    """From the root, and without "..", which some libraries refuse. Links after the last of those stay links."""
    parts = path.expanduser().absolute().parts
    end = max((number + 1 for number, part in enumerate(parts) if part == ".."), default=0)
    return Path(*parts[:end]).resolve().joinpath(*parts[end:])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft path that takes the place of `path` only once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}-{path.name}")
    with _locked(path.parent, fcntl.LOCK_SH):
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Those of killed runs. A living writer holds a lock on its draft's folder."""
    for draft in folder.rglob(DRAFTS):
        with suppress(OSError), _locked(draft.parent, fcntl.LOCK_EX | fcntl.LOCK_NB):
            draft.unlink()


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def is_disk_full(folder: Path, error: Exception) -> bool:
    """Libraries tell of a full disk in many ways, and none names it."""
    is_told = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return is_told or (folder.exists() and shutil.disk_usage(folder).free < NEARLY_FULL_BYTES)


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        if not is_disk_full(folder, error):
            raise
        raise BenchError(
            f"the disk that holds {folder} is full, or over a quota ({error}). Finished work is kept: "
            "make room, and run the same command again"
        ) from None


def write(path: Path, data: bytes | str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data.encode() if isinstance(data, str) else data)


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    write(path, to_json(value, indent=indent))


def require_file(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise BadInputError(f"{path}: no such file")
    if path.stat().st_size > max_bytes:
        raise BadInputError(f"{path}: larger than the limit of {max_bytes // 10**6} MB for this kind of file")


def read_text(path: Path, max_bytes: int, errors: str = "strict") -> str:
    """A user's text file, with or without the mark that Windows programs put in front."""
    require_file(path, max_bytes)
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError:
        raise BadInputError(f"{path}: not UTF-8 text; save it again with the encoding UTF-8") from None
