"""A dataset's merge errors as places and times in CAVE, for tools that work on whole segments."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from connectomebench.core.geometry import Point
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.history import operation_ms


@dataclass(frozen=True)
class MergeEvent:
    id: str
    segment: int
    point_nm: Point
    before_ms: int
    """A time at which the segment still had the error."""


def exactly_timed(stack: Datastack, events: list[MergeEvent]) -> list[MergeEvent]:
    """For events named after their operations, whose recorded times may lie some seconds after the cut."""
    details = stack.details(int(event.id) for event in events)
    times = {str(operation): operation_ms(record) - 1 for operation, record in details.items()}
    return [replace(event, before_ms=min(event.before_ms, times.get(event.id, event.before_ms))) for event in events]


@runtime_checkable
class HasMergeEvents(Protocol):
    def merge_events(self, default: Datastack) -> tuple[Datastack, list[MergeEvent]]:
        """`default` is for a dataset that names no datastack."""
