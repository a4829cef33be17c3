"""The proofreader on real tissue. No row's test part is read before its scorer and threshold are fixed."""

import subprocess
import sys

import numpy as np
import pytest
from skimage.metrics import variation_of_information
from support import command, rows, shared, write_study

from benchmarks.common import stages
from connectomebench.sources.fib25 import write_fib25

RULES = ("precision", "lowest-vi")


def _dataset(name, voxel_nm, keys):
    x, y, z = voxel_nm
    head = f'[[datasets]]\nname = "{name}"\nsource = "volumes"\nspecies = "any"\naxes = "zyx"\nitems = false\n'
    return f"{head}voxel_nm = {{ x = {x}, y = {y}, z = {z} }}\n{keys}\n"


def _volumes(path, automatic="auto", proofread="truth"):
    return f'automatic = "{path}:{automatic}"\nproofread = "{path}:{proofread}"\n'


def _run(out, voxel_nm, train, test, rule="precision", test_nm=None):
    table = f'[proofread]\ntrain_on = ["train"]\ndatasets = ["test"]\nthreshold = "{rule}"\n'
    datasets = _dataset("train", voxel_nm, train) + _dataset("test", test_nm or voxel_nm, test)
    command("proofread", write_study(out, f'name = "p"\n{datasets}{table}'), "--out", out)
    return {row["state"]: row for row in rows(out / "results/p/proofread/vi.csv") if row["part"] == "test"}


def _figure(runs):
    before, after, oracle = (
        np.mean([float(run[state]["vi"]) for run in runs]) for state in ("before", "after", "oracle")
    )
    wrong, judged = (sum(int(run["after"][count]) for run in runs) for count in ("wrong", "judged"))
    thresholds = " and ".join(run["after"]["threshold"] for run in runs)
    return (
        f"VI {before:.3f} to {after:.3f}, {1 - after / before:.1%} lower (oracle {oracle:.3f}); "
        f"{wrong / judged:.1%} of {judged} joins wrong; from {thresholds}"
    )


def _both_ways(folder, name, voxel_nm, keys, axis, length):
    halves = [f"{keys}box = {{ {axis} = {span} }}" for span in ([0, length // 2], [length // 2, length])]
    for rule in RULES:
        runs = [_run(folder / f"{name}-{n}", voxel_nm, halves[n], halves[1 - n], rule) for n in range(2)]
        yield f"{name}, {rule}", _figure(runs)


def proofread(folder):
    """Trained on one half and tested on the other, both ways; and on gala's two volumes."""
    snemi = _volumes(shared("data/snemi3d/snemi3d_train.npz"))
    for axis, length in (("y", 333), ("z", 88)):
        yield from _both_ways(folder, f"snemi3d-{axis}", (18, 18, 30), snemi, axis, length)
    fib = _volumes(_fib25(folder), "watershed", "proofread")
    yield from _both_ways(folder, "fib25", (10, 10, 10), fib, "z", 250)
    yield from _both_ways(folder, "fib25-em", (10, 10, 10), f'{fib}image = "{shared("data/fib25/em.npz")}"\n', "z", 250)
    gala = [shared(f"data/gala/{name}.npz") for name in ("train", "test")]
    train, test = (f'{_volumes(path)}boundary = "{path}:boundary"' for path in gala)
    for rule in RULES:
        yield f"gala, {rule}", _figure([_run(folder / "gala", (10, 10, 10), train, test, rule)])


def pinky(folder):
    """The whole command, from nothing: trained on SNEMI3D, it ranks the joins of pinky40."""
    train, test = (
        _volumes(shared("data/snemi3d/snemi3d_train.npz")),
        f'automatic = "{shared("data/pinky40/pinky40.npz")}"',
    )
    _run(out := folder / "pinky", (18, 18, 30), train, test, test_nm=(16, 16, 40))
    runs, joins = stages(out).values(), rows(out / "results/p/proofread/test/joins.csv")
    yield "time", f"{sum(run['wall_s'] for run in runs):.0f} s, {max(run['peak_memory_mb'] for run in runs):.0f} MB"
    yield "joins", f"{sum(join['accepted'] == 'True' for join in joins)} accepted of {len(joins)}"


def peers(folder):
    """gala's stored results, and waterz's mean affinity at the threshold that is best on the test itself."""
    from scipy.ndimage import gaussian_filter

    gala, fib = np.load(shared("data/gala/test.npz")), np.load(_fib25(folder))
    for name in ("gala_1ch", "gala_4ch"):
        yield f"gala, {name}", f"VI {_vi(gala['truth'], gala[name]):.3f}"
    darkness = 1 - gaussian_filter(np.load(shared("data/fib25/em.npz"))["em"] / 255, 1)
    yield "gala, waterz", f"VI {_waterz(folder, gala['auto'], gala['truth'], gala['boundary']):.3f}"
    halves = [(fib["watershed"][z], fib["proofread"][z], darkness[z]) for z in (np.s_[:125], np.s_[125:])]
    yield "fib25-em, waterz", f"VI {np.mean([_waterz(folder, *half) for half in halves]):.3f}"


def _fib25(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONNECTOMEBENCH_MIRROR", str(shared("data/fib25")))
        write_fib25(folder)
    return folder / "fib25.npz"


def _vi(truth, labels):
    known = (truth > 0) & (labels > 0)
    return variation_of_information(*(np.unique(a[known], return_inverse=True)[1] for a in (truth, labels))).sum()


def _waterz(folder, fragments, truth, boundary):
    """It compiles C++ when it runs, so it is installed only here."""
    if str(home := folder / "waterz") not in sys.path:
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", home, "waterz==0.10.1"], check=True)
        sys.path.append(str(home))
    import waterz

    affinities = np.float32([1 - np.maximum(boundary, np.roll(boundary, 1, axis)) for axis in range(3)])
    thresholds = np.arange(0.02, 1, 0.02).tolist()
    return min(
        _vi(truth, found) for found in waterz.agglomerate(affinities, thresholds, fragments=np.uint64(fragments))
    )
