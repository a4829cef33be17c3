"""The paths that only an NVIDIA GPU takes. Weights are random and pictures synthetic, so no score is reported."""

import shutil
import time

from standins.published import write_copy
from support import api_study, command, rows, scores, solver

from connectomebench.core import machine
from connectomebench.public import model_folder

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def _random_weights(folder):
    import torchvision
    import transformers
    from safetensors.torch import save_file

    save_file(torchvision.models.resnet50().state_dict(), folder / "resnet.safetensors")
    shutil.copytree(model_folder(SMOLVLM), folder / "vlm", ignore=shutil.ignore_patterns("*.safetensors"))
    config = transformers.AutoConfig.from_pretrained(folder / "vlm")
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder / "vlm")


def _run(folder, name, kind, **keys):
    """The seconds that one more solver takes, and its rows. All of its items must be answered."""
    started = time.perf_counter()
    command("reproduce", api_study(folder, solver(kind, name=name, **keys)), "--out", folder)
    found = list(scores(folder).values())
    assert all(row["value"] and row["n_failed"] == "0" for row in found), found
    return f"{sum(int(row['n']) for row in found)} items in {time.perf_counter() - started:.0f} s"


def gpu(folder):
    if not machine.torch_has_gpu():
        yield "skipped", "there is no GPU"
        return
    write_copy((folder := folder / "gpu") / "copy", edits=100, per_class=40)
    _random_weights(folder)
    weights, vlm = "resnet.safetensors", {"model": str(folder / "vlm"), "tasks": ["split-binary"], "max_items": 64}
    yield "resnet, quick", _run(folder, "quick", "resnet", recipe="quick", weights=weights)
    yield "resnet, 3 epochs", _run(folder, "full", "resnet", weights=weights, epochs=3)
    (curves,) = folder.rglob("curves.csv")
    for task, last in {row["task"]: row for row in rows(curves)}.items():
        yield f"resnet, {task}", f"{last['seconds']} s an epoch, training loss {float(last['train_loss']):.2f}"
    for name, keys in {
        "likelihood": {"mode": "likelihood", "tiling": False},
        "tiles": {"mode": "likelihood"},
        "32-tokens": {"max_tokens": 32, "tiling": False},
    }.items():
        yield f"SmolVLM, {name}", _run(folder, name, "transformers", **vlm, **keys)
    samples = rows(folder / "telemetry/tiny/samples.csv")
    busiest, fullest = (max(float(row[key]) for row in samples) for key in ("gpu_percent", "gpu_memory_mb"))
    yield "telemetry", f"at most {busiest:.0f}% busy, and {fullest:.0f} MB"
