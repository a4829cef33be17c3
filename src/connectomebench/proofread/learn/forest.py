"""LightGBM's trees, walked by many rows at once. The scores are LightGBM's own to the last bit, and come much sooner.

A set of rows is an array of bits, so one operation sends 64 rows through a split.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

ROWS_AT_ONCE, TREES_AT_ONCE = 8192, 50
WORD = 64
NAN_GOES_LEFT, HAS_SEEN_NAN = 2, 8
"""Bits of LightGBM's `decision_type`. A split that never saw NaN reads it as 0."""
AS_ZERO = np.float32(1e-35)
"""LightGBM reads what is no larger as 0, and has its thresholds around 0 there."""

Bits = NDArray[np.uint64]


@dataclass(frozen=True)
class Forest:
    """Each array has a row for each tree. A tree's nodes are its splits, parents first, and then its leaves."""

    tests: pd.DataFrame
    """Each `feature`, `threshold` and `is_nan_left` that some split asks about, in that order."""
    asked: NDArray[np.int64]
    """The test of each split."""
    children: NDArray[np.int64]
    """The left and the right node of each split. The last node is a spare, for what a smaller tree lacks."""
    values: NDArray[np.float64]
    """Of the leaves."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Of `Booster.model_to_string()`, for one class and no categorical feature."""
        leaves = max(2, *map(int, re.findall(r"^num_leaves=(\d+)", text, re.MULTILINE)))
        splits, spare = leaves - 1, 2 * leaves - 1

        def field(name: str, width: int, fill: float) -> NDArray[Any]:
            lines = [line.split() for line in re.findall(rf"^{name}=(.*)", text, re.MULTILINE)]
            return np.array([[*map(type(fill), line), *[fill] * (width - len(line))] for line in lines])

        features, thresholds = field("split_feature", splits, 0), field("threshold", splits, 0.0)
        kinds = field("decision_type", splits, 0)
        is_nan_left = np.where(kinds & HAS_SEEN_NAN, kinds & NAN_GOES_LEFT > 0, thresholds >= 0)
        tests = pd.DataFrame(
            {"feature": features.ravel(), "threshold": thresholds.ravel(), "is_nan_left": is_nan_left.ravel()}
        )
        same = tests.groupby(list(tests))
        children = np.stack([field(f"{side}_child", splits, spare) for side in ("left", "right")], axis=-1)
        return cls(
            same.size().index.to_frame(index=False),
            same.ngroup().to_numpy().reshape(features.shape),
            np.where(children < 0, splits + ~children, children),
            field("leaf_value", leaves, 0.0),
        )

    def __call__(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        scores = np.zeros(len(rows))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            own = scores[start : start + ROWS_AT_ONCE]
            goes_left = self._answers(rows[start : start + ROWS_AT_ONCE])
            for values, leaves in zip(self.values, self._leaves(goes_left), strict=True):
                own += values.take(leaves[: len(own)])
        return scores

    def _answers(self, rows: NDArray[np.float32]) -> Bits:
        """For each test, the rows that go left."""
        columns = np.zeros((rows.shape[1], -(-len(rows) // WORD) * WORD), np.float32)
        columns[:, : len(rows)] = rows.T
        limits, is_nan_left = _rounded_down(self.tests.threshold.to_numpy()), self.tests.is_nan_left.to_numpy()
        features, starts = np.unique(self.tests.feature, return_index=True)
        answers = np.empty((len(limits), columns.shape[1] // 8), np.uint8)
        for feature, start, end in zip(features, starts, [*starts[1:], None], strict=True):
            column, own = columns[feature], slice(start, end)
            answers[own] = np.packbits(column <= limits[own, None], axis=1)
            if (is_nan := np.isnan(column)).any():
                answers[own] |= np.packbits(is_nan) * is_nan_left[own, None]
        return answers.view(np.uint64)

    def _leaves(self, goes_left: Bits) -> Iterator[NDArray[np.uint8]]:
        """For each tree, the leaf of each row."""
        splits, leaves, words = self.asked.shape[1], self.values.shape[1], goes_left.shape[1]
        for start in range(0, len(self.values), TREES_AT_ONCE):
            asked, children = (array[start : start + TREES_AT_ONCE] for array in (self.asked, self.children))
            trees = np.arange(len(asked))
            reached = np.zeros((splits + leaves + 1, len(trees), words), np.uint64)
            reached[0] = ~np.uint64(0)
            for split in range(splits):
                left = reached[split] & goes_left[asked[:, split]]
                reached[children[:, split, 0], trees] = left
                reached[children[:, split, 1], trees] = reached[split] ^ left
            numbers = np.zeros((len(trees), words * WORD), np.min_scalar_type(leaves))
            for bit in reversed(range(splits.bit_length())):
                with_bit = np.bitwise_or.reduce(reached[splits + np.flatnonzero(np.arange(leaves) >> bit & 1)])
                numbers += numbers
                numbers += np.unpackbits(with_bit.view(np.uint8), axis=1)
            yield from numbers


def _rounded_down(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    """A float32 is at most the one exactly when it is at most the other."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where((nearest > thresholds) | (nearest == -AS_ZERO), np.nextafter(nearest, np.float32(-np.inf)), nearest)
