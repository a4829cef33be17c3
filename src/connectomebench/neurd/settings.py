"""A study's [neurd] table."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from connectomebench.core.settings import Count, Length, Settings, validated
from connectomebench.core.study import Study
from connectomebench.sources.cave.spec import CavePlace
from connectomebench.volumes.spec import VoxelSize

NEURD_VOXEL_NM = VoxelSize(x=4, y=4, z=40)


class Soma(Settings):
    """NEURD's own thresholds for a soma, by its names. All but the width count faces."""

    large_mesh_threshold: Count | None = None
    large_mesh_threshold_inner: Count | None = None
    soma_size_threshold: Count | None = None
    soma_size_threshold_max: Count | None = None
    backtrack_soma_size_threshold: Count | None = None
    last_size_threshold: Count | None = None
    soma_width_threshold: Length | None = None


class Neurd(Settings):
    dataset: str | None = None
    """Take this dataset's nucleus-backed merge errors, instead of the paper's 14."""
    events: str | None = None
    """Or a table of events with local meshes."""
    cave: CavePlace = CavePlace(datastack="minnie65_public", version=1300)
    mesh_unit_nm: VoxelSize = VoxelSize(x=1, y=1, z=1)
    synapse_unit_nm: VoxelSize = NEURD_VOXEL_NM
    faces: int = Field(default=1_500_000, ge=0)
    """0 turns decimation off."""
    soma: dict[str, Any] = Field(default={})
    geometry_only: bool = False
    after_statistics: bool = False
    require_pre_cache: bool = False
    parallel: Count = 1
    memory_gb: Length | None = None
    hours: Length = 12
    gpu: bool = False

    @model_validator(mode="after")
    def _one_cohort(self) -> Self:
        if self.dataset and self.events:
            raise ValueError("give dataset or events, not both")
        if not self.cave.version:
            raise ValueError("cave.version is missing; synapses come from a pinned version")
        return self

    @classmethod
    def of(cls, study: Study) -> "Neurd":
        settings = validated(cls, study.neurd, f"{study.path}: neurd")
        validated(Soma, settings.soma, f"{study.path}: neurd.soma")
        return settings

    def table(self, study: Study) -> Path | None:
        return study.resolve(self.events) if self.events else None
