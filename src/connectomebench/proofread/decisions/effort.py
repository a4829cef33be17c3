"""What more decisions should gain, how long they will take, and when to stop."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.decisions.votes import Decision
from connectomebench.scoring.proofreading import WORTHWHILE_SHARE, Forecast

AHEAD = 100
LEAST_TIMED, MOST_TIMED = 10, 100
PAUSE_S = 180
"""A longer time between two decisions is a break."""


def forecast(result: Result, reviewer: str) -> Forecast:
    """Of the decisions that follow the check. It adds up their expected gains, each as if it came first."""
    outcome, queue = result.outcome, result.queue
    is_open = ~(queue.is_implied | queue.pair.isin(result.votes.keys()) | queue.index.isin(result.sample.index))
    gains = queue.gain[is_open]
    return Forecast(
        decisions=len(gains[:AHEAD]),
        bits=float(gains[:AHEAD].sum() / outcome.volume_nm3),
        worthwhile=int((gains >= WORTHWHILE_SHARE * outcome.neuron_nm3).sum()),
        unchecked=sum(check.size - check.answered for check in (result.check, result.cut_check)),
        reviewer=reviewer,
        pace_s=pace_s([made for made in result.decisions if made.reviewer == reviewer]),
        obstacle=outcome.held,
    )


def pace_s(own: Sequence[Decision]) -> float | None:
    """The mean time that a reviewer's latest decisions took, if there are enough."""
    gaps = np.diff([datetime.fromisoformat(made.time).timestamp() for made in own])
    gaps = gaps[(gaps > 0) & (gaps < PAUSE_S)][-MOST_TIMED:]
    return float(gaps.mean()) if len(gaps) >= LEAST_TIMED else None
