"""Turns the sites that prep has chosen into scenes and items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from connectomebench.core.files import seeded
from connectomebench.core.geometry import MAX_GAP_NM, Mesh
from connectomebench.core.protocol import Protocol
from connectomebench.core.records import DRAWING, Item, Scene, Subject
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.core.workspace.slices import SliceStore
from connectomebench.sites import Shot, Site, is_cut_off, stage
from connectomebench.sites.cues import cues
from connectomebench.sources.scenes import shot_content, site_scene
from connectomebench.sources.segmentation import Edit, LeftOutError, Segmentation
from connectomebench.tasks.items import Shown, edit_items

TOO_FAR_APART = f"the pieces are over {MAX_GAP_NM} nm apart"


@dataclass(frozen=True)
class Staged:
    shot: Shot
    neurons: tuple[int, ...]
    """Those that its segments end up in."""
    cues: tuple[float, ...] = ()


@dataclass(frozen=True)
class Lineup:
    """The site of an edit, and others without an error, one of which may be shown beside it."""

    true: Staged
    false: tuple[Staged, ...]


@dataclass(frozen=True)
class Sampler:
    """All that the work on one edit needs. It is sent to worker processes."""

    segmentation: Segmentation
    meshes: MeshStore
    slices: SliceStore
    protocol: Protocol
    seed: int

    def random(self, edit: Edit) -> np.random.Generator:
        return np.random.default_rng(seeded(self.seed, edit.id))

    def staged(self, site: Site, meshes: Sequence[Mesh], *neurons: int) -> Staged | None:
        if not (shot := stage(site, meshes)):
            return None
        if is_cut_off(shot, self.segmentation.extent):
            raise LeftOutError("the volume's edge cuts the contact off")
        blue_first = [meshes[site.segments.index(segment)] for segment in shot.segments]
        return Staged(shot, neurons, tuple(cues(shot, blue_first, self.segmentation.extent)))

    def items(self, subject: Subject, edit: Edit, options: Sequence[Staged]) -> tuple[Item, ...]:
        """The first option is the one whose answer is yes."""
        every = [segment for option in options for segment in option.shot.segments]
        link = self.segmentation.link(every, options[0].shot.box.center_nm)
        return edit_items(subject, edit.id, self.seed, list(map(self._shown, options)), link)

    def _shown(self, option: Staged) -> Shown:
        shot, segmentation = option.shot, self.segmentation
        meshes = [segmentation.mesh(segment, shot.box) for segment in shot.drawn]
        if not all(shot.box.holds(mesh.vertices_nm)[mesh.faces].all(axis=1).any() for mesh in meshes):
            raise LeftOutError("a segment has no surface in the crop")
        if self.protocol.matched_negatives:
            scene = site_scene(segmentation, shot, self.meshes, self.slices)
        else:
            keys = tuple(map(self.meshes.add, meshes))
            scene = Scene(keys, shot.box, drawing=DRAWING, content=shot_content(segmentation, shot))
        segments, neurons = (tuple(map(segmentation.name, numbers)) for numbers in (shot.segments, option.neurons))
        return Shown(scene, segments, neurons, segmentation.link(shot.segments, shot.box.center_nm))
