"""Segment-type items (paper 4.1): a whole segment and its label."""

from connectomebench.core.protocol import Protocol
from connectomebench.core.records import DRAWING, NON_CLASSES, Item, Scene, Task
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.sources.segmentation import LeftOutError
from connectomebench.sources.source import WholeSegment


def segment_items(meshes: MeshStore, protocol: Protocol, segment: WholeSegment) -> tuple[Item, ...]:
    if segment.letter in NON_CLASSES:
        raise LeftOutError(f"labelled '{NON_CLASSES[segment.letter]}'")
    mesh = segment.mesh()
    keys, box = (meshes.add(mesh),), mesh.bounds
    scene = Scene(keys, box, box.diagonal_nm, protocol.one_scale, drawing=DRAWING, content=segment.content)
    name = f"segment-{segment.id}"
    return (
        Item(
            name, Task.SEGMENT_TYPE, (scene,), segment.letter, name, segment.neuron, (segment.id,), segment.link(mesh)
        ),
    )
