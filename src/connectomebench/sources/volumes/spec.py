"""The keys of a `volumes` dataset."""

from typing import Annotated, Literal

from pydantic import Field

from connectomebench.core.settings import AnyCase, Length, Settings
from connectomebench.core.study import DatasetSpec


class VoxelSize(Settings):
    x: Length
    y: Length
    z: Length

    @property
    def xyz(self) -> tuple[float, float, float]:
        return (self.x, self.y, self.z)


class VolumesSpec(DatasetSpec):
    source: Literal["volumes"]
    automatic: str
    proofread: str
    axes: Annotated[Literal["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"], AnyCase]
    voxel_nm: VoxelSize
    min_piece_um3: Length = 0.005
    grow_voxels: int = Field(default=1, ge=0, le=20)
    subjects = ("split", "merge")
