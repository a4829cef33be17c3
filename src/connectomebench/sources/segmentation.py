"""What sampling needs to know of a proofread segmentation, wherever it comes from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.geometry import Box, Mesh, Point
from connectomebench.sites import Shot
from connectomebench.sites.slices import Cutout

LATERAL_NM = 128
SLICE_NM = 40
MIN_SLICES, MAX_SLICES = 3, 22


def search_slab(center_nm: Point, gap_nm: float) -> Box:
    """Where distractors come from (paper 4.2): 120 nm deep, deeper by the slices that the gap spans, up to 880 nm."""
    slices = min(MIN_SLICES + int(gap_nm // SLICE_NM), MAX_SLICES)
    return Box.around(center_nm, (LATERAL_NM, LATERAL_NM, slices * SLICE_NM / 2))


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
    near_nm: Point | None = None
    """Roughly where it is, if that is known: a click, or a voxel of the contact."""
    anchor: int = 0
    """A supervoxel at a join, where the source has such."""
    other_neurons: tuple[int, ...] = ()
    """Those that the rest of a cut's pieces end up in, as far as they are known."""
    within: Box | None = None
    """Holds all of a cut's pieces that can meet."""


@dataclass(frozen=True, slots=True)
class Neighbour:
    segment: int
    neuron: int
    near_nm: Point
    """Roughly where it touches."""


class Segmentation(Protocol):
    """Segments are known by numbers that only this source need understand. It is sent to worker processes."""

    @property
    def extent(self) -> Box: ...

    def name(self, segment: int) -> str:
        """The id that the user knows the segment by."""

    def mesh(self, segment: int, box: Box | None = None) -> Mesh:
        """The whole surface, or at least all of it that lies in the box."""

    def cutout(self, shot: Shot) -> Cutout | None:
        """The EM in the shot's window, with its segments, if the source has EM."""

    def content(self, segment: int) -> tuple[int, ...]:
        """Exact figures that tell it from another segment with its id. None where an id always means one shape."""

    def is_big_enough(self, segment: int, mesh: Mesh) -> bool: ...

    def neighbours(self, box: Box, edit: Edit) -> dict[int, int | None]:
        """The segments in the box just before the edit, each with its final neuron if that is clear."""

    def strangers(self, edit: Edit, true: Shot) -> list[Neighbour]:
        """Segments that touch a join's blue piece just before the edit, and end up in another neuron."""

    def error_free(self, edit: Edit, true: Shot) -> list[tuple[int, int, Box]]:
        """Segments that could be a merge error's negative, each with its neuron and where to look on it."""

    def link(self, segments: Iterable[int], center_nm: Point) -> str:
        """Where to see these segments in a viewer, if there is one."""
