"""For a lab with no proofread box: a public volume of the standard set to train on, at the lab's voxel size."""

import numpy as np
from scipy.ndimage import uniform_filter

from connectomebench.core.files import digest, replacing
from connectomebench.core.geometry import Point, as_point
from connectomebench.core.study import STANDARD
from connectomebench.sources import load_study
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.spec import VolumesSpec
from connectomebench.volumes.volume import Volume


def public_tissue(target: FromVolumes, has_image: bool) -> FromVolumes:
    """The whole volume, and not only the standard set's training part. Along no axis is it made finer than it is."""
    workspace, spec = target.workspace, _likest(target)
    whole = spec.model_copy(update=dict.fromkeys(("box", "train_box", "validation_box", "agglomerated_merges")))
    public = FromVolumes(workspace, whole if has_image else whole.model_copy(update={"image": None}))
    public.provide_files()
    voxel_nm = as_point(np.maximum(public.layout.voxel_nm, target.layout.voxel_nm))
    path = workspace.scratch("starter", f"{digest(public.content, voxel_nm)}.npz").resolve()
    if not path.exists():
        factors = np.divide(voxel_nm, public.layout.voxel_nm)
        arrays = {role: _coarser(one, as_point(factors)) for role, one in public.survey.layout.volumes.items()}
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
    keys = {role: f"{path}:{role}" for role in public.layout.volumes}
    own = {"name": f"{STANDARD}-{spec.name}", "source": "volumes", "species": spec.species, "axes": "zyx"}
    size = dict(zip("xyz", voxel_nm, strict=True))
    return FromVolumes(workspace, VolumesSpec.model_validate(own | keys | {"voxel_nm": size}))


def _likest(target: FromVolumes) -> VolumesSpec:
    """That of the target's species, or else the one with the nearest voxels."""

    def distance(spec: VolumesSpec) -> tuple[bool, float]:
        assert spec.voxel_nm
        ratios = np.divide(spec.voxel_nm.xyz, target.layout.voxel_nm)
        return spec.species != target.spec.species.strip().lower(), float(np.abs(np.log(ratios)).sum())

    return min((spec for spec in load_study(STANDARD).datasets if isinstance(spec, VolumesSpec)), key=distance)


def _coarser(volume: Volume, factors: Point) -> np.ndarray:
    """Labels are taken at the new voxels' centres, and greys are averaged. These volumes are small enough to hold."""
    voxels, steps = volume.read(volume.block), factors[::-1]
    if volume.is_grey:
        voxels = uniform_filter(voxels, np.round(steps).astype(int))
    centres = (np.arange(step / 2, length, step).astype(int) for step, length in zip(steps, voxels.shape, strict=True))
    return np.asarray(voxels[np.ix_(*centres)])
