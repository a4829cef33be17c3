"""What a study wants proofread, and how far that has come. Nothing here opens a volume."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.files import digest, write
from connectomebench.core.proofreading import SCORING, Proofreading, ProofreadSpec
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.decisions import Decisions
from connectomebench.sources.volumes.recipe import FromVolumes
from connectomebench.sources.volumes.spec import VolumesSpec

if TYPE_CHECKING:
    import pandas as pd


def volumes_of(workspace: Workspace, name: str) -> FromVolumes:
    spec = workspace.study.dataset(name)
    assert isinstance(spec, VolumesSpec)  # The study has checked it.
    return FromVolumes(workspace, spec)


@dataclass
class Job:
    workspace: Workspace

    @property
    def wanted(self) -> ProofreadSpec:
        if not (study := self.workspace.study).proofread:
            raise BadInputError(
                f'{study.path}: has no [proofread] table; add one with train_on = ["..."] and datasets = ["..."]'
            )
        return study.proofread

    @cached_property
    def teachers(self) -> list[FromVolumes]:
        return [volumes_of(self.workspace, name) for name in dict.fromkeys(self.wanted.train_on)]

    @cached_property
    def targets(self) -> list[FromVolumes]:
        return [volumes_of(self.workspace, name) for name in dict.fromkeys(self.wanted.datasets)]

    @property
    def recipes(self) -> list[FromVolumes]:
        return [*self.teachers, *self.targets]

    @property
    def model_path(self) -> Path | None:
        return self.workspace.study.folder / Path(self.wanted.model).expanduser() if self.wanted.model else None

    def training_key(self, greys: Sequence[str] = ()) -> str:
        if path := self.model_path:
            return self.workspace.file_hash(path) if path.is_file() else ""
        names = self.wanted.datasets if self.wanted.learn_from_review else ()
        decided = [sorted(Decisions(self.workspace, name).verdicts().items()) for name in names]
        teachers = [(recipe.spec.name, recipe.content) for recipe in self.teachers]
        return digest(SCORING, self.workspace.study.seed, teachers, greys, decided)

    @property
    def key(self) -> str:
        targets = [(recipe.spec.name, recipe.content) for recipe in self.targets]
        return digest(self.training_key(), targets, self.wanted.precision, self.wanted.threshold)

    def finished(self) -> Proofreading | None:
        """Unless it is missing, or the study or its files have changed since."""
        done = read_record(self.workspace.proofreading, Proofreading)
        paths = [*map(self.workspace.ranking, self.wanted.datasets), *(p for r in self.recipes for p in r.paths())]
        is_there = all(map(Path.exists, paths)) and (self.model_path or self.workspace.scorer).exists()
        return done if done and is_there and done.key == self.key else None

    def save_ranking(self, dataset: str, ranked: "pd.DataFrame") -> None:
        self.workspace.proofreading.unlink(missing_ok=True)  # It would vouch for a ranking that is not its own.
        np.savez(file := io.BytesIO(), ranked.to_records(index=False))
        write(self.workspace.ranking(dataset), file.getvalue())

    def ranking(self, dataset: str) -> "pd.DataFrame":
        """A row for each join, by rank, with its places in voxels."""
        import pandas as pd

        try:
            with np.load(path := self.workspace.ranking(dataset)) as archive:
                return pd.DataFrame(archive["arr_0"])
        except (zipfile.BadZipFile, EOFError, ValueError):
            path.unlink()
            raise BenchError(f"{path} was damaged; run the same command again to make it anew") from None

    def queue(self, ranked: "pd.DataFrame") -> "pd.DataFrame":
        """In the order of review."""
        return (
            ranked if self.wanted.review == "rank" else ranked.sort_values("priority", ascending=False, kind="stable")
        )
