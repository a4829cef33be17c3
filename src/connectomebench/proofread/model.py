"""A trained scorer, and the text file that holds it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest, require_file, write_json
from connectomebench.core.geometry import Point
from connectomebench.core.proofreading import SCORING, Assessment, ProofreadSpec
from connectomebench.core.records import FORMAT
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.features import features
from connectomebench.proofread.joining import Remembering, Scorer
from connectomebench.solvers.trees import log_odds

MAX_MODEL_BYTES = 200 * 10**6
NEVER = 2.0
"""A threshold that no probability reaches."""


@dataclass(frozen=True)
class Model:
    trained_on: str
    is_synthetic: bool
    voxel_nm: Point
    unit_nm: float
    greys: tuple[str, ...]
    profile: dict[str, float]
    """What its training data was like."""
    held_out: Assessment
    calibration: tuple[float, float]
    """The slope and intercept that turn the trees' mean log odds into true ones."""
    trees: tuple[str, ...]
    """In LightGBM's own text, one model for each fold."""
    scoring: int = SCORING
    checksum: str = ""
    """LightGBM may crash on a damaged model."""
    format: int = FORMAT

    def scorer(self) -> Scorer:
        slope, intercept = self.calibration
        mean = Remembering(lambda rows: np.mean([log_odds(trees, rows) for trees in self._boosters], axis=0))
        return lambda graph: expit(slope * mean(features(graph)) + intercept)

    def threshold(self, wanted: ProofreadSpec) -> float:
        held_out = self.held_out
        if wanted.threshold == "lowest-vi":
            levels = [held_out.at(NEVER), *held_out.levels]
            return min(levels, key=lambda level: level.variation.total).threshold
        precise = (level for level in held_out.levels if level.judged and 1 - level.wrong_share >= wanted.precision)
        return min((level.threshold for level in precise), default=NEVER)

    def save(self, path: Path) -> None:
        write_json(path, replace(self, checksum=self._checksum), indent=1)

    @classmethod
    def load(cls, path: Path) -> Self:
        require_file(path, MAX_MODEL_BYTES)
        model = read_record(path, cls)
        if not model or model.checksum != model._checksum:
            raise BadInputError(f"{path}: is damaged, or no model that proofread saved; copy it again, or use train_on")
        if model.scoring != SCORING:
            raise BadInputError(f"{path}: is from a release that measured contacts differently; train it again")
        return model

    @property
    def _checksum(self) -> str:
        return digest(self.trees, self.calibration, self.unit_nm, self.greys, self.held_out)

    @cached_property
    def _boosters(self) -> list[Any]:
        import lightgbm

        return [lightgbm.Booster(model_str=text) for text in self.trees]
