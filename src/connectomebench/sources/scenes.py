"""Stores what a staged site shows. The benchmark and the proofreader both look at sites through this."""

from connectomebench.core.files import digest, digest_bytes
from connectomebench.core.records import DRAWING, Scene
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.core.workspace.slices import SliceStore
from connectomebench.sites import Shot
from connectomebench.sites.slices import Cutout, draw_slices
from connectomebench.sources.segmentation import Segmentation


def site_scene(segmentation: Segmentation, shot: Shot, meshes: MeshStore, slices: SliceStore) -> Scene:
    cutout = segmentation.cutout(shot)
    return Scene(
        meshes=tuple(meshes.add(segmentation.mesh(segment, shot.box)) for segment in shot.segments),
        box=shot.box,
        frame_nm=shot.frame_nm,
        scale_bar=True,
        drawing=DRAWING,
        is_site=True,
        slices=tuple(map(slices.add, draw_slices(shot, cutout))) if cutout else (),
        content=shot_content(segmentation, shot, cutout),
    )


def shot_content(segmentation: Segmentation, shot: Shot, cutout: Cutout | None = None) -> str:
    """The key of its segments, and of the voxels in the three middle planes of its EM."""
    arrays = (cutout.grey, cutout.pieces) if cutout else ()
    planes = (voxels.take(voxels.shape[axis] // 2, axis) for voxels in arrays for axis in range(3))
    return digest(list(map(segmentation.content, shot.segments)), [digest_bytes(plane.tobytes()) for plane in planes])
