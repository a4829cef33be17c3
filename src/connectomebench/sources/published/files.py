"""The dataset's files, from Hugging Face or from a copy."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import digest, write
from connectomebench.core.hub import repository_revision
from connectomebench.core.retries import (
    ATTEMPTS,
    RATE_LIMITED_ATTEMPTS,
    Failure,
    is_passing,
    persist,
    quoted,
    retry_after_s,
)
from connectomebench.core.terminal import say
from connectomebench.core.workspace import Workspace
from connectomebench.sources.published.spec import Publication
from connectomebench.sources.segmentation import DamagedError, RejectedError

MAX_FILE_BYTES = 100 * 10**6
MAX_NAME_BYTES = 200
TIMEOUT_S = 60
WINDOW_S, REQUESTS_IN_WINDOW, REQUESTS_WITH_TOKEN = 300, 3000, 5000
"""Hugging Face's limit on downloads."""
HOME = "https://huggingface.co"
PAUSE_NOTED = "pause-noted"
RANGES = ".parts"

T = TypeVar("T")


class AbsentError(BadInputError):
    """The dataset has no such file or folder."""


class _ServerFailure(Failure):
    """Hugging Face answers, but not with this file."""


@dataclass(frozen=True)
class Files:
    folder: Path
    """The copy, or where downloads go."""
    repository: str = ""
    """Empty for a copy."""
    revision: str = ""

    @classmethod
    def known(cls, place: Publication, workspace: Workspace) -> "Files":
        """Asks nobody. The revision is the one that an earlier run settled on, if any has."""
        if place.folder:
            return cls(workspace.study.resolve(place.folder))
        downloads = workspace.scratch("published", digest(endpoint(), place.repository, place.revision))
        note = downloads / "revision"
        return cls(downloads, place.repository, note.read_text() if note.exists() else "")

    @classmethod
    def open(cls, place: Publication, workspace: Workspace) -> "Files":
        files = cls.known(place, workspace)
        if files.repository:
            revision = repository_revision(place.repository, "dataset", files.revision or place.revision)
            write(files.folder / "revision", revision)
            (files.folder / PAUSE_NOTED).unlink(missing_ok=True)
        elif not files.folder.is_dir():
            raise BadInputError(f"{files.folder}: no such folder; name a copy of {place.repository}")
        return cls.known(place, workspace)

    @property
    def is_from_home(self) -> bool:
        return self.repository == Publication().repository and endpoint() == HOME

    @property
    def is_from_loopback(self) -> bool:
        return bool(self.repository) and machine.is_loopback(endpoint())

    def where(self, name: str) -> str:
        return f"{self.repository or self.folder}/{name}"

    def fetched(self, name: str) -> Path:
        path = self._inside(name)
        if self.repository and not path.exists():
            write(path, self._patiently(name, self._download))
        if not path.is_file():
            raise self._absent(name)
        return path

    def size(self, name: str) -> int:
        self._inside(name)
        return self._patiently(name, self._ask_size) if self.repository else self.fetched(name).stat().st_size

    def read_range(self, name: str, start: int, end: int) -> bytes:
        """Without the byte at `end`. Each range is downloaded once."""
        if not self.repository:
            with self.fetched(name).open("rb") as file:
                file.seek(start)
                return file.read(end - start)
        path = self._inside(f"{name}{RANGES}") / f"{start}-{end}"
        if not path.exists():
            write(path, self._patiently(name, partial(self._download_range, start, end)))
        return path.read_bytes()

    def _inside(self, name: str) -> Path:
        parts = PurePosixPath(name).parts
        if name.startswith("/") or any(
            part == ".." or "\0" in part or len(part.encode()) > MAX_NAME_BYTES for part in parts
        ):
            raise DamagedError(f"{self.where('')}: expected a path inside the dataset, found {name}")
        return self.folder / name

    def read(self, name: str) -> bytes:
        path = self.fetched(name)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DamagedError(f"{self.where(name)}: expected at most {MAX_FILE_BYTES // 10**6} MB, found more")
        return path.read_bytes()

    def discard(self, name: str) -> None:
        """Drops a download that has been stored elsewhere, or was damaged. A user's copy is never touched."""
        if self.repository:
            (self.folder / name).unlink(missing_ok=True)
            shutil.rmtree(self._inside(f"{name}{RANGES}"), ignore_errors=True)

    def folders(self, parent: str) -> list[str]:
        if self.repository:
            return sorted(self._patiently(parent, self._list))
        if not (self.folder / parent).is_dir():
            raise self._absent(parent)
        return sorted(path.name for path in (self.folder / parent).glob("[!.]*") if path.is_dir())

    def _download(self, name: str) -> bytes:
        """One request, where hf_hub_download makes two: their number is what limits the pace."""
        return bytes(self._get(name).content)

    def _ask_size(self, name: str) -> int:
        response = self._get(name, Range="bytes=0-0")
        return int(response.headers.get("Content-Range", f"/{len(response.content)}").rpartition("/")[2])

    def _download_range(self, start: int, end: int, name: str) -> bytes:
        response = self._get(name, Range=f"bytes={start}-{end - 1}")
        is_partial = response.status_code == HTTPStatus.PARTIAL_CONTENT  # A mirror may send the whole file.
        return bytes(response.content if is_partial else response.content[start:end])

    def _get(self, name: str, **headers: str) -> Any:
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers

        url = hf_hub_url(self.repository, name, repo_type="dataset", revision=self.revision, endpoint=endpoint())
        headers |= build_hf_headers()
        return get_session().get(url, headers=headers, follow_redirects=True, timeout=TIMEOUT_S).raise_for_status()

    def _list(self, parent: str) -> list[str]:
        from huggingface_hub import HfApi, RepoFolder

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It would print a raw line for each retry.
        entries = HfApi(endpoint()).list_repo_tree(self.repository, parent, repo_type="dataset", revision=self.revision)
        return [PurePosixPath(entry.path).name for entry in entries if isinstance(entry, RepoFolder)]

    def _patiently(self, name: str, fetch: Callable[[str], T]) -> T:
        from httpx2 import HTTPError

        def attempt() -> T:
            try:
                return fetch(name)
            except HTTPError as error:
                response = getattr(error, "response", None)
                raise Failure(type(error).__name__) if response is None else self._refusal(name, response) from None

        try:
            return persist(attempt)
        except _ServerFailure as failure:
            raise RejectedError(f"{self.where(name)}: Hugging Face answers {failure.text}") from None
        except Failure as failure:
            raise UnavailableError(
                f"the download of {self.repository} broke off ({failure.text}): run again to resume it"
            ) from None

    def _refusal(self, name: str, response: Any) -> Exception:
        from huggingface_hub.utils import parse_ratelimit_headers

        status = response.status_code
        text = f"HTTP {status}: {quoted(response.text)}"
        if status == 404:
            return self._absent(name)
        if status == 429:
            self._note_pause()
            limit = parse_ratelimit_headers(response.headers)
            wait_s = limit.reset_in_seconds + 1 if limit else retry_after_s(response.headers)
            return Failure(text, 2 * RATE_LIMITED_ATTEMPTS, wait_s)
        return _ServerFailure(text, ATTEMPTS if is_passing(status) else 1)

    def _note_pause(self) -> None:
        """Once for all workers: whichever makes the file speaks."""
        with suppress(FileExistsError):
            (self.folder / PAUSE_NOTED).touch(exist_ok=False)
            hint = "" if machine.is_set("HF_TOKEN") else " With a free token in HF_TOKEN it allows more."
            say(f"  Hugging Face limits downloads by the five minutes, so this waits now and then, and goes on.{hint}")

    def _absent(self, name: str) -> AbsentError:
        return AbsentError(f"{self.where(name)}: expected it in the dataset, found none")


def download_seconds(files: int) -> float:
    """As fast as Hugging Face allows."""
    return files * WINDOW_S / (REQUESTS_WITH_TOKEN if machine.is_set("HF_TOKEN") else REQUESTS_IN_WINDOW)


def endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or HOME).rstrip("/")
