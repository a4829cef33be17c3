import sys
import tempfile
from pathlib import Path

from benchmarks import audit, baselines, cuts, drawing, gpu, open_models, proofreading, review, scale, services, volumes
from connectomebench.core.tables import write_table
from connectomebench.core.terminal import say

BENCHMARKS = {
    "scenes": drawing.scenes,
    "slices": drawing.slices,
    "crops": drawing.crops,
    "cores": drawing.cores,
    "items": scale.items,
    "contacts": volumes.contacts,
    "volume": volumes.volume,
    "report": scale.report,
    "startup": scale.startup,
    "telemetry": scale.telemetry,
    "api": services.api,
    "cave": services.cave,
    "resnet": baselines.resnet,
    "geometry": baselines.geometry,
    "reuse": open_models.reuse,
    "gpu": gpu.gpu,
    "shortcuts": baselines.shortcuts,
    "audit": audit.audit,
    "baselines": baselines.baselines,
    "proofread": proofreading.proofread,
    "fresh": proofreading.fresh,
    "checks": proofreading.checks,
    "cuts": cuts.cuts,
    "effort": review.effort,
    "dojo": review.dojo,
    "neurons": review.neurons,
    "starter": review.starter,
    "pinky": proofreading.pinky,
    "peers": proofreading.peers,
}

if __name__ == "__main__":
    names = ",".join(sys.argv[1:]).split(",") if sys.argv[1:] else list(BENCHMARKS)
    if set(names) - set(BENCHMARKS):
        sys.exit(f"choose among: {', '.join(BENCHMARKS)}")
    # Several benchmarks use the same prepared data, so they share one folder.
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            figures = list(BENCHMARKS[name](Path(folder)))
            write_table(Path(f"results/bench/{name}.csv"), ("what", "figure"), figures)
            for what, figure in figures:
                say(f"{name}: {what}: {figure}")
