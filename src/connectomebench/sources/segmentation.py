"""What sampling needs to know of a proofread segmentation, wherever it comes from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.geometry import Box, Mesh, Point


class LeftOutError(Exception):
    """An edit cannot become an item. The message is the reason under which it is counted."""


class FaultError(LeftOutError):
    """It should have become one. It is counted under `reason`, and named with the message."""

    reason: ClassVar[str]


class DamagedError(FaultError, BadInputError):
    reason = "its files are damaged or missing"


class RejectedError(FaultError, UnavailableError):
    reason = "the server cannot give it"


@dataclass
class Omissions:
    """What was left out, by reason, and a line on each fault."""

    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    @contextmanager
    def excusing(self, name: str = "") -> Iterator[None]:
        try:
            yield
        except FaultError as fault:
            self.counts[fault.reason] += 1
            self.faults.append(f"{name}: {fault}" if name else str(fault))
        except LeftOutError as reason:
            self.counts[str(reason)] += 1

    def add(self, other: "Omissions") -> None:
        self.counts.update(other.counts)
        self.faults += other.faults


@dataclass(frozen=True, slots=True)
class Edit:
    """A join of `pieces` that repairs a split error, or a cut of `whole` into them that repairs a merge error."""

    id: str
    neuron: int
    """The proofread neuron that the edit helped to make."""
    pieces: tuple[int, ...]
    whole: int = 0
    time_ms: int = 0
    click_nm: Point | None = None
    anchor: int = 0
    """A supervoxel at a join, where the source has such."""


class Segmentation(Protocol):
    """Segments are known by numbers that only this source need understand. It is sent to worker processes."""

    def name(self, segment: int) -> str:
        """The id that the user knows the segment by."""

    def mesh(self, segment: int, box: Box | None = None) -> Mesh:
        """The whole surface, or at least all of it that lies in the box."""

    def is_big_enough(self, segment: int, mesh: Mesh) -> bool: ...

    def neighbours(self, box: Box, edit: Edit) -> dict[int, int | None]:
        """The segments in the box just before the edit, each with its final neuron if that is clear."""

    def error_free(self, edit: Edit) -> Iterable[tuple[int, int]]:
        """Segments that could stand beside the edit's merge error as its negative, each with its neuron."""

    def link(self, segments: Iterable[int], center_nm: Point) -> str:
        """Where to see these segments in a viewer, if there is one."""
