"""The steps to each goal. Make's targets and the command line's verbs are goals, and know no order of their own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

REFERENCE = Path("results/reference")
PORT = 8765
SHOWN = 5
SOLVER_STAGES = {
    "baseline-cpu": "core",
    "baseline-resnet": "resnet",
    "eval-open": "open",
    "eval-vllm": "vllm",
    "eval-api": "api",
}
"""Each with the service whose solvers it asks."""
PICTURES = ("prep", "render")
QUICK_ANSWERS = (*PICTURES, "features", "baseline-cpu")
SLOW_ANSWERS = tuple(stage for stage in SOLVER_STAGES if stage not in QUICK_ANSWERS)
ANSWERS = (*QUICK_ANSWERS, *SLOW_ANSWERS)
FIRST_RUN = ("demo", "paper", "fib25")
OPINION = "opinion-"
"""In front of a step's name, it makes that step work on a second opinion of uncertain joins."""
PROOFREADING = ("proofread", *(OPINION + step for step in ANSWERS), "hand-over", "relabel")
NEED_PROOFREAD = ("proofread", "review")
GOALS = {
    "reproduce": ("plan", *QUICK_ANSWERS, "preview", *SLOW_ANSWERS, *PROOFREADING, "report"),
    "conclude": ("conclude",),
    "proofread": (*PROOFREADING, "report"),
    "review": ("proofread", "review"),
    "view": ("view",),
    "plan": ("plan",),
    "prep": ("prep",),
    "render": PICTURES,
    "run": ANSWERS,
    "baseline-cpu": QUICK_ANSWERS,
    "baseline-resnet": (*PICTURES, "baseline-resnet"),
    "eval-open": (*PICTURES, "eval-open", "eval-vllm"),
    "eval-api": (*PICTURES, "eval-api"),
    "report": (*QUICK_ANSWERS, "report"),
    "score": ("plan", "admit", *QUICK_ANSWERS, "eval-open", "eval-vllm", "eval-api", "scorecard"),
    "dataset": (*QUICK_ANSWERS, "dataset"),
    "show": ("show",),
    "probe": ("probe",),
    "heuristics": (*PICTURES, "heuristics"),
    "rate": (*PICTURES, "rate"),
    "export-replies": ("export",),
    "verify": ("verify",),
    "update-reference": ("update-reference",),
    "baseline-neurd": ("neurd-token", "neurd-image", "neurd-check", "neurd-prep", "neurd-run", "report"),
    "neurd-control": ("neurd-image", "neurd-control"),
}


def steps_to(goal: str, alone: bool = False, is_narrowed: bool = False) -> tuple[str, ...]:
    """With `alone`, without those that only bring earlier stages up to date."""
    if goal == "reproduce" and is_narrowed:  # Whoever selects solvers, tasks or datasets wants the benchmark alone.
        return tuple(step for step in GOALS[goal] if step not in PROOFREADING)
    if not alone:
        return GOALS[goal]
    return ("features", *SOLVER_STAGES) if goal == "run" else GOALS[goal][-1:]


def tour(goal: str, is_narrowed: bool, out_of_reach: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    """With no study named: the shipped ones to work on, each with its goal. Each is done before the next is chosen."""
    if goal == "score":
        for study in ("paper", "fib25"):
            yield study, "probe"
            if not out_of_reach(study):
                yield study, goal
                return
    yield "demo", goal
    if goal == "reproduce":
        yield "paper", goal
        if out_of_reach("paper") and not is_narrowed:
            yield "fib25", "probe"
            if not out_of_reach("fib25"):
                yield "fib25", goal
        yield "demo", "conclude"


@dataclass(frozen=True)
class Wish:
    """Which items `show` shows."""

    item: str = ""
    mistakes: bool = False
    limit: int = SHOWN
