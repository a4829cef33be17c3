"""Percentile bootstrap over neurons, since the items of one neuron are not independent."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
AT_ONCE = 50

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Interval:
    """A value with its 95% interval. What is undefined is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan


def bootstrap(
    rows: Floats, neurons: Sequence[str], metrics: Callable[[Floats], Mapping[str, Floats]], seed: int
) -> dict[str, Interval]:
    """`rows` has numbers for each item. `metrics` gets their sums, a row of them for each resample."""
    _, group = np.unique(neurons, return_inverse=True)
    count = int(group.max()) + 1
    sums = np.zeros((count, rows.shape[1]))
    np.add.at(sums, group, rows)
    random = np.random.default_rng(seed)
    resampled = [sums.sum(axis=0, keepdims=True)]
    for _ in range(RESAMPLES // AT_ONCE if count > 1 else 0):
        picks = random.integers(count, size=(AT_ONCE, count))
        resampled.append(np.array([np.bincount(row, minlength=count) for row in picks], dtype=float) @ sums)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A resample may lack a class.
        return {
            name: Interval(float(values[0]), *(np.nanpercentile(values[1:], [2.5, 97.5]) if count > 1 else ()))
            for name, values in metrics(np.concatenate(resampled)).items()
        }
