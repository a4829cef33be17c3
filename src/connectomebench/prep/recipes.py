"""How each kind of source becomes a dataset."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from connectomebench.files import digest
from connectomebench.geometry import Box
from connectomebench.prep.merge_errors import merge_shots
from connectomebench.prep.sampling import Sampling
from connectomebench.prep.scenes import Sampler
from connectomebench.prep.segment_types import segment_items
from connectomebench.prep.split_errors import split_shots
from connectomebench.records import Item
from connectomebench.sources.meshes import LabelledMesh, labelled_meshes
from connectomebench.sources.segmentation import Edit, Segmentation
from connectomebench.sources.volume_files import VolumeFile
from connectomebench.sources.volumes import Volumes, check_volumes, volume_files
from connectomebench.study import SAMPLING, DatasetSpec, MeshesSpec, VolumesSpec
from connectomebench.workspace import Workspace

Spec = TypeVar("Spec", bound=DatasetSpec)


@dataclass
class Recipe(ABC, Generic[Spec]):
    workspace: Workspace
    spec: Spec

    @abstractmethod
    def inputs(self) -> dict[str, str]:
        """The hash or revision of each input. Quick, since every run asks."""

    def check(self) -> None:
        """Refuses bad input before any dataset is worked on."""

    @abstractmethod
    def sampling(self, subject: str) -> Sampling[Any]: ...

    def notes(self, items: list[Item]) -> Iterator[str]:
        return iter(())

    @property
    def stand_in(self) -> str:
        return "synthetic data" if self.spec.synthetic else ""

    @property
    def where(self) -> str:
        return f"{self.workspace.study.path}: dataset '{self.spec.name}'"

    @cached_property
    def content(self) -> str:
        """The key of the inputs and of how they are read."""
        return digest(SAMPLING, self.spec.model_dump(exclude={"name", "species", "unscored_classes"}), self.inputs())

    def _key(self, subject: str) -> str:
        return digest(self.content, subject, self.workspace.study.protocol, self.workspace.study.seed)

    def _edit_sampling(self, subject: str, source: Segmentation) -> Sampling[Edit]:
        study, edits = self.workspace.study, source.edits(subject)
        sampler = Sampler(source, self.workspace.meshes, study.rules, study.seed)
        make_items = partial(_edit_items, sampler, subject)
        label = f"{self.spec.name}, {subject} errors"
        return Sampling(label, self._key(subject), edits.usable, make_items, study.max_edits, edits.left_out)


def _edit_items(sampler: Sampler, subject: str, edit: Edit) -> tuple[Item, ...]:
    shots = split_shots if subject == "split" else merge_shots
    return sampler.items(subject, edit, shots(sampler, edit))


class FromVolumes(Recipe[VolumesSpec]):
    @cached_property
    def files(self) -> tuple[VolumeFile, VolumeFile]:
        return volume_files(self.spec, self.workspace.inputs(self.spec), self.where)

    @cached_property
    def source(self) -> Volumes:
        return Volumes.analyse(self.spec, self.files, self.workspace.scratch("volumes", self.content))

    def inputs(self) -> dict[str, str]:
        return {name: self._hash(file) for name, file in zip(("automatic", "proofread"), self.files, strict=True)}

    def check(self) -> None:
        check_volumes(*self.files)
        _ = self.source  # Only the analysis tells whether there are errors to ask about.

    def sampling(self, subject: str) -> Sampling[Edit]:
        return self._edit_sampling(subject, self.source)

    def notes(self, items: list[Item]) -> Iterator[str]:
        extent = self.source.extent
        boxes: set[Box] = {scene.box for item in items for scene in item.scenes}
        if cut := sum(not extent.encloses(box) for box in boxes):
            size = " x ".join(f"{length / 1000:.1f}" for length in extent.size_nm)
            yield (
                f"The edge of this {size} µm volume cuts {cut} of {len(boxes)} crops, "
                "so those pictures show less context than the paper's."
            )

    def _hash(self, file: VolumeFile) -> str:
        if isinstance(file.location, str):
            return file.location
        if not file.location.is_file():
            raise file.error("does not exist; paths start at the study file's folder")
        return self.workspace.file_hash(file.location)


class FromMeshes(Recipe[MeshesSpec]):
    @cached_property
    def segments(self) -> list[LabelledMesh]:
        table = self.workspace.inputs(self.spec) / Path(self.spec.labels).expanduser()
        return labelled_meshes(table, self.spec.nm_per_unit)

    def inputs(self) -> dict[str, str]:
        rows = [(row.id, row.neuron, row.letter, self.workspace.file_hash(row.path)) for row in self.segments]
        return {"labels and meshes": digest(sorted(rows))}

    def sampling(self, subject: str) -> Sampling[LabelledMesh]:
        make_items = partial(segment_items, self.workspace.meshes, self.workspace.study.rules)
        return Sampling(f"{self.spec.name}, segments", self._key(subject), self.segments, make_items)


def recipe_for(workspace: Workspace, spec: DatasetSpec) -> Recipe[Any]:
    recipes: dict[str, type[Recipe[Any]]] = {"volumes": FromVolumes, "meshes": FromMeshes}
    return recipes[spec.source](workspace, spec)
