import shutil
import time

import numpy as np
import zarr
from support import command, shared, snemi_study, write_study

from benchmarks.common import seconds, stages

PINKY_NM = (40, 16, 16)


def _tiled(path, labels, copies_zyx, voxel_nm):
    """Copies side by side, each with ids of its own, as zarr."""
    notes = {"voxel_size": voxel_nm, "axis_names": ["z", "y", "x"]}
    shape = tuple(np.multiply(labels.shape, copies_zyx).tolist())
    array = zarr.create_array(path, shape=shape, chunks=(64, 64, 64), dtype=np.uint64, attributes=notes)
    for number, place in enumerate(np.ndindex(*copies_zyx)):
        where = tuple(slice(n * side, (n + 1) * side) for n, side in zip(place, labels.shape, strict=True))
        array[where] = np.where(labels > 0, labels.astype(np.uint64) + np.uint64(number * 10**9), 0)
    return shape


def _prepared(out, keys, more=""):
    entry = f'[[datasets]]\nname = "v"\nsource = "volumes"\nspecies = "mouse"\n{keys}'
    command("prep", write_study(out, f'name = "v"\n{more}\n{entry}'), "--out", out)
    return stages(out)["prep"]


def contacts(folder):
    """The whole prep stage on pinky40 with no truth, and on ten copies. cc3d gets the array in memory for free."""
    import cc3d

    labels, runs = np.load(shared("data/pinky40/pinky40.npz"))["auto"], []
    for copies in ((1, 1, 1), (1, 2, 5)):
        voxels = np.prod(_tiled((out := folder / f"pinky-{copies[2]}") / "a.zarr", labels, copies, PINKY_NM))
        runs.append(run := _prepared(out, 'automatic = "a.zarr"'))
        yield (
            f"{voxels / 1e6:.0f} million voxels",
            _used(run) + f", {voxels / 1e6 / run['cpu_s']:.1f} million a CPU-second",
        )
        shutil.rmtree(out)
    yield "ten copies", f"{runs[1]['wall_s'] / runs[0]['wall_s']:.1f}x the time"
    spent = seconds(lambda: cc3d.contacts(labels, connectivity=6, anisotropy=PINKY_NM), time.process_time)
    yield "cc3d.contacts", f"{spent:.1f} CPU-s, {labels.size / 1e6 / spent:.0f} million a CPU-second"


def volume(folder):
    """Prep of 300 edits of each kind under strict: from SNEMI3D as it comes, and from 108 copies of it as zarr."""
    command("prep", snemi_study(folder / "plain", more="max_edits = 300"), "--out", folder / "plain")
    yield "SNEMI3D", _used(stages(folder / "plain")["prep"])
    with np.load(shared("data/snemi3d/snemi3d_train.npz")) as arrays:
        for name in ("auto", "truth"):
            shape = _tiled(folder / f"tiled/{name}.zarr", arrays[name], (12, 3, 3), (30, 18, 18))
    run = _prepared(folder / "tiled", 'automatic = "auto.zarr"\nproofread = "truth.zarr"', "max_edits = 300")
    yield f"{np.prod(shape) / 1e9:.2f} billion voxels", _used(run)


def _used(run):
    return f"{run['wall_s']:.0f} s, {run['cpu_s']:.0f} CPU-s, {run['peak_memory_mb']:.0f} MB"
