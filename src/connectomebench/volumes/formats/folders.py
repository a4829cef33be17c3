"""The folders of chunked formats, on a disk, a server or in a bucket. A refused request is an error."""

import json
import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from connectomebench.core import machine
from connectomebench.volumes.formats.stored import choose_array
from connectomebench.volumes.references import Reference

CONTEXT = {
    "cache_pool": {"total_bytes_limit": 6 * 10**7},
    "data_copy_concurrency": {"limit": 1},
    **{f"{service}_request_retries": {"max_retries": 3} for service in ("http", "gcs", "s3")},
}
SILENCE_S = 15
"""How long a server may send nothing before a request is tried again."""
DEEPEST = 4
"""How far down a group's arrays are looked for."""
HIGHEST = 2
"""How far above a folder without a suffix its group is looked for."""


@dataclass(frozen=True)
class Folder:
    place: str
    """A whole path, or a URL."""
    top: str
    """The one that the study names. What lies above it may be closed to the user, or be no group."""

    @classmethod
    def of(cls, reference: Reference) -> "Folder":
        place = machine.seen_from_here(str(reference.location).rstrip("/"))
        if place.startswith("gs://"):
            _use_cloud_volumes_key(place.split("/")[2])
        return cls(place, place) / reference.key

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.place}/{posixpath.normpath(name)}".removesuffix("/."), self.top)

    @property
    def name(self) -> str:
        return posixpath.basename(self.place)

    @property
    def parents(self) -> list["Folder"]:
        """Those that may be its groups, the nearest first."""
        parts, above = self.place.split("/"), 0 if self.top.lower().endswith((".zarr", ".n5")) else HIGHEST
        least = max(self.top.count("/") + 1 - above, 3 if "://" in self.place else 2)
        return [Folder("/".join(parts[:length]), self.top) for length in range(len(parts) - 1, least - 1, -1)]

    @property
    def spec(self) -> str | dict[str, str]:
        """As tensorstore names it."""
        return f"{self.place}/" if "://" in self.place else {"driver": "file", "path": f"{self.place}/"}

    @cached_property
    def _files(self) -> Any:
        import tensorstore

        return tensorstore.KvStore.open(self.spec, context=context()).result()

    def read(self, name: str, part: slice = slice(None)) -> bytes | None:
        found = self._files.read(name, byte_range=part).result()
        if found.state == "value":
            return bytes(found.value)
        if "://" not in self.place and Path(self.place, name).is_symlink():
            raise ValueError(f"{name} is a link to a file that is not there")
        return None

    def json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        with suppress(*() if self.place.startswith(self.top) else (ValueError, TypeError)):
            return dict(json.loads(self.read(name) or "{}"))
        return {}


def find_volume(reference: Reference, is_volume: Callable[[Folder], object]) -> Folder:
    """The folder that the study names, or the one volume within it."""
    if is_volume(named := Folder.of(reference)):
        return named
    if isinstance(reference.location, str):
        raise reference.error("is no array, nor a group of scales; end the URL with the array's name")
    root, top = reference.location, Folder(named.top, named.top)

    def volumes(folder: Path, depth: int) -> Iterator[str]:
        for child in sorted(path for path in folder.iterdir() if path.is_dir()):
            if is_volume(top / (name := child.relative_to(root).as_posix())):
                yield name
            elif depth:
                yield from volumes(child, depth - 1)

    return top / choose_array(reference, list(volumes(root, DEEPEST)))


@cache
def context() -> Any:
    import tensorstore

    # By default it waits for a silent server for ever. A slow one is still waited for.
    os.environ.setdefault("TENSORSTORE_CURL_LOW_SPEED_TIME_SECONDS", str(SILENCE_S))
    os.environ.setdefault("TENSORSTORE_CURL_LOW_SPEED_LIMIT_BYTES", "1")
    return tensorstore.Context(CONTEXT)


def _use_cloud_volumes_key(bucket: str) -> None:
    """Many labs keep theirs there, where Google's own search does not look."""
    secrets = Path(os.environ.get("CLOUD_VOLUME_DIR", "~/.cloudvolume")).expanduser() / "secrets"
    for key in filter(Path.is_file, (secrets / f"{bucket}-google-secret.json", secrets / "google-secret.json")):
        os.environ.setdefault("GOOGLE_APPLICATION_CREDENTIALS", str(key))
