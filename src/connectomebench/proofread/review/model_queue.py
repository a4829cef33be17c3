"""The sites that a model is asked about: the doubtful edits, and at random among them some whose truth is known.

Their order and pieces follow no model's decisions, so nothing that a model sees tells it how an answer was judged.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from connectomebench.core.files import seeded
from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.learn.controls import MOST_CONTROLS, by_doubt

MOST_SITES = 10_000
KNOWN_SHARE_OF_SITES = 0.5
"""It is large, since no decision counts before its model is trusted."""


@dataclass(frozen=True)
class ModelQueue:
    result: Result
    datasets: Collection[str]
    """The boxes whose edits it holds."""
    has_known: bool = True

    @cached_property
    def sites(self) -> pd.DataFrame:
        """In order. Each has an edit's columns, the `dataset` that shows it, and the `volume` of its decisions."""
        is_settled = self._edits.pair.isin(self.result.verdicts.keys())
        unknown, controls = self._edits[~is_settled], self.result.ranked.controls
        if not self.has_known:
            return unknown
        known = pd.concat([controls.edits if controls else None, self._edits[is_settled]])[:MOST_CONTROLS]
        random = np.random.default_rng(seeded(self.result.done.run))
        places = np.cumsum(random.geometric(1 - KNOWN_SHARE_OF_SITES, MOST_SITES))[: len(unknown)]
        free = np.setdiff1d(np.arange(1, places.max(initial=0)), places)[: len(known)]
        both = pd.concat([unknown, known[: len(free)]], ignore_index=True)
        return both.iloc[np.argsort(np.concatenate([places, free]))]

    def pieces(self, site: Any) -> tuple[set[str], set[str]]:
        """The segments on each side, as the scorer and the tracing join them."""
        controls, (one, other) = self.result.ranked.controls, site.pair
        neurons = controls.neurons[site.volume] if controls and self.is_control(site) else self.result.unreviewed
        return neurons.piece(one, without=other), neurons.piece(other, without=one)

    def is_control(self, site: Any) -> bool:
        return bool(site.volume != self.result.outcome.volume)

    @cached_property
    def _edits(self) -> pd.DataFrame:
        result, traced = self.result, Neurons((), {}, self.result.ranked.tracing)
        edits = result.edits.assign(
            dataset=np.array(result.outcome.boxes)[result.edits.box], volume=result.outcome.volume
        )
        edits = by_doubt(edits[edits.is_proposed & edits.dataset.isin(self.datasets)])[:MOST_SITES]
        return edits[~edits.pair.map(traced.are_one).astype(bool)]
