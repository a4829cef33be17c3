"""Scores suggested cut points against the places where proofreaders cut (paper, Appendix H.3)."""

import math
from collections.abc import Sequence

from connectomebench.core.records import Detection
from connectomebench.scoring.intervals import Interval, wilson

RADIUS_NM = 3000
CURVE_RADII_NM = (250, 500, 1000, 2000, 3000, 5000, 7500, 10_000, 15_000, 20_000)


def finished(events: Sequence[Detection]) -> list[Detection]:
    return [event for event in events if event.status == "ok"]


def is_hit(event: Detection, radius_nm: float = RADIUS_NM) -> bool | None:
    """None where the tool failed."""
    return event.least_nm is not None and event.least_nm <= radius_nm if event.status == "ok" else None


def hit_rate(events: Sequence[Detection], radius_nm: float = RADIUS_NM) -> Interval:
    return wilson(sum(bool(is_hit(event, radius_nm)) for event in events), len(finished(events)))


def chance_rate(events: Sequence[Detection], radius_nm: float = RADIUS_NM) -> float:
    """The hit rate if each error lay at a random place on its segment."""
    shares = [sum(nm <= radius_nm for nm in e.random_nm) / max(1, len(e.random_nm)) for e in finished(events)]
    return sum(shares) / len(shares) if shares else math.nan
