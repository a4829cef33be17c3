"""The keys of a `volumes` dataset."""

import math
from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from connectomebench.core.records import Part, Subject
from connectomebench.core.settings import AnyCase, Length, Settings
from connectomebench.core.study import DatasetSpec

TRAINING_PIECE_SHARE = 1 / 16
"""Of min_piece_um3. Smaller pieces make poor questions, and good practice."""


def _rising(span: tuple[int, ...]) -> tuple[int, ...]:
    if len(span) != 2 or span[0] >= span[1]:
        raise ValueError(f"is {list(span)}; give the first voxel and the one after the last, as in [0, 512]")
    return span


def _if_given() -> Any:
    """A key that the first release lacked. Unset, it leaves the names of that release's stored work as they were."""
    return Field(default=None, exclude_if=lambda value: value is None)


ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Span = Annotated[tuple[int, ...], AfterValidator(_rising)]
Labels = Annotated[tuple[int, ...], ONE_OR_MORE]


class VoxelSize(Settings):
    x: Length
    y: Length
    z: Length

    @property
    def xyz(self) -> tuple[float, float, float]:
        return (self.x, self.y, self.z)


class Offset(Settings):
    x: int
    y: int
    z: int

    @property
    def xyz(self) -> tuple[int, int, int]:
        return (self.x, self.y, self.z)


class Spans(Settings):
    x: Span | None = None
    y: Span | None = None
    z: Span | None = None

    def overlaps(self, other: "Spans") -> bool:
        whole = (-math.inf, math.inf)
        pairs = ((getattr(self, axis) or whole, getattr(other, axis) or whole) for axis in "xyz")
        return all(mine[0] < theirs[1] and theirs[0] < mine[1] for mine, theirs in pairs)


class VolumesSpec(DatasetSpec):
    source: Literal["volumes"]
    automatic: str
    proofread: str | None = None
    supervoxels: str | None = _if_given()
    image: str | None = _if_given()
    boundary: str | None = _if_given()
    people: Annotated[tuple[str, ...], ONE_OR_MORE] = Field(default=(), exclude=True)
    """What people made of `automatic` in other tools: volumes, or stacks of them. It shapes no item."""
    axes: Annotated[Literal["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"], AnyCase] | None = None
    voxel_nm: VoxelSize | None = None
    mip: Annotated[int, Field(ge=0)] | None = _if_given()
    box: Spans | None = _if_given()
    train_box: Spans | None = _if_given()
    validation_box: Spans | None = _if_given()
    offset: Offset | None = _if_given()
    automatic_offset: Offset | None = _if_given()
    image_offset: Offset | None = _if_given()
    boundary_offset: Offset | None = _if_given()
    override: bool | None = _if_given()
    """True lets axes, voxel_nm and the offsets stand where a file says otherwise."""
    unlabelled: Labels | None = _if_given()
    items: bool | None = _if_given()
    """False keeps a dataset with a truth out of the benchmark, for proofreading alone."""
    agglomerated_merges: bool | None = _if_given()
    """True adds the merge errors that a plain agglomeration of the segments makes."""
    min_piece_um3: Length = 0.005
    grow_voxels: int = Field(default=1, ge=0, le=20)
    chunk_voxels: int = Field(default=192, ge=8, le=1024, exclude=True)
    """The side of a chunk. It changes no result."""
    subjects = (Subject.SPLIT, Subject.MERGE)
    _training_part: Part | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _parts_are_apart(self) -> Self:
        if self.validation_box and not self.train_box:
            raise ValueError("validation_box needs a train_box")
        if self.train_box and not (self.box and self.gives_items):
            raise ValueError("train_box needs a proofread volume, and a box to test on")
        boxes = {key: getattr(self, key) for key in ("box", "train_box", "validation_box") if getattr(self, key)}
        for one, other in combinations(boxes, 2):
            if boxes[one].overlaps(boxes[other]):
                raise ValueError(f"{one} and {other} overlap; no voxel may be in both")
        return self

    @model_validator(mode="after")
    def _can_be_agglomerated(self) -> Self:
        if self.agglomerated_merges and not (self.image and self.gives_items):
            raise ValueError("agglomerated_merges needs an image and a proofread volume, and makes items")
        return self

    @model_validator(mode="after")
    def _people_can_be_scored(self) -> Self:
        if self.people and not self.proofread:
            raise ValueError("people needs a proofread volume to score them by")
        if len(set(self.people)) < len(self.people):
            raise ValueError("people names a volume twice")
        return self

    @property
    def part(self) -> Part | None:
        return Part.TEST if self.train_box else self._training_part

    def training_parts(self) -> dict[Part, DatasetSpec]:
        boxes = {Part.TRAIN: self.train_box, Part.VALIDATION: self.validation_box}
        return {part: self._for_training(part, box) for part, box in boxes.items() if box}

    def _for_training(self, part: Part, box: Spans) -> Self:
        changes = {"name": f"{self.name}.{part}", "box": box, "train_box": None, "validation_box": None, "people": ()}
        spec = self.model_copy(update=changes | {"min_piece_um3": TRAINING_PIECE_SHARE * self.min_piece_um3})
        spec._training_part = part
        return spec

    @property
    def gives_items(self) -> bool:
        return self.proofread is not None and self.items is not False

    @property
    def labelled_role(self) -> str:
        """The volume that `offset` and `unlabelled` speak of."""
        return "proofread" if self.proofread else "automatic"

    @property
    def volumes(self) -> dict[str, str]:
        named = {role: getattr(self, role) for role in ("automatic", "proofread", "supervoxels", "image", "boundary")}
        return {role: text for role, text in named.items() if text is not None}
