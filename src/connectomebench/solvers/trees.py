"""Gradient-boosted trees on the features of a contact: the proofreader's scorer, and the `proofreader` solver."""

import ctypes
import platform
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from connectomebench.core.proofreading import SCORING
from connectomebench.core.records import NO, YES, Reply
from connectomebench.solvers.base import Context, Estimate, Learner, Training, Workload
from connectomebench.tasks.questions import Question

ROUNDS = 400
SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.07,
    "extra_trees": True,
    "feature_fraction": 0.3,
    "lambda_l2": 5,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # Its threads crawl when the cores are shared. Models are trained side by side instead.
    "verbose": -1,
}
LEAF_SIZES = (3, 30)
SECONDS_TO_FIT = 3


@cache
def missing_openmp() -> str:
    """What to install, if LightGBM does not load. Its wheels rely on the system's OpenMP."""
    try:
        package = Path(getattr(find_spec("lightgbm"), "origin", "")).parent
        if library := next(package.glob("lib/lib_lightgbm.*"), None):
            ctypes.cdll.LoadLibrary(str(library))  # The import takes over a second, which every plan would pay.
        else:
            import lightgbm  # noqa: F401
    except OSError:
        if platform.system() == "Darwin":
            return "LightGBM needs OpenMP: run brew install libomp"
        return "LightGBM needs OpenMP: run apt-get install libgomp1, or dnf install libgomp"
    return ""


def fitted(features: ArrayLike, is_join: ArrayLike, weights: ArrayLike | None, seed: int, rounds: int = ROUNDS) -> Any:
    import lightgbm

    leaf = int(np.clip(np.size(is_join) // 40, *LEAF_SIZES))
    examples = lightgbm.Dataset(np.asarray(features), np.asarray(is_join), weight=weights)
    return lightgbm.train(SETTINGS | {"min_data_in_leaf": leaf, "seed": seed % 2**31}, examples, rounds)


def log_odds(trees: Any, features: ArrayLike) -> NDArray[np.float64]:
    rows = np.asarray(features)
    return np.asarray(trees.predict(rows, raw_score=True, num_threads=1) if len(rows) else [], float)


class Proofreader(Learner):
    """A choice is made by scoring each option alone."""

    described_as: ClassVar[str] = (
        "a classifier that reads the voxels and neighbours at the contact in place of pictures"
    )
    version: ClassVar[int] = SCORING + 1
    reads_features: ClassVar[bool] = True

    def obstacle(self) -> str:
        return missing_openmp()

    def estimate(self, workload: Workload) -> Estimate:
        return Estimate(seconds=SECONDS_TO_FIT)

    def predict(self, training: Training, questions: Sequence[Question], context: Context) -> list[Reply]:
        # Both orders of a choice show the same options, which must not count twice.
        taught = {
            option.pictures: (option.features(), example.answer == str(number))
            for example in training.examples
            for number, option in enumerate(example.question.options, 1)
        }
        features, is_join = zip(*taught.values(), strict=True)
        names = [name for name in features[0] if name in questions[0].options[0].features()]
        trees = fitted([[row[name] for name in names] for row in features], is_join, None, context.seed)
        replies = []
        for question in questions:
            rows = (option.features() for option in question.options)
            odds = np.exp(log_odds(trees, [[row[name] for name in names] for row in rows]))
            answers = question.answers
            if question.task.is_binary:
                answers, odds = (YES, NO), np.append(odds, 1)
            replies.append(Reply.answering(answers[odds.argmax()], float(odds.max() / odds.sum())))
        return replies
