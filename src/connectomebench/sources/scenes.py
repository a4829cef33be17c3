"""Stores what a staged site shows. The benchmark and the proofreader both look at sites through this."""

from connectomebench.core.records import DRAWING, Scene
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.core.workspace.slices import SliceStore
from connectomebench.sites import Shot
from connectomebench.sites.slices import draw_slices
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
    )
