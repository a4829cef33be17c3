"""Cuts on real tissue, under the defaults. The figures come from the proofreader's files, not from its own scoring."""

from itertools import product

import numpy as np
import tissues
from support import command
from tissues import agglomerated, halves, variation

TOP = 20
HIGHEST_BOUNDARY = 0.8
"""gala published no agglomeration of its training volume, so that is made by mean boundary value."""


def _pairs():
    """Each with its name, its training data, its target and its grey volume."""
    supervoxels = tissues.neuroproof("supervoxels")
    for name, parts in (
        ("SNEMI3D", tissues.snemi3d_agglomerated()),
        ("NeuroProof", halves(agglomerated(supervoxels, tissues.neuroproof("auto")["auto"]), "y")),
    ):
        for n in range(2):
            yield f"{name}, {('first', 'second')[n]} half trains", parts[n], parts[1 - n], "image"
    train, test = tissues.by_mean_boundary(tissues.gala("train"), HIGHEST_BOUNDARY), tissues.gala("test")
    for name in ("gala_1ch", "gala_4ch"):
        yield name, train, agglomerated(test, test[name]), "boundary"


def _without_supervoxels(tissue):
    return tissues.Tissue({name: array for name, array in tissue.arrays.items() if name != "parts"}, tissue.voxel_nm)


def _run(folder, train, target, grey, wanted=""):
    study = tissues.write_lab(out := folder / f"cuts-{train.key}", train, target, grey)
    study.write_text(study.read_text() + wanted)
    command("proofread", study, "--out", out)
    return out


def _figures(out, target):
    # A border between supervoxels counts neither before nor after.
    before = variation(target["truth"], target["auto"] * (target["parts"] > 0))
    after, judged = variation(target["truth"], tissues.after_cuts(out, target)), tissues.judged_cuts(out, target)
    applied = [is_right for cut, is_right in judged if cut["accepted"] == "True"]
    top = [is_right for _, is_right in judged[:TOP]]
    joins = sum(join["accepted"] == "True" for join in tissues.handed(out, "joins"))
    return (
        f"VI {before.sum():.3f} to {after.sum():.3f}, {1 - after.sum() / before.sum():.1%} lower; merge part "
        f"{before[1]:.3f} to {after[1]:.3f}; {np.sum(applied, dtype=int)} of {len(applied)} applied cuts right, and "
        f"{sum(top)} of the top {len(top)}; {joins} joins"
    )


def cuts(folder):
    for name, train, target, grey in _pairs():
        yield name, _figures(_run(folder, train, target, grey), target)
        if name.startswith("SNEMI3D"):
            out = _run(folder, *map(_without_supervoxels, (train, target)), grey)
            yield f"{name}, joins alone", f"VI {tissues.measured(out, target).after.sum():.3f}"
        if name.startswith("NeuroProof"):
            yield f"{name}, lowest-vi", _figures(_run(folder, train, target, grey, 'threshold = "lowest-vi"'), target)
    for axis, n in product("yz", range(2)):
        parts = halves(tissues.snemi3d(), axis)
        top = tissues.judged_proposals(_run(folder, parts[n], parts[1 - n], "image"), parts[1 - n])[:TOP]
        name = f"SNEMI3D's watershed in {axis}, no supervoxels, {('first', 'second')[n]} half trains"
        yield name, f"{sum(top)} of the top {len(top)} cuts right"
