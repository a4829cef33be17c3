"""Makes files of arrays from public originals, which are downloaded or taken from a mirror."""

import hashlib
import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import replacing, sha256
from connectomebench.core.retries import Failure, persist
from connectomebench.core.terminal import progress

MIRROR = "CONNECTOMEBENCH_MIRROR"
MIRROR_DEPTH = 3
"""How many levels of its subfolders are searched."""
HOST = "https://raw.githubusercontent.com"
TIMEOUT_S, ATTEMPTS, AT_ONCE = 30, 3, 8
MOST_ARRAY_BYTES = 10**8

Arrays = Mapping[str, NDArray[Any]]


class DamagedOriginalError(Exception):
    """The message says how."""


@dataclass(frozen=True)
class Original:
    """A file at a fixed commit of a GitHub repository."""

    place: str
    name: str
    checksum: str | None = None
    """A slice has none, and is checked as part of its stack."""

    @property
    def url(self) -> str:
        return f"{HOST}/{self.place}/{self.name}"


@dataclass(frozen=True)
class Download:
    """An npz file whose arrays have one shape, in z, y, x order."""

    name: str
    shape: tuple[int, int, int]
    checksums: Mapping[str, str]
    """The sha256 of each array's bytes."""
    originals: Sequence[Original]
    convert: Callable[[Sequence[Path]], Arrays]

    def provide(self, folder: Path) -> None:
        """Unless the folder has it. Each original that has arrived is kept, so an interrupted download continues."""
        if (folder / self.name).exists():
            return
        mirror = Mirror(os.environ.get(MIRROR, ""))
        arrays = next(filter(None, map(self._read_copy, mirror.find(self.name))), None) or self._made(folder, mirror)
        with replacing(folder / self.name) as draft:
            np.savez_compressed(draft, allow_pickle=False, **arrays)

    def _read_copy(self, path: Path) -> Arrays | None:
        """None for another file of the same name, such as another tissue's EM."""
        try:
            with zipfile.ZipFile(path) as archive:
                members = {name: archive.getinfo(f"{name}.npy") for name in self.checksums}
                if any(member.file_size > MOST_ARRAY_BYTES for member in members.values()):
                    return None
                arrays = {name: np.lib.format.read_array(archive.open(member)) for name, member in members.items()}
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            return None
        return arrays if self._is_published(arrays) else None

    def _made(self, folder: Path, mirror: "Mirror") -> Arrays:
        paths = {original: mirror.original(original) for original in self.originals}
        fetched = self._fetch([original for original, path in paths.items() if not path], folder, mirror)
        try:
            arrays = self.convert([path or fetched[original] for original, path in paths.items()])
            if not self._is_published(arrays):
                raise DamagedOriginalError("together they do not have the published checksum")
        except DamagedOriginalError as fault:
            for path in fetched.values():
                path.unlink(missing_ok=True)
            problem = f"cannot make {self.name} from {self._originals_named}: {fault}"
            if any(paths.values()):
                raise BadInputError(f"{problem}; download those in {mirror.folder} again") from None
            raise UnavailableError(f"{problem}; run the same command to download them again") from None
        return arrays

    def _fetch(self, wanted: Sequence[Original], folder: Path, mirror: "Mirror") -> dict[Original, Path]:
        fetched = {}
        label = f"{folder.name}/{self.name}, downloads"
        with progress(label, len(wanted)) as advance, ThreadPoolExecutor(AT_ONCE) as pool:
            paths = pool.map(partial(_download, folder), wanted)  # A failure cancels those that have not begun.
            for original in wanted:
                try:
                    fetched[original] = next(paths)
                except Failure as failure:
                    lack = f"{MIRROR} is {mirror.folder}, which lacks {original.name}; " if mirror.folder else ""
                    raise UnavailableError(
                        f"{lack}cannot download {original.url} ({failure.text}). Without a route to it, put "
                        f"{self._originals_named}, or the {self.name} of an earlier run, in a folder and name that "
                        f"in {MIRROR}"
                    ) from None
                advance(1)
        return fetched

    def _is_published(self, arrays: Arrays) -> bool:
        return all(
            arrays[name].shape == self.shape
            and arrays[name].dtype.kind == "u"
            and hashlib.sha256(arrays[name].tobytes()).hexdigest() == checksum
            for name, checksum in self.checksums.items()
        )

    @property
    def _originals_named(self) -> str:
        names = [original.name for original in self.originals]
        return ", ".join(names) if self.originals[0].checksum else f"{names[0]} to {names[-1]}"


@dataclass(frozen=True)
class Mirror:
    """The user's own copies, in one folder or in its subfolders."""

    folder: str
    """Empty if there is none."""

    def find(self, name: str) -> list[Path]:
        return self._files.get(name, [])

    def original(self, original: Original) -> Path | None:
        copies = self.find(original.name)
        sound = next((path for path in copies if not original.checksum or sha256(path) == original.checksum), None)
        if copies and not sound:
            raise BadInputError(
                f"{copies[0]} does not have the published checksum {original.checksum}; download it again"
            )
        return sound

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """By name, those nearest the top first."""
        if not self.folder:
            return {}
        top, files = Path(self.folder).expanduser(), defaultdict(list)
        if not top.is_dir():
            raise BadInputError(f"{MIRROR} is {self.folder}, which is no folder; correct it or unset it")
        for depth in range(MIRROR_DEPTH + 1):
            for path in filter(os.path.isfile, sorted(top.glob("*/" * depth + "*"))):
                files[path.name].append(path)
        return files


def read_slice(path: Path, side: int) -> NDArray[np.uint8]:
    from PIL import Image

    try:
        with Image.open(path, formats=("PNG", "TIFF")) as picture:
            if (picture.mode, picture.size) == ("L", (side, side)):
                return np.asarray(picture)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise DamagedOriginalError(f"{path.name} is damaged, or is no picture") from None
    raise DamagedOriginalError(f"{path.name} is no grey picture of {side} x {side} pixels")


def _download(folder: Path, original: Original) -> Path:
    import pooch
    from requests import HTTPError, RequestException

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_S)
    folder.mkdir(parents=True, exist_ok=True)  # In pooch, two threads can collide over this.

    def attempt() -> Path:
        try:
            return Path(pooch.retrieve(original.url, original.checksum, original.name, folder, downloader=downloader))
        except HTTPError as error:
            raise Failure(f"HTTP {error.response.status_code}", ATTEMPTS) from None
        except RequestException as error:
            raise Failure(type(error).__name__, ATTEMPTS) from None
        except ValueError:
            raise Failure("what came does not have the published checksum", ATTEMPTS) from None

    return persist(attempt)
