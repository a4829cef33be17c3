"""What reusing pictures saves an open model."""

import time

from support import command, snemi_study, solver

from connectomebench.cli.common import Common
from connectomebench.cli.dispatch import pipeline_of
from connectomebench.core import machine

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROMPTS = ["null", "description", "heuristics"]


def reuse(folder):
    """SmolVLM on split-choice with three prompts and both orders. The plain path asks one whole question at a time."""
    more = 'max_edits = 2\naudit = false\ntasks = ["split-choice"]'
    entry = solver("transformers", model=SMOLVLM, mode="likelihood", tiling=False, prompts=PROMPTS)
    command("render", study := snemi_study(out := folder / "reuse", more=more, solvers=entry), "--out", out)
    pipeline = pipeline_of(Common(str(study), out))
    jobs = pipeline.jobs(pipeline.datasets())
    requests, engine = [trial.request for job in jobs for trial in job.exam.trials], jobs[0].cell.solver._engine
    replies, seconds = {}, {}
    for path in ("reused", "plain"):  # Ours goes first, and so pays for warming up.
        started = time.perf_counter()
        replies[path] = dict(engine.answer(requests))
        seconds[path], engine.reuse = time.perf_counter() - started, None
    pairs = [(replies["reused"][key], reply) for key, reply in replies["plain"].items()]
    share = seconds["reused"] / seconds["plain"]
    yield "time", f"{seconds['reused']:.0f} s against {seconds['plain']:.0f} s, {share:.2f}, on {machine.cores()} cores"
    yield "same verdicts", f"{sum(one.text == other.text for one, other in pairs)} of {len(pairs)}"
    yield "largest change of a probability", f"{max(abs(a.confidence - b.confidence) for a, b in pairs):.1e}"
