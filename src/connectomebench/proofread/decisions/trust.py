"""Whether a model has shown, on sites whose truth is known, that it knows better than the scorer.

It must beat three rivals: the scorer, always yes and always no. The last two keep out a constant or a coin, which
beat a poor scorer without looking. Only the sites on which the model and a rival differ say which is better.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import betainc, betaln

from connectomebench.scoring.proofreading import Trust

ODDS = 100
"""A model that is no better than a rival ever reaches these odds with a chance of at most 1 in so many."""


class KnownAnswer(NamedTuple):
    """Each says whether the two pieces are one neuron."""

    model: bool
    scorer: bool
    truth: bool


def trust_of(answers: Sequence[KnownAnswer]) -> Trust:
    rivals = ([one.scorer for one in answers], [True] * len(answers), [False] * len(answers))
    is_earned = all(_log_odds(answers, rival) >= math.log(ODDS) for rival in rivals)
    right, scorer_right = (
        sum(one.model == one.truth for one in answers),
        sum(one.scorer == one.truth for one in answers),
    )
    return Trust(len(answers), right, scorer_right, is_earned)


def _log_odds(answers: Sequence[KnownAnswer], rival: Sequence[bool]) -> float:
    """That the model wins a share of the differences that is uniform from 1/2 to 1, against that it wins half.

    The odds are a supermartingale, so by Ville's inequality their bound holds however often they are looked at.
    """
    won = [one.model == one.truth for one, said in zip(answers, rival, strict=True) if one.model != said]
    wins, losses = sum(won), len(won) - sum(won)
    if wins <= losses:
        return 0
    over_half = betainc(losses + 1, wins + 1, 0.5)
    return float((len(won) + 1) * math.log(2) + betaln(wins + 1, losses + 1) + math.log(over_half))
