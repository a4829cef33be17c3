"""The recipe for a pair of label volumes."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from connectomebench.core.geometry import Box
from connectomebench.core.records import Item
from connectomebench.core.study import SAMPLING
from connectomebench.sources.recipe import Offer, Recipe
from connectomebench.sources.volumes.files import VolumeFile
from connectomebench.sources.volumes.spec import VolumesSpec

if TYPE_CHECKING:
    from connectomebench.sources.volumes.segmentation import Volumes


class FromVolumes(Recipe[VolumesSpec]):
    OPENING_S, EDIT_S = 20, 0.1

    @cached_property
    def files(self) -> tuple[VolumeFile, VolumeFile]:
        return (
            VolumeFile.named(self.spec.automatic, self.folder, f"{self.where}, automatic"),
            VolumeFile.named(self.spec.proofread, self.folder, f"{self.where}, proofread"),
        )

    @cached_property
    def source(self) -> "Volumes":
        from connectomebench.sources.volumes.segmentation import Volumes  # It loads pandas, which only prep needs.

        return Volumes.analyse(
            self.spec, self.files, self.workspace.scratch("volumes", f"sampling-{SAMPLING}", self.content)
        )

    def inputs(self) -> dict[str, str]:
        return {name: self._hash(file) for name, file in zip(("automatic", "proofread"), self.files, strict=True)}

    def paths(self) -> list[Path]:
        return [file.location for file in self.files if isinstance(file.location, Path)]

    def extras(self) -> list[str]:
        return ["cave"] if any(isinstance(file.location, str) for file in self.files) else []

    def check(self) -> None:
        automatic, proofread = self.files
        if (shape := automatic.shape()) != (other := proofread.shape()):
            raise proofread.error(
                f"has the shape {other} and the automatic volume {shape}; both must cover the same voxels"
            )
        _ = self.source  # Only the analysis tells whether there are errors to ask about.

    def offer(self, subject: str) -> Offer:
        return Offer(self.source.edits(subject), segmentation=self.source)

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
