"""Segment-type items (paper 4.1): a whole segment and its label."""

from typing import Protocol as Interface

from connectomebench.geometry import Mesh
from connectomebench.protocol import Protocol
from connectomebench.records import DRAWING, NON_CLASSES, Item, Scene, Task
from connectomebench.sources.segmentation import LeftOutError
from connectomebench.workspace.meshes import MeshStore


class WholeSegment(Interface):
    @property
    def id(self) -> str: ...
    @property
    def neuron(self) -> str: ...
    @property
    def letter(self) -> str: ...
    def link(self, mesh: Mesh) -> str: ...
    def mesh(self) -> Mesh: ...


def segment_items(meshes: MeshStore, protocol: Protocol, segment: WholeSegment) -> tuple[Item, ...]:
    if segment.letter in NON_CLASSES:
        raise LeftOutError(f"labelled '{NON_CLASSES[segment.letter]}'")
    mesh = segment.mesh()
    scene = Scene((meshes.add(mesh),), mesh.bounds, mesh.bounds.diagonal_nm, protocol.one_scale, drawing=DRAWING)
    name = f"segment-{segment.id}"
    return (
        Item(
            name, Task.SEGMENT_TYPE, (scene,), segment.letter, name, segment.neuron, (segment.id,), segment.link(mesh)
        ),
    )
