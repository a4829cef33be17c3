"""Decides which solvers run here, and why the others do not."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from connectomebench.core.terminal import clauses, duration
from connectomebench.evaluate.jobs import Job
from connectomebench.solvers.base import Estimate

MAX_UNASKED_SECONDS = 3600
MAX_UNASKED_DOWNLOAD_GB = 20


@dataclass(frozen=True)
class Permission:
    """What the user has allowed beyond small, free work."""

    named: tuple[str, ...] = ()
    full: bool = False
    budget_usd: float | None = None


@dataclass(frozen=True)
class Assignment:
    """All the jobs of one solver."""

    label: str
    jobs: list[Job]
    permission: Permission

    @cached_property
    def estimate(self) -> Estimate:
        return sum((job.estimate for job in self.jobs), Estimate())

    @property
    def requests(self) -> int:
        return sum(job.workload.requests for job in self.jobs)

    def obstacle(self, job: Job) -> str:
        solver, seconds = job.cell.solver, self.estimate.seconds
        is_unfunded = job.estimate.dollars and not self.permission.budget_usd and not solver.has_ended()
        cause = clauses(solver.obstacle(), "it costs money: set BUDGET_USD" if is_unfunded else "")
        if cause or job.estimate.dollars:  # A budget is permission enough, however long it takes.
            return cause
        # An API that costs nothing is a server that the user has set up for the purpose.
        if self.permission.full or self.label.lower() in self.permission.named or solver.service == "api":
            return ""
        if solver.download_gb() > MAX_UNASKED_DOWNLOAD_GB:
            return f"it downloads {solver.download_gb():.0f} GB: name it in SOLVERS, or set FULL=1"
        if seconds > MAX_UNASKED_SECONDS:
            return f"it takes about {duration(seconds)} here: name it in SOLVERS, or set FULL=1"
        return ""


def assignments(jobs: Sequence[Job], permission: Permission) -> list[Assignment]:
    by_label = defaultdict(list)
    for job in jobs:
        by_label[job.cell.spec.label].append(job)
    return [Assignment(label, group, permission) for label, group in by_label.items()]


def obstacles(jobs: Sequence[Job], permission: Permission) -> dict[Job, str]:
    return {job: solver.obstacle(job) for solver in assignments(jobs, permission) for job in solver.jobs}


def skipped(blocked: Mapping[Job, str]) -> list[str]:
    """A line for each solver that has work and cannot do it."""
    lines = (f"  {job.cell.spec.label} is skipped: {why}" for job, why in blocked.items() if why and job.todo)
    return list(dict.fromkeys(lines))
