"""Files that can be made again, which workers on several machines can share. A damaged one counts as absent."""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from connectomebench.core.files import digest, digest_bytes, replacing, write

if TYPE_CHECKING:
    import pandas as pd

Arrays = dict[str, NDArray[Any]]
T = TypeVar("T")


def save_arrays(path: Path, arrays: Mapping[str, ArrayLike]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Arrays | None:
    """None if the file is absent or damaged."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            if archive.testzip():  # NumPy would parse an array's header before its checksum is known.
                return None
            return dict(np.lib.npyio.NpzFile(file))
    except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError, RuntimeError):
        return None


def save_table(path: Path, table: "pd.DataFrame") -> None:
    import pyarrow as pa

    columns = pa.table({name: table[name].to_numpy() for name in sorted(table)})
    with replacing(path) as draft, pa.ipc.new_file(draft, columns.schema) as writer:
        writer.write_table(columns)


def map_table(path: Path) -> "pd.DataFrame | None":
    """It is mapped, not read, so a worker holds only the rows that it uses. None if it is absent or cut short."""
    import pandas as pd
    import pyarrow as pa

    try:
        columns = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
    return pd.DataFrame({name: columns[name].to_numpy() for name in columns.column_names}, copy=False)


def path_by_key(folder: Path, key: str, suffix: str = "") -> Path:
    """In a subfolder, so that no folder has too many files."""
    return folder / key[:2] / f"{key}{suffix}"


@dataclass(frozen=True)
class FileCache:
    folder: Path

    def get(self, *key: object) -> bytes | None:
        path = path_by_key(self.folder, digest(*key))
        checksum, _, data = (path.read_bytes() if path.exists() else b"").partition(b"\n")
        return data if digest_bytes(data).encode() == checksum else None

    def put(self, data: bytes, *key: object) -> None:
        write(path_by_key(self.folder, digest(*key)), digest_bytes(data).encode() + b"\n" + data)

    def remember(self, compute: Callable[[], T], *key: object) -> T:
        """For a JSON value."""
        if (data := self.get(*key)) is None:
            data = json.dumps(compute()).encode()
            self.put(data, *key)
        value: T = json.loads(data)
        return value
