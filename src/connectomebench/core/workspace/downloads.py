"""Downloads kept as files, which workers on several machines can share."""

from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.files import digest_bytes, write


@dataclass(frozen=True)
class Downloads:
    folder: Path

    def get(self, key: str) -> bytes | None:
        """None if it is absent or damaged, so that it is fetched again."""
        path = self.folder / key[:2] / key
        checksum, _, data = (path.read_bytes() if path.exists() else b"").partition(b"\n")
        return data if digest_bytes(data).encode() == checksum else None

    def put(self, key: str, data: bytes) -> None:
        write(self.folder / key[:2] / key, digest_bytes(data).encode() + b"\n" + data)
