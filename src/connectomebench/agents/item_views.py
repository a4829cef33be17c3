"""What an agent may see of a test item: any angle and any slice, but nothing beyond the item's crop.

Yes and no are matched, and audited, within that crop. Beyond it, the size of a piece could tell the answer.
"""

from dataclasses import dataclass
from functools import cached_property

from connectomebench.agents.looks import OF_A_PAIR, EmLooks, SiteViews, Widths
from connectomebench.core.geometry import Box, Mesh
from connectomebench.core.records import Scene
from connectomebench.core.workspace import Workspace
from connectomebench.sites import MOST_ZOOM, Shot
from connectomebench.sites.slices import Cutout, window
from connectomebench.sources.volumes.cutouts import cutout_of, joined_cutout_of
from connectomebench.volumes.layout import Layout

OF_ONE_SEGMENT = (
    "Is the blue segment one neuron? Say no if a piece of another is attached to it by mistake. The first picture "
    "shows its shape in 3-D from three sides, with the place in question near the middle. A flat face is the end of "
    "the crop or of the volume."
)


@dataclass(frozen=True)
class EmVolume:
    """Without its proofread labels."""

    layout: Layout
    grow_voxels: int


@dataclass(frozen=True)
class ItemViews(SiteViews):
    """It holds no answer. The shapes are the item's own meshes, so they have no seam that its pictures lack."""

    workspace: Workspace
    volume: EmVolume | None
    species: str
    guidance: str
    scene: Scene
    segments: tuple[str, ...]

    @property
    def question(self) -> str:
        return f"This is {self.species} brain. {OF_A_PAIR if len(self.scene.meshes) == 2 else OF_ONE_SEGMENT}"

    @property
    def text(self) -> str:
        return f"{super().text}\n\n{self.guidance}"

    @property
    def em(self) -> EmLooks | None:
        if not self.volume:
            return None
        box, voxel_nm = self.scene.box, self.volume.layout.voxel_nm
        usual = window(Shot(tuple(map(int, self.segments)), box, self.scene.frame_nm), voxel_nm)
        widths = Widths.of_voxels(voxel_nm, usual.size_nm[0], box.size_nm[0])
        return EmLooks(box.center_nm, voxel_nm, widths, self._cutout, within=box)

    @property
    def shape_widths(self) -> Widths:
        frame_nm = self.scene.frame_nm or self.scene.box.size_nm[0]
        return Widths(round(frame_nm / MOST_ZOOM), frame_nm, round(self.scene.box.size_nm[0]))

    def meshes(self, width_nm: float) -> tuple[Mesh, ...]:
        return self._in_view

    def first_slices(self) -> list[bytes]:
        return list(map(self.workspace.slices.read, self.scene.slices)) if self.volume else []

    @cached_property
    def _in_view(self) -> tuple[Mesh, ...]:
        return self.workspace.meshes.in_view(self.scene)

    def _cutout(self, box: Box) -> Cutout:
        assert self.volume
        layout, ids = self.volume.layout, list(map(int, self.segments))
        if len(ids) > len(self.scene.meshes):  # Two fragments that are shown as one segment.
            return joined_cutout_of(layout, box, ids, self.volume.grow_voxels).in_one_colour()
        return cutout_of(layout, box, [[own] for own in ids])
