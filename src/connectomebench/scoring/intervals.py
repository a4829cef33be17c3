"""Percentile bootstrap over neurons, since the items of one neuron are not independent."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
AT_ONCE = 50
Z = 1.959964
Z_OF_MANY = 3.090232
"""For 99.8%, where many cells are looked at and a few would stand out by chance."""
FEW_NEURONS = 10

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Interval:
    """A value with its 95% interval. What is undefined is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def __str__(self) -> str:
        return f"{self.value:.3f}" + ("" if math.isnan(self.low) else f" ({self.low:.3f}, {self.high:.3f})")

    def widened(self, low: float, high: float) -> "Interval":
        return Interval(self.value, float(np.fmin(self.low, low)), float(np.fmax(self.high, high)))

    def less(self, other: "Interval") -> "Interval":
        """The difference of two independent figures (Zou and Donner 2008). A figure with no interval is exact."""
        (my_down, my_up), (down, up) = (np.nan_to_num([x.value - x.low, x.high - x.value]) for x in (self, other))
        change = self.value - other.value
        return Interval(change, change - math.hypot(my_down, up), change + math.hypot(my_up, down))

    def is_clearly_over(self, chance: float) -> bool:
        return self.value - (self.value - self.low) * Z_OF_MANY / Z > chance

    def is_clearly_under(self, chance: float) -> bool:
        return self.value + (self.high - self.value) * Z_OF_MANY / Z < chance


def bootstrap(
    rows: Floats, neurons: Sequence[str], metrics: Callable[[Floats], Mapping[str, Floats]], seed: int
) -> dict[str, Interval]:
    """`rows` has numbers for each item. `metrics` gets their sums, a row of them for each resample."""
    _, group = np.unique(neurons, return_inverse=True)
    count = int(group.max()) + 1
    sums = np.zeros((count, rows.shape[1]))
    np.add.at(sums, group, rows)
    draws = _draws(count, seed)
    resampled = [
        sums.sum(axis=0, keepdims=True),
        *(draws[n : n + AT_ONCE] @ sums for n in range(0, RESAMPLES, AT_ONCE)),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A resample may lack a class.
        return {
            name: Interval(float(values[0]), *(np.nanpercentile(values[1:], [2.5, 97.5]) if count > 1 else ()))
            for name, values in metrics(np.concatenate(resampled)).items()
        }


def as_share(interval: Interval, items: float, neurons: int) -> Interval:
    """No narrower than Wilson's interval, since resampling finds no doubt in 10 of 10. Few neurons count one each."""
    total = min(items, neurons) if neurons < FEW_NEURONS else items
    floor = wilson(min(1, max(0, interval.value)) * total, total)
    return interval if math.isnan(interval.value) else interval.widened(floor.low, floor.high)


def wilson(hits: float, total: float) -> Interval:
    """Wilson (1927), which is not empty at 0 hits. Ties and balanced accuracy give fractions, which scipy's refuses."""
    if not total:
        return Interval(math.nan)
    middle = (hits + Z**2 / 2) / (total + Z**2)
    half = Z * math.sqrt(max(0, hits * (total - hits)) / total + Z**2 / 4) / (total + Z**2)
    return Interval(hits / total, max(0, middle - half), min(1, middle + half))


@lru_cache(maxsize=4)
def _draws(count: int, seed: int) -> NDArray[np.uint8]:
    """How often each resample draws each neuron."""
    random = np.random.default_rng(seed)
    return np.array(
        [np.bincount(random.integers(count, size=count), minlength=count).astype(np.uint8) for _ in range(RESAMPLES)]
    )
