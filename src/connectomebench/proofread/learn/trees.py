"""Gradient-boosted trees on the features of a contact."""

import ctypes
import platform
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from connectomebench.proofread.learn.forest import Forest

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
MANY_ROWS = 250
"""From so many on, a Forest is quicker than LightGBM."""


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


def balancing(is_yes: ArrayLike) -> NDArray[np.float64]:
    """Weights that give both answers the same say."""
    answers = np.asarray(is_yes, int)
    return np.asarray(len(answers) / 2 / np.bincount(answers)[answers])


def log_odds(trees: Any, features: ArrayLike) -> NDArray[np.float64]:
    rows = np.asarray(features)
    if len(rows) >= MANY_ROWS and rows.dtype == np.float32:
        return _forest(trees)(rows)
    return np.asarray(trees.predict(rows, raw_score=True, num_threads=1) if len(rows) else [], float)


@lru_cache(maxsize=16)
def _forest(trees: Any) -> "Forest":
    from connectomebench.proofread.learn.forest import Forest  # It loads pandas, which a plan does without.

    return Forest.parse(trees.model_to_string())
