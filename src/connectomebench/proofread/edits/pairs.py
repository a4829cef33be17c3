"""Two segments, by their ids as text, the lower first."""

import numpy as np
from numpy.typing import ArrayLike

Pair = tuple[str, str]


def pair_of(one: object, other: object) -> Pair:
    first, second = sorted((str(one), str(other)), key=int)
    return first, second


def pairs_of(ids: ArrayLike) -> list[Pair]:
    """Of each row of two ids."""
    return [(str(one), str(other)) for one, other in np.sort(np.asarray(ids)).tolist()]
