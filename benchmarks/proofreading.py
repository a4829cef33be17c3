"""The proofreader on real tissue, under the defaults. The figures come from its files, not from its own scoring."""

import shutil
import subprocess
import sys
import time
from functools import cache

import numpy as np
import tissues
from support import command, rows, shared
from tissues import blackened, halves, measured, with_margin

from benchmarks.common import seconds, stages
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.export.handover import handovers
from connectomebench.proofread.job import ProofreadJob
from connectomebench.proofread.learn import check
from connectomebench.sources import load_study

DRAWS = 100


def _both_ways(name, parts, grey, **keys):
    for n in range(2):
        yield f"{name}, {('first', 'second')[n]} half trains", parts[n], parts[1 - n], {"grey": grey, **keys}


def _pairs(folder):
    """Each with its name, its training data, its target and how it is run."""
    mouse, fly = halves(tissues.snemi3d(), "y"), halves(tissues.fib25(folder), "z")
    train, test = tissues.gala("train"), tissues.gala("test")
    for name, parts in (("SNEMI3D in y", mouse), ("FIB-25 in z", fly)):
        yield from _both_ways(name, parts, None)
        yield from _both_ways(f"{name}, with EM", parts, "image")
    for name, grey in (("gala", None), ("gala, with EM", "image"), ("gala, with its boundary map", "boundary")):
        yield name, train, test, {"grey": grey}
    spoiled = {
        "a black margin": with_margin(test),
        "a fifth of the EM black": blackened(test),
        "the EM constant": test.replace(em=np.full_like(test["em"], 128)),
        "the EM inverted": test.replace(em=255 - test["em"]),
        "the EM shifted by 3 voxels": test.replace(em=np.roll(test["em"], 3, axis=2)),
        "the EM's last 4 slices shifted": tissues.slipped(test, np.s_[-4:], axis=2),
    }
    for name, target in spoiled.items():
        yield f"gala, {name}", train, target, {"grey": "image"}
    yield "gala on NeuroProof's segments, with EM", train, tissues.neuroproof("auto"), {"grey": "image"}
    yield "SNEMI3D, only ten cells traced", tissues.sparse(mouse[0], 10), mouse[1], {}
    whole = tissues.snemi3d()
    yield "SNEMI3D, a traced quarter inside the target", whole, whole, {"box": "{ x = [0, 166], y = [0, 166] }"}
    foreign = {
        "gala on FIB-25": (train, fly[1]),
        "FIB-25 on NeuroProof's segments": (fly[0], tissues.neuroproof("auto")),
        "FIB-25 on NeuroProof's supervoxels": (fly[0], tissues.neuroproof("supervoxels")),
        "SNEMI3D on Dojo": (mouse[1], tissues.dojo()),
    }
    for name, pair in foreign.items():
        yield name, *pair, {}
        yield f"{name}, as a saved model", *pair, {"is_saved": True}


def _fresh_pairs(folder):
    """These played no part in choosing the rules."""
    yield from _both_ways("SNEMI3D in z", halves(tissues.snemi3d(), "z"), None)
    yield from _both_ways("FIB-25 in x, with EM", halves(tissues.fib25(folder), "x"), "image")
    flood_filling = halves(tissues.fib25(folder, "flood_filling"), "z")
    yield from _both_ways("FIB-25's flood-filling in z, with EM", flood_filling, "image", keys="grow_voxels = 2")


@cache
def _runs(folder, pairs):
    found = {}
    for name, train, target, how in pairs(folder):
        # Runs with one training set share a folder, and so their scorer.
        out = folder / f"proofread-{train.key}-{how.get('grey')}"
        is_saved = how.pop("is_saved", False)
        if is_saved:
            shutil.copy(out / "results/lab/proofread/model.json", out / "model.json")
        study = tissues.write_lab(out, None if is_saved else train, target, **how)
        command("proofread", study, "--out", out)
        workspace = Workspace(load_study(study), out)
        (handover,) = handovers(workspace, ProofreadJob(workspace).finished())
        found[name] = measured(out, target), handover.result(), target.bodies
    return found


def _table(runs):
    for name, (run, result, _) in runs.items():
        vi = (
            f"VI {run.before.sum():.3f} to {run.after.sum():.3f}, {run.lowered:.1%} lower; merge part {run.merged:+.3f}"
        )
        joins = f"{run.wrong} of {run.judged} joins wrong ({run.wrong_share:.1%}), from {result.threshold:g}"
        notes = "".join(f"; {text}" for text in (result.outcome.held, *result.outcome.warnings) if text)
        assessment = result.outcome.assessment
        before, after = assessment.before.counts, assessment.at(result.threshold).variation.counts
        counts = f"by its own count, whole neurons {before.whole} to {after.whole} of {after.neurons}"
        counts += f", and run length {before.run_nm / 1e3:.2f} to {after.run_nm / 1e3:.2f} µm"
        yield name, f"{vi}; {joins if run.judged else 'nothing applied'}; {counts}{notes}"
    wrong, judged = (sum(getattr(run, count) for run, _, _ in runs.values()) for count in ("wrong", "judged"))
    yield "all together", f"{wrong} of {judged} joins wrong ({wrong / judged:.1%})"


