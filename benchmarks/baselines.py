import time

from geometry_baseline.features import features
from support import cli, command, scores, shared, snemi_study, solver

from benchmarks.common import seconds, snemi_pairs
from connectomebench.core.study import SHIPPED

WEIGHTS = "timm/resnet50.a1_in1k"


def resnet(folder):
    """The full recipe at 512 px for 2 epochs of each fold. In the model: forward, backward and the optimiser's step."""
    from resnet_baseline.fine_tuning import FineTuning, Trainer
    from resnet_baseline.inputs import NetworkInputs

    spent = dict.fromkeys(("chances", "step", "logits", "batch"), 0.0)

    def timed(kind, name):
        plain = getattr(kind, name)

        def method(*arguments):
            started, result = time.perf_counter(), plain(*arguments)
            spent[name] += time.perf_counter() - started
            return result

        setattr(kind, name, method)

    for kind, name in zip((FineTuning, Trainer, Trainer, NetworkInputs), spent, strict=True):
        timed(kind, name)
    entry = solver("resnet", weights=WEIGHTS, epochs=2)
    cli(
        "run",
        snemi_study(folder / "resnet", more='max_edits = 12\ntasks = ["merge-binary"]', solvers=entry),
        "--out",
        folder / "resnet",
    )
    share = (spent["step"] + spent["logits"] - spent["batch"]) / spent["chances"]
    yield "in the model", f"{share:.0%} of {spent['chances']:.0f} s"


def geometry(folder):
    """Loading, cropping and measuring SNEMI3D's split-error scenes."""
    store, scenes = snemi_pairs(folder, "strict", 300)
    spent = seconds(lambda: [features("split", store.in_view(scene)) for scene in scenes], time.process_time)
    yield "features", f"{len(scenes) / spent:.0f} scenes a CPU-second"


def _figure(row):
    if not row["value"]:
        return f"no score: {row['note']}"
    value, *interval = (f"{float(row[key]):.2f}" for key in ("value", "ci_low", "ci_high") if row[key])
    return f"{value} ({', '.join(interval) or 'no interval'}), n = {row['n']}"


def _datasets(study):
    """A shipped study's entries for volumes."""
    entries = (SHIPPED / f"{study}.toml").read_text().partition("[[solvers]]")[0].split("[[datasets]]")
    return "".join(f"[[datasets]]{entry}" for entry in entries if '"volumes"' in entry and "items" not in entry)


def _scored(folder, protocol, more, entries):
    study = snemi_study(folder, protocol, more, _datasets("fib25") + entries)
    command("reproduce", study, "--out", folder, CONNECTOMEBENCH_MIRROR=shared("data/fib25"))
    for (dataset, task, name, _), row in scores(folder, "snemi3d").items():
        yield f"{dataset}, {task}, {name}", _figure(row)


def shortcuts(folder):
    """The probes under paper, on up to 120 edits of each kind from SNEMI3D, FIB-25 and the demo's phantom."""
    yield from _scored(folder, "paper", "max_edits = 120", _datasets("demo"))


def baselines(folder):
    """The probes and baselines under strict, on all edits of SNEMI3D and of both FIB-25 segmentations."""
    solvers = [
        solver("geometry"),
        solver("geometry", name="geometry-from-mouse", train_on="snemi3d", datasets=["watershed", "flood-filling"]),
        solver("proofreader"),
        solver("resnet", name="resnet-quick", recipe="quick", weights=WEIGHTS),
    ]
    yield from _scored(folder, "strict", "", "".join(solvers))
