"""What a study wants proofread, and how far that has come. Nothing here opens a volume."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.proofreading import SCORING, ProofreadSpec
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.decisions.votes import Decisions
from connectomebench.scoring.proofreading import Proofreading
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.spec import VolumesSpec

RULES = 8
"""Raise this when the same inputs would give another scorer or ranking."""


def volumes_of(workspace: Workspace, name: str) -> FromVolumes:
    spec = workspace.study.dataset(name)
    assert isinstance(spec, VolumesSpec)  # The study has checked it.
    return FromVolumes(workspace, spec)


@dataclass
class ProofreadJob:
    workspace: Workspace

    @property
    def wanted(self) -> ProofreadSpec:
        if not (study := self.workspace.study).proofread:
            raise BadInputError(
                f'{study.path}: has no [proofread] table; add one with train_on = ["..."] and datasets = ["..."]'
            )
        return study.proofread

    @cached_property
    def training_sets(self) -> list[FromVolumes]:
        return [volumes_of(self.workspace, name) for name in dict.fromkeys(self.wanted.train_on)]

    @cached_property
    def targets(self) -> list[FromVolumes]:
        return [volumes_of(self.workspace, name) for name in dict.fromkeys(self.wanted.datasets)]

    @property
    def recipes(self) -> list[FromVolumes]:
        return [*self.training_sets, *self.targets]

    @property
    def model_path(self) -> Path | None:
        return self.workspace.study.resolve(self.wanted.model) if self.wanted.model else None

    @property
    def training_key(self) -> str:
        if path := self.model_path:
            return self.workspace.file_hash(path) if path.is_file() else ""
        return digest(SCORING, RULES, self.workspace.study.seed, [(r.spec.name, r.content) for r in self.training_sets])

    @property
    def key(self) -> str:
        targets = [(recipe.spec.name, recipe.content) for recipe in self.targets]
        wanted = self.wanted.model_dump(
            include={"precision", "threshold", "learn_from_review", "review", "propose_cuts"}
        )
        people = [(recipe.spec.name, recipe.people_content) for recipe in self.targets if recipe.spec.people]
        return digest(RULES, self.training_key, targets, wanted, *people)

    @property
    def to_learn(self) -> str:
        return digest(Decisions(self.workspace).all()) if self.wanted.learn_from_review else ""

    def finished(self) -> Proofreading | None:
        """Unless it is missing, or the study or its files have changed since. Later decisions leave it valid."""
        if not (done := read_record(self.workspace.proofreading, Proofreading)):
            return None
        paths = [self.workspace.ranking(outcome.boxes[0], done.run) for outcome in done.outcomes]
        paths += [self.model_path or self.workspace.scorer, *(path for r in self.recipes for path in r.paths())]
        return done if all(map(Path.exists, paths)) and done.key == self.key else None

    def is_due(self) -> bool:
        return not (done := self.finished()) or done.learned != self.to_learn
