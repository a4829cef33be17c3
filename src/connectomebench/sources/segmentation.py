"""What sampling needs to know of a proofread segmentation, wherever it comes from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from connectomebench.geometry import Box, Mesh, Point


class LeftOutError(Exception):
    """An edit cannot become an item. The message is the reason under which it is counted."""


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


@dataclass(frozen=True)
class Edits:
    usable: list[Edit]
    left_out: dict[str, int] = field(default_factory=dict)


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
