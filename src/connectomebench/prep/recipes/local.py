"""The recipes for a user's own files."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from connectomebench.files import digest
from connectomebench.geometry import Box
from connectomebench.prep.recipes.base import Recipe
from connectomebench.prep.sampling import Sampling
from connectomebench.prep.segment_types import segment_items
from connectomebench.records import Item
from connectomebench.sources.meshes import LabelledMesh, labelled_meshes, table_paths
from connectomebench.sources.segmentation import Edit
from connectomebench.sources.volume_files import VolumeFile
from connectomebench.sources.volumes import Volumes, check_volumes, volume_files
from connectomebench.study import MeshesSpec, VolumesSpec


class FromVolumes(Recipe[VolumesSpec]):
    OPENING_S, EDIT_S = 30, 0.04

    @cached_property
    def files(self) -> tuple[VolumeFile, VolumeFile]:
        return volume_files(self.spec, self.workspace.inputs(self.spec), self.where)

    @cached_property
    def source(self) -> Volumes:
        return Volumes.analyse(self.spec, self.files, self.workspace.scratch("volumes", self.content))

    def inputs(self) -> dict[str, str]:
        return {name: self._hash(file) for name, file in zip(("automatic", "proofread"), self.files, strict=True)}

    def paths(self) -> list[Path]:
        return [file.location for file in self.files if isinstance(file.location, Path)]

    def extras(self) -> list[str]:
        return ["cave"] if any(isinstance(file.location, str) for file in self.files) else []

    def check(self) -> None:
        check_volumes(*self.files)
        _ = self.source  # Only the analysis tells whether there are errors to ask about.

    def sampling(self, subject: str) -> Sampling[Edit]:
        return self._edit_sampling(subject, self.source, self.source.edits(subject))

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
        return labelled_meshes(self._path(self.spec.labels), self.spec.nm_per_unit)

    def paths(self) -> list[Path]:
        return table_paths(self._path(self.spec.labels))

    def inputs(self) -> dict[str, str]:
        rows = [(row.id, row.neuron, row.letter, self.workspace.file_hash(row.path)) for row in self.segments]
        return {"labels and meshes": digest(sorted(rows))}

    def sampling(self, subject: str) -> Sampling[LabelledMesh]:
        make_items = partial(segment_items, self.workspace.meshes, self.workspace.study.rules)
        return Sampling(f"{self.spec.name}, segments", self._key(subject), self.segments, make_items)
