"""The keys of a `published` dataset."""

from typing import Annotated, Literal

from pydantic import Field

from connectomebench.core.records import Subject
from connectomebench.core.settings import AnyCase, Settings
from connectomebench.core.study import DatasetSpec

PAPER_NAMES = {"fly": "FlyWire", "mouse": "MICrONS"}
TERMS = {
    "fly": "the FlyWire consortium's data. CC BY-NC 4.0: non-commercial",
    "mouse": "the MICrONS consortium's data. CC BY 4.0",
}
ENTRIES = {"mouse": {"segment": 377, "split": 494, "merge": 148}, "fly": {"segment": 374, "split": 304, "merge": 137}}


class Publication(Settings):
    """Where the paper's dataset is: on Hugging Face, or in a folder that holds a copy."""

    repository: str = Field(default="jeffbbrown2/ConnectomeBench", pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    revision: str | None = None
    folder: str | None = None


class PublishedSpec(DatasetSpec, Publication):
    source: Literal["published"]
    species: Annotated[Literal["fly", "mouse"], AnyCase]
    has_meshes = False

    @property
    def name_in_paper(self) -> str:
        return PAPER_NAMES[self.species]

    @property
    def terms(self) -> str:
        return self.licence or f"pictures by the paper's authors, of {TERMS[self.species]}"

    def known_count(self, subject: Subject) -> int:
        return ENTRIES[self.species][subject]
