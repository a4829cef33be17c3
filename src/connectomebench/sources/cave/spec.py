"""The keys of a `cave` dataset."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BeforeValidator, Field, model_validator

from connectomebench.core.settings import Count, Name, Settings, whole_id
from connectomebench.core.study import DatasetSpec
from connectomebench.sources.published.spec import Publication


class CavePlace(Settings):
    datastack: Name
    server: str = Field(default="https://global.daf-apis.com", pattern=r"^https?://[^@\s]+$")
    version: Count | None = None
    timestamp: AwareDatetime | None = None
    nucleus_table: str = "nucleus_detection_v0"


class CaveSpec(DatasetSpec, CavePlace):
    source: Literal["cave"]
    neuron_table: str | None = None
    neuron_column: str = "pt_root_id"
    neurons: Count = Field(default=200, le=200_000)
    root_ids: tuple[Annotated[str, BeforeValidator(whole_id)], ...] = ()
    published_edits: Publication | None = None
    labels: str | None = None
    max_segments: Count | None = None
    min_vertices: Count = 1000

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if sum(map(bool, (self.neuron_table, self.root_ids, self.published_edits))) != 1:
            raise ValueError("give exactly one of neuron_table, root_ids and published_edits")
        if not self.version and (self.neuron_table or not self.timestamp):
            raise ValueError("pin the data: give version, or with root_ids or published_edits a timestamp")
        if self.published_edits and self.species not in ("fly", "mouse"):
            raise ValueError("published_edits has the species fly and mouse only")
        return self
