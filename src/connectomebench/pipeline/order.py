"""The steps to each goal. Make's targets and the command line's verbs are goals, and know no order of their own."""

from pathlib import Path

REFERENCE = Path("results/reference")
PORT = 8765
SOLVER_STAGES = {
    "baseline-cpu": "core",
    "baseline-resnet": "resnet",
    "eval-open": "open",
    "eval-vllm": "vllm",
    "eval-api": "api",
}
"""Each with the service whose solvers it asks."""
PICTURES = ("prep", "render")
GOALS = {
    "reproduce": ("plan", *PICTURES, *SOLVER_STAGES, "report"),
    "plan": ("plan",),
    "prep": ("prep",),
    "render": PICTURES,
    "run": (*PICTURES, *SOLVER_STAGES),
    "baseline-cpu": (*PICTURES, "baseline-cpu"),
    "baseline-resnet": (*PICTURES, "baseline-resnet"),
    "eval-open": (*PICTURES, "eval-open", "eval-vllm"),
    "eval-api": (*PICTURES, "eval-api"),
    "report": (*PICTURES, "baseline-cpu", "report"),
    "heuristics": (*PICTURES, "heuristics"),
    "rate": (*PICTURES, "rate"),
    "export-replies": ("export",),
    "verify": ("verify",),
    "update-reference": ("update-reference",),
    "baseline-neurd": ("neurd-token", "neurd-image", "neurd-check", "neurd-prep", "neurd-run", "report"),
    "neurd-control": ("neurd-image", "neurd-control"),
}


def steps_to(goal: str, alone: bool = False) -> tuple[str, ...]:
    """With `alone`, without those that only bring earlier stages up to date."""
    if not alone:
        return GOALS[goal]
    return tuple(SOLVER_STAGES) if goal == "run" else GOALS[goal][-1:]


def default_studies(goal: str) -> tuple[str, ...]:
    return ("demo", "paper") if goal == "reproduce" else ("demo",)
