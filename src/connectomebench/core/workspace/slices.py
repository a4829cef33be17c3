"""The EM pictures, stored once each under the key of their content."""

from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.errors import BenchError
from connectomebench.core.files import digest_bytes, write
from connectomebench.core.workspace.cached_files import path_by_key


@dataclass(frozen=True)
class SliceStore:
    folder: Path

    def add(self, png: bytes) -> str:
        key = digest_bytes(png)
        write(self.path(key), png)
        return key

    def has(self, key: str) -> bool:
        return self.path(key).exists()

    def read(self, key: str) -> bytes:
        path = self.path(key)
        png = path.read_bytes() if path.exists() else b""
        if digest_bytes(png) != key:
            path.unlink(missing_ok=True)
            raise BenchError(f"{path} was damaged or missing; run the same command again to make it anew")
        return png

    def path(self, key: str) -> Path:
        return path_by_key(self.folder, key, ".png")
