"""Picks each edit's wrong option so that, over all edits, no cue leans towards the answer.

The nearest match alone is not enough: small differences that all point one way add up to a shortcut. Nor is perfect
balance, under which what a probe learns on one fold is wrong on the next. So the lean is held to what chance gives.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from connectomebench.prep.scenes import Lineup, Staged
from connectomebench.sites import Shot
from connectomebench.sources.segmentation import Edit, LeftOutError

Floats = NDArray[np.float64]

MOST_LEAN = 1.0
"""In standard deviations above that of chance. An edit that would take the lean past this is dropped."""
FREE_EDITS = 16
"""A lean means little among so few."""
LEAN_WEIGHT = 20
"""Against the mismatch within one edit, which runs from 0 to 1."""
RIDGE_PER_EDIT = 0.1
SIGN_SHARPNESS = 30
WAVES, WAVE_SPREAD, CUES_IN_A_WAVE = 150, 1.5, 0.1


class Matcher:
    """Takes edits in a fixed order, so that a smaller study is the start of a larger one."""

    def __init__(self, edits: Iterable[Edit] = ()) -> None:
        """`edits` are all that the source has, whether or not they will be needed."""
        self._edits = {frozenset(edit.pieces) for edit in edits}
        self._edits_with = Counter(piece for pieces in self._edits for piece in pieces)
        self._straight, self._curved = _Differences(), _Differences()
        self._shown: set[Shot] = set()
        self._asked: set[frozenset[int]] = set()
        self._uses: Counter[int] = Counter()

    def choose(self, lineup: Lineup) -> Staged:
        true = lineup.true
        false = [one for one in self._unused(lineup.false) if one.shot.frame_nm == true.shot.frame_nm]
        if not false:
            raise LeftOutError("no unused wrong option has its scale")
        right, wrong = np.array([self._cues(true)]), np.array([self._cues(one) for one in false])
        gaps = wrong - right
        signs = np.tanh(SIGN_SHARPNESS * gaps)
        straight = np.hstack([gaps, 0.3 * signs])
        curved = np.hstack([gaps, 0.5 * signs, _waves(wrong) - _waves(right)])
        # The last row is for dropping the edit.
        leans = np.stack([self._straight.lean(straight, whitened=True), self._curved.lean(curved)], axis=1)
        leans, without = leans[:-1], leans[-1]
        allowed = (leans <= np.maximum(MOST_LEAN, without)).all(axis=1) | (len(self._shown) < FREE_EDITS)
        if not allowed.any():
            raise LeftOutError("every wrong option would give the answer away")
        costs = (np.tanh(gaps) ** 2).mean(axis=1) + LEAN_WEIGHT * (leans**2).sum(axis=1)
        best = int(np.where(allowed, costs.round(6), np.inf).argmin())
        self._straight.add(straight[best])
        self._curved.add(curved[best])
        self._shown.add(false[best].shot)
        self._asked.add(frozenset(false[best].shot.segments))
        self._uses.update({*true.shot.segments, *false[best].shot.segments})
        return false[best]

    def _unused(self, options: Sequence[Staged]) -> list[Staged]:
        """Segments are asked about once. Only a lone segment that has no rival may come again, at another place."""
        if len({segment for one in options for segment in one.shot.segments}) == 1:
            return [one for one in options if one.shot not in self._shown]
        return [one for one in options if frozenset(one.shot.segments) not in self._asked]

    def _cues(self, option: Staged) -> list[float]:
        """A segment that keeps coming back would be a cue as well, to a solver that sees many questions."""
        segments = option.shot.segments
        other_edits = self._edits_with[segments[-1]] - (frozenset(segments) in self._edits)
        return [*option.cues, math.log1p(self._uses[segments[-1]]), math.log1p(other_edits)]


class _Differences:
    """Of wrong less right, summed over the edits so far."""

    def __init__(self) -> None:
        self._count = 0
        self._sum: Floats = np.zeros(1)
        self._scatter: Floats = np.zeros((1, 1))

    def add(self, difference: Floats) -> None:
        self._count += 1
        self._sum = self._sum + difference
        self._scatter = self._scatter + np.outer(difference, difference)

    def lean(self, candidates: Floats, whitened: bool = False) -> Floats:
        """How much the differences would agree with each other, with each candidate added, and then with none.

        It has mean 0 and spread 1 where right and wrong are exchangeable. Whitened, it also sees small differences
        between cues that move together, as a linear probe does.
        """
        added = np.vstack([candidates, np.zeros(candidates.shape[1])])
        if not self._count:
            return np.zeros(len(added))
        total, scatter = self._sum, self._scatter
        if whitened:
            ridge = (1 + RIDGE_PER_EDIT * self._count) * np.eye(len(total))
            white = np.linalg.inv(np.linalg.cholesky(scatter + ridge))
            total, scatter, added = white @ total, white @ scatter @ white.T, added @ white.T
        agreement = total @ total - np.trace(scatter) + 2 * added @ total
        variance = 2 * np.vdot(scatter, scatter) + 2 * (added**2).sum(axis=1) ** 2
        return np.asarray(agreement / np.sqrt(variance + 1e-9))


def _waves(cues: Floats) -> Floats:
    """Sines and cosines of each cue and of mixtures of a few, in which any difference in distribution shows."""
    phases = np.hstack([cues, 3 * cues, cues @ _mixtures(cues.shape[1])])
    return np.hstack([np.sin(phases), np.cos(phases)])


@cache
def _mixtures(count: int) -> Floats:
    random = np.random.default_rng(0)
    return random.normal(0, WAVE_SPREAD, (count, WAVES)) * (random.random((count, WAVES)) < CUES_IN_A_WAVE)
