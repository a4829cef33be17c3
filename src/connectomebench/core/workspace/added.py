"""The solvers that `score` and `serve` have added to a study. The study's own file is never changed."""

import fcntl
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from connectomebench.core.errors import BenchError
from connectomebench.core.files import replacing, sha256, write_json
from connectomebench.core.records import FORMAT
from connectomebench.core.study import SolverSpec
from connectomebench.core.workspace.stores import read_record


@dataclass(frozen=True)
class _Entries:
    solvers: list[dict[str, Any]]
    format: int = FORMAT


@dataclass(frozen=True)
class AddedSolvers:
    folder: Path

    def all(self) -> list[SolverSpec]:
        entries = (
            entry | {"file": str(self.folder / entry["file"])} if "file" in entry else entry for entry in self._read()
        )
        return list(map(SolverSpec.model_validate, entries))

    def add(self, spec: SolverSpec, file: Path | None = None) -> None:
        """It takes the place of one with its name. A file of answers is copied, so that its row outlasts it."""
        entry = spec.model_dump(mode="json", exclude_defaults=True)
        if file:
            entry["file"] = f"{sha256(file)[:8]}/{file.name}"
            with replacing(self.folder / entry["file"]) as draft:
                shutil.copyfile(file, draft)
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / ".lock").open("a") as lock:  # Two agents' servers may start at once.
            fcntl.flock(lock, fcntl.LOCK_EX)
            others = [old for old in self._read() if SolverSpec.model_validate(old).label.lower() != spec.label.lower()]
            write_json(self._path, _Entries([*others, entry]), indent=1)

    @property
    def _path(self) -> Path:
        return self.folder / "solvers.json"

    def _read(self) -> list[dict[str, Any]]:
        entries = read_record(self._path, _Entries)
        if entries is None and self._path.exists():
            raise BenchError(f"{self._path} is damaged; delete it and score those models again, which reuses replies")
        return entries.solvers if entries else []
