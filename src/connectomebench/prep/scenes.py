"""Turns what sampling chose into scenes and items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from connectomebench.core.files import seeded
from connectomebench.core.geometry import Box, Interface, Mesh, Point, find_interface, interface_near
from connectomebench.core.protocol import Protocol
from connectomebench.core.records import DRAWING, Item, Scene
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.sources.segmentation import Edit, LeftOutError, Segmentation
from connectomebench.tasks.items import Shown, edit_items

MAX_GAP_NM = 1000
FRAME_MARGIN = 1.04
TOO_FAR_APART = f"the pieces are over {MAX_GAP_NM} nm apart"


@dataclass(frozen=True)
class Shot:
    """Segments to draw, blue first, and the cube to draw them in."""

    segments: tuple[int, ...]
    center_nm: Point
    half_nm: float
    neuron: int

    @property
    def box(self) -> Box:
        # Whole nm, so that the last bits of a mean cannot make two machines disagree.
        x, y, z = (float(round(value)) for value in self.center_nm)
        return Box.around((x, y, z), self.half_nm)


@dataclass(frozen=True)
class Sampler:
    """All that the work on one edit needs. It is sent to worker processes."""

    source: Segmentation
    meshes: MeshStore
    protocol: Protocol
    seed: int

    def random(self, edit: Edit) -> np.random.Generator:
        return np.random.default_rng(seeded(self.seed, edit.id))

    def in_box(self, segment: int, box: Box) -> Mesh:
        return self.source.mesh(segment, box).crop(box)

    def interface(self, one: Mesh, other: Mesh, edit: Edit) -> Interface | None:
        """Pieces may touch twice, and only the contact that the proofreader clicked is known to be the edit's."""
        if edit.click_nm and self.protocol.matched_negatives:
            return interface_near(one, other, edit.click_nm, MAX_GAP_NM)
        return find_interface(one, other, MAX_GAP_NM)

    def items(self, subject: str, edit: Edit, shots: Sequence[Shot]) -> tuple[Item, ...]:
        """The first shot is the one whose answer is yes."""
        name, link = self.source.name, self.source.link
        shown = [
            Shown(scene, tuple(map(name, shot.segments)), name(shot.neuron), link(shot.segments, shot.box.center_nm))
            for scene, shot in zip(self._scenes(shots), shots, strict=True)
        ]
        every = [segment for shot in shots for segment in shot.segments]
        return edit_items(subject, edit.id, self.seed, shown, link(every, shots[0].box.center_nm))

    def _scenes(self, shots: Sequence[Shot]) -> list[Scene]:
        keys, reach_nm = [], 0.0
        for shot in shots:
            meshes = [self.source.mesh(segment, shot.box) for segment in shot.segments]
            for mesh in meshes:
                if (visible := mesh.crop(shot.box)).is_empty:
                    raise LeftOutError("a segment has no surface in the crop")
                reach_nm = max(reach_nm, np.abs(visible.vertices_nm - shot.box.center_nm).max())
            keys.append(tuple(map(self.meshes.add, meshes)))
        frame_nm = float(np.ceil(2 * reach_nm * FRAME_MARGIN)) if self.protocol.one_scale else None
        return [
            Scene(key, shot.box, frame_nm, self.protocol.one_scale, drawing=DRAWING)
            for key, shot in zip(keys, shots, strict=True)
        ]
