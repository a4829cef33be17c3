import time

from support import command, items, rows, snemi_study

from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study


def seconds(work, clock=time.perf_counter):
    started = clock()
    work()
    return clock() - started


def snemi_pairs(folder, protocol, edits):
    """A mesh store, and the split-error scenes of this many edits in the order that the render stage draws them."""
    study = snemi_study(folder, protocol, f'max_edits = {edits}\ntasks = ["split-binary"]')
    command("prep", study, "--out", folder)
    scenes = sorted((item.scenes[0] for item in items(study, folder)), key=lambda scene: scene.meshes)
    return Workspace(load_study(study), folder).meshes, scenes


def stages(out):
    """Each stage's last record, with its figures as numbers."""
    (path,) = out.glob("telemetry/*/stages.csv")
    return {
        row["stage"]: {key: float(row[key]) for key in ("wall_s", "cpu_s", "peak_memory_mb", "done")}
        for row in rows(path)
    }
