"""A trained scorer, and the text file that holds it."""

import json
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python
from scipy.special import expit

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest, require_file, write_json
from connectomebench.core.geometry import Point
from connectomebench.core.proofreading import SCORING
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.edits.joining import CachedScorer, Caution, Scorer
from connectomebench.proofread.graph.features import features
from connectomebench.proofread.learn.calibration import Calibration
from connectomebench.proofread.learn.trees import log_odds
from connectomebench.scoring.proofreading import NEVER, Assessment, Level

MAX_MODEL_BYTES = 200 * 10**6
MODEL_FORMAT = 3
LARGEST_NEURON = 0.05
"""Of the volume. In a small one, a piece of this size counts as a whole neuron, whatever training saw."""
LEAST_GAIN, GAIN_MARGIN = 0.1, 1.5
"""A piece may gain this share of a volume like the training's, or so many times the most that a true cell did."""


@dataclass(frozen=True)
class CellSizes:
    """What the training data's true cells were like."""

    typical_nm3: float
    """The size of the one that holds the median voxel."""
    most_gain: float
    """The most that one holds beyond its largest segment, as a share of its box."""
    box_nm3: float

    def caution(self, volume_nm3: float) -> Caution:
        # The largest cell's share falls as a volume grows, at least as fast as that of a sheet.
        share = max(LEAST_GAIN, GAIN_MARGIN * self.most_gain) * min(1, self.box_nm3 / volume_nm3) ** (1 / 3)
        return Caution(min(self.typical_nm3, LARGEST_NEURON * volume_nm3), share * volume_nm3)


UNKNOWN_CELLS = CellSizes(1e30, 0, 1e30)
"""For a scorer of version 1, which did not note them. The target's own size then sets both limits."""


@dataclass(frozen=True)
class CutModel:
    """What a scorer that was trained on supervoxels knows of cuts."""

    calibration: Calibration
    """For contacts inside a segment."""
    held_out: Assessment
    links: int
    """How many cuts the training data allowed."""


@dataclass(frozen=True)
class _Shared:
    """The fields of every version."""

    trained_on: str
    is_synthetic: bool
    voxel_nm: Point
    unit_nm: float
    greys: tuple[str, ...]
    held_out: Assessment
    trees: tuple[str, ...]
    """In LightGBM's own text, one model for each fold."""


@dataclass(frozen=True)
class Model(_Shared):
    calibration: Calibration
    cells: CellSizes
    membranes: dict[str, Point]
    """For each grey volume, the depths of its membranes."""
    cuts: CutModel | None = None
    fragment_trees: str | None = None
    """They propose cuts where there are no supervoxels. Only a study that can use them trains them."""
    scoring: int = SCORING
    checksum: str = ""
    """LightGBM may crash on a damaged model."""
    format: int = MODEL_FORMAT

    def scorer(self, calibration: Calibration) -> Scorer:
        mean = CachedScorer(lambda rows: np.mean([log_odds(trees, rows) for trees in self._boosters], axis=0))
        return lambda graph: calibration(mean(features(graph)), graph.smaller_nm3)

    def fragment_scorer(self) -> Scorer:
        if not self.fragment_trees:
            return self.scorer(self.calibration)
        cached = CachedScorer(partial(log_odds, _booster(self.fragment_trees)))
        return lambda graph: np.asarray(expit(cached(features(graph))))

    def with_untried_cuts(self) -> "Model":
        """It scores a contact inside a segment like any other. Only a check can earn its cuts a threshold."""
        before = self.held_out.before
        untried = Assessment(before, self.held_out.oracle, (Level(NEVER, 0, 0, 0, before),), ())
        return replace(self, cuts=CutModel(self.calibration, untried, 0))

    def save(self, path: Path) -> None:
        write_json(path, self._signed(), indent=1)

    @staticmethod
    def load(path: Path) -> "Model":
        require_file(path, MAX_MODEL_BYTES)
        model = read_record(path, Model, MODEL_FORMAT) or _migrated(path)
        if not model or model != model._signed():
            raise BadInputError(f"{path}: is damaged, or no model that proofread saved; copy it again, or use train_on")
        if model.scoring != SCORING:
            raise BadInputError(f"{path}: is from a release that measured contacts differently; train it again")
        return model

    def _signed(self) -> "Model":
        return replace(self, checksum=_checksum(replace(self, checksum="")))

    @cached_property
    def _boosters(self) -> list[Any]:
        return list(map(_booster, self.trees))


def _booster(text: str) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=text)


@dataclass(frozen=True)
class _Version1(_Shared):
    calibration: tuple[float, float]
    profile: dict[str, float]
    scoring: int
    checksum: str


def _checksum(*values: object) -> str:
    """A field that is None is left out, so that a scorer saved before there was such a field still fits its own."""
    return digest(*json.loads(json.dumps(to_jsonable_python(values)), object_hook=_without_none))


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _migrated(path: Path) -> Model | None:
    old = read_record(path, _Version1, MODEL_FORMAT)
    if not old or not old.profile:
        return None
    if old.checksum != _checksum(old.trees, old.calibration, old.unit_nm, old.greys, old.held_out):
        return None
    shared = {name: getattr(old, name) for name in _Shared.__dataclass_fields__}
    more: dict[str, Any] = {"calibration": Calibration(*old.calibration), "cells": UNKNOWN_CELLS, "membranes": {}}
    return Model(**shared, **more, scoring=old.scoring)._signed()
