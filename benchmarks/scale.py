import os
import random
import shutil
import time

import numpy as np
from standins.published import picture
from support import TISSUE, command, snemi_study, solver, write_study

from benchmarks.common import seconds, stages
from connectomebench.core.geometry import Box
from connectomebench.core.records import Dataset, Scene
from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study
from connectomebench.tasks.items import Shown, edit_items
from connectomebench.telemetry.probes import own_usage
from connectomebench.telemetry.watch import INTERVAL_S, _Watcher


def _growth(outs):
    small, large = map(stages, outs)
    times = [run["prep"]["wall_s"] + run["render"]["wall_s"] for run in (small, large)]
    memory = [run["render"]["peak_memory_mb"] for run in (small, large)]
    yield "scenes", f"{small['render']['done']:.0f} and {large['render']['done']:.0f}"
    yield "prep and render", f"{times[0]:.0f} s and {times[1]:.0f} s, {times[1] / times[0]:.1f}x"
    yield "render memory", f"{memory[0]:.0f} MB and {memory[1]:.0f} MB, {memory[1] / memory[0] - 1:+.0%}"
    yield "prep memory", f"{small['prep']['peak_memory_mb']:.0f} MB and {large['prep']['peak_memory_mb']:.0f} MB"


def items(folder):
    """SNEMI3D's split errors under strict, 60 edits and 600, each from nothing."""
    outs = [folder / f"items-{edits}" for edits in (60, 600)]
    for out, edits in zip(outs, (60, 600), strict=True):
        command("render", snemi_study(out, more=f'max_edits = {edits}\ntasks = ["split-binary"]'), "--out", out)
    yield from _growth(outs)


def report(folder):
    """The report stage on 100,002 synthetic items of 3,334 neurons, with small pictures and two solvers' replies."""
    from playwright.sync_api import sync_playwright

    out, noise = folder / "report", random.Random(0)
    study = write_study(out, 'name = "large"\naudit = false\n' + TISSUE + solver("constant") + solver("size-only"))
    workspace, made = Workspace(load_study(study), out), []
    for edit in range(33_334):
        scenes = [Scene((), Box.around((edit, option, 0), 2048), origin="synthetic") for option in (0, 1)]
        for scene in scenes:
            workspace.pictures.add(scene, [picture(noise, noise.randrange(1, 4), 1)] * 3)
        shown = [Shown(scene, (str(edit), str(-edit)), str(edit // 10)) for scene in scenes]
        made += edit_items("split", f"join-{edit}", 42, shown)
    settings = workspace.study.settings_of(workspace.study.datasets[0])
    workspace.save_dataset(Dataset("tissue", "mouse", settings, items=tuple(made), stand_in="synthetic data"))
    command("run", study, "--out", out, "--alone")
    command("report", study, "--out", out, "--alone")
    used, page = stages(out)["report"], workspace.results / "report.html"
    yield f"{len(made):,} items", f"{used['wall_s']:.0f} s, {used['peak_memory_mb']:.0f} MB"
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.getuid() != 0
        ).new_page()
        opening = seconds(lambda: tab.goto(page.as_uri()))
        unpacking = seconds(lambda: tab.wait_for_selector("article"))
    size = f"{page.stat().st_size / 1e6:.1f} MB"
    yield "the page", f"{size}, opens in {opening:.1f} s, and has every answer {unpacking:.1f} s later"


def startup(folder):
    """The median of five runs."""
    for arguments in (["--help"], ["plan", "demo", "--out", folder], ["plan", "paper", "--out", folder]):
        times = [seconds(lambda: command(*arguments)) for _ in range(5)]  # noqa: B023
        yield " ".join(map(str, arguments[:2])), f"{np.median(times):.2f} s"


def telemetry(folder):
    """The CPU time of one sample, as a share of the time between samples."""
    watcher = _Watcher(folder / "sampled", "bench", own_usage)
    each = seconds(lambda: [watcher.sample() for _ in range(200)], time.process_time) / 200
    yield "sampling", f"{each / INTERVAL_S:.2%} of one core"