def proofread(folder):
    yield from _table(_runs(folder, _pairs))


def fresh(folder):
    yield from _table(_runs(folder, _fresh_pairs))


def checks(folder):
    """How often a check's interval holds the true precision, with a reviewer who follows the truth."""
    for name, (_, result, bodies) in _runs(folder, _pairs).items():
        if "saved" in name or name.endswith("first half trains") or name == "gala":
            draws = [tissues.simulated_check(result, bodies, seed) for seed in range(DRAWS)]
            held = np.mean([found.precision[1] <= truth <= found.precision[2] for found, truth in draws])
            width = np.median([found.precision[2] - found.precision[1] for found, _ in draws])
            applied = [truth for found, truth in draws if found.threshold <= 1]
            figures = result.outcome.assessment
            merged = max(figures.at(found.threshold).variation.merge for found, _ in draws) - figures.before.merge
            outcome = f", with a median true precision of {np.median(applied):.1%}" if applied else ""
            yield (
                name,
                f"of {DRAWS} checks of {check.SIZE}, {held:.0%} hold the truth, in a median width of {width:.1%}; "
                f"{len(applied)} apply joins{outcome}, and {sum(truth < 0.92 for truth in applied)} over 8% wrong; "
                f"merge part at most {merged:+.2f}",
            )


def pinky(folder):
    """The whole command, from nothing: trained on SNEMI3D, it ranks the joins of pinky40."""
    target = tissues.Tissue({"auto": np.load(shared("data/pinky40/pinky40.npz"))["auto"]}, (16, 16, 40))
    command("proofread", tissues.write_lab(out := folder / "pinky", tissues.snemi3d(), target), "--out", out)
    runs, joins = stages(out).values(), rows(out / "results/lab/proofread/target/joins.csv")
    wall_s, cpu_s = (sum(run[figure] for run in runs) for figure in ("wall_s", "cpu_s"))
    yield "time", f"{wall_s:.0f} s, {cpu_s:.0f} CPU-s, {max(run['peak_memory_mb'] for run in runs):.0f} MB"
    yield "joins", f"{sum(join['accepted'] == 'True' for join in joins)} accepted of {len(joins)}"
    yield "waterz, with random affinities and no training", f"{_waterz_cpu_s(folder, target['auto']):.0f} CPU-s"


def peers(folder):
    """gala's stored results, and waterz's mean affinity at the threshold that is best on the test itself."""
    from scipy.ndimage import gaussian_filter

    gala = tissues.gala("test")
    for name in ("gala_1ch", "gala_4ch"):
        yield f"gala, {name}", f"VI {tissues.variation(gala['truth'], gala[name]).sum():.3f}"
    yield "gala, waterz", f"VI {_waterz(folder, gala['auto'], gala['truth'], gala['boundary']):.3f}"
    fly = tissues.fib25(folder)
    parts = halves(fly.replace(em=1 - gaussian_filter(fly["em"] / 255, 1)), "z")
    yield "fib25-em, waterz", f"VI {np.mean([_waterz(folder, p['auto'], p['truth'], p['em']) for p in parts]):.3f}"


def _installed_waterz(folder):
    """It compiles C++ when it runs, so it is installed only here."""
    if str(home := folder / "waterz") not in sys.path:
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", home, "waterz==0.10.1"], check=True)
        sys.path.append(str(home))
    import waterz

    return waterz


def _waterz_cpu_s(folder, labels):
    """pinky40 comes with no affinities, so this gives only a time. waterz holds the whole volume."""
    waterz, rng = _installed_waterz(folder), np.random.default_rng(0)
    fragments = np.union1d(labels, [0]).searchsorted(labels).view(np.uint64)
    affinities = rng.random((3, *labels.shape), np.float32)
    list(waterz.agglomerate(affinities[:, :2].copy(), [0.5], fragments=fragments[:2].copy()))  # So that it is compiled.
    return seconds(lambda: list(waterz.agglomerate(affinities, [0.5], fragments=fragments)), time.process_time)


def _waterz(folder, fragments, truth, boundary):
    waterz = _installed_waterz(folder)
    affinities = np.float32([1 - np.maximum(boundary, np.roll(boundary, 1, axis)) for axis in range(3)])
    thresholds = np.arange(0.02, 1, 0.02).tolist()
    return min(
        tissues.variation(truth, found).sum()
        for found in waterz.agglomerate(affinities, thresholds, fragments=np.uint64(fragments))
    )
