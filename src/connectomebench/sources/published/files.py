"""The dataset's files, from Hugging Face or from a copy."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

from connectomebench import machine
from connectomebench.errors import BadInputError, UnavailableError
from connectomebench.files import write
from connectomebench.hub import repository_revision
from connectomebench.study import Publication

ATTEMPTS = 4
MAX_FILE_BYTES = 100 * 10**6

T = TypeVar("T")


class AbsentError(Exception):
    """The dataset has no such file or folder."""


@dataclass(frozen=True)
class Files:
    folder: Path
    """The copy, or where downloads go."""
    repository: str = ""
    """Empty for a copy."""
    revision: str = ""

    @classmethod
    def known(cls, place: Publication, study_folder: Path, downloads: Path) -> "Files":
        """Asks nobody. The revision is the one that an earlier run settled on, if any has."""
        if place.folder:
            return cls(study_folder / Path(place.folder).expanduser())
        note = downloads / "revision"
        return cls(downloads, place.repository, note.read_text() if note.exists() else "")

    @classmethod
    def open(cls, place: Publication, study_folder: Path, downloads: Path) -> "Files":
        files = cls.known(place, study_folder, downloads)
        if files.repository:
            write(
                downloads / "revision",
                repository_revision(place.repository, "dataset", files.revision or place.revision),
            )
        elif not files.folder.is_dir():
            raise BadInputError(f"{files.folder}: no such folder; name a copy of {place.repository}")
        return cls.known(place, study_folder, downloads)

    @property
    def is_from_home(self) -> bool:
        return self.repository == Publication().repository and endpoint() == "https://huggingface.co"

    @property
    def is_from_loopback(self) -> bool:
        return bool(self.repository) and machine.is_loopback(endpoint())

    def where(self, name: str) -> str:
        return f"{self.repository or self.folder}/{name}"

    def read(self, name: str) -> bytes:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise BadInputError(f"{self.where('')}: expected a path inside the dataset, found {name}")
        path = self.folder / name
        if self.repository and not path.exists():
            from huggingface_hub import hf_hub_download

            self._patiently(partial(hf_hub_download, self.repository, name, local_dir=self.folder))
        if not path.is_file():
            raise AbsentError(name)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInputError(f"{self.where(name)}: expected at most {MAX_FILE_BYTES // 10**6} MB, found more")
        return path.read_bytes()

    def discard(self, name: str) -> None:
        """Drops a download that has been stored elsewhere, or was damaged. A user's copy is never touched."""
        if self.repository:
            (self.folder / name).unlink(missing_ok=True)

    def folders(self, parent: str) -> list[str]:
        if not self.repository:
            if not (self.folder / parent).is_dir():
                raise AbsentError(parent)
            return sorted(path.name for path in (self.folder / parent).glob("[!.]*") if path.is_dir())
        from huggingface_hub import list_repo_tree
        from huggingface_hub.hf_api import RepoFolder

        entries = self._patiently(lambda **where: list(list_repo_tree(self.repository, parent, **where)))
        return sorted(PurePosixPath(entry.path).name for entry in entries if isinstance(entry, RepoFolder))

    def _patiently(self, call: Callable[..., T]) -> T:
        from huggingface_hub.errors import RemoteEntryNotFoundError
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        for attempt in range(ATTEMPTS):
            try:
                return call(repo_type="dataset", revision=self.revision)
            except RemoteEntryNotFoundError:
                raise AbsentError from None
            except Exception as error:  # The client passes on the errors of its HTTP and storage libraries.
                if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
                    raise
                cause = type(error).__name__
                time.sleep(attempt)
        raise UnavailableError(f"the download of {self.repository} broke off ({cause}): run again to resume it")


def endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
