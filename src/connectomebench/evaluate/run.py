"""Asks each solver what it has not answered yet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from connectomebench.core.errors import Cause, UnavailableError
from connectomebench.core.records import Reply, Status
from connectomebench.core.terminal import Tally, progress, say
from connectomebench.evaluate.exam import Round
from connectomebench.evaluate.jobs import Job, Stop
from connectomebench.evaluate.schedule import Permission, obstacles, skipped
from connectomebench.solvers.base import Answerer, Context, Learner
from connectomebench.solvers.hosted.budget import Budget

CHEAP_BATCH = 1000
"""A shortcut's replies cost less than committing each one would."""


def run_jobs(jobs: Sequence[Job], permission: Permission, budget: Budget, tally: Tally) -> None:
    """A solver that cannot go on is left with a note of the cause; the others carry on."""
    blocked = obstacles(jobs, permission)
    tally.reused += sum(job.replies.answered for job in jobs)
    for line in skipped(blocked):
        say(line)
    queue = sorted((job for job in jobs if job.todo and not blocked[job]), key=_place_in_queue)
    if any(job.estimate.dollars for job in queue):
        budget.announce()
    _Run(queue, budget, tally).finish()


def _place_in_queue(job: Job) -> tuple[bool, float]:
    """The cheapest first. A cell with only failed requests left may stop its solver again, so it comes last."""
    return all(request.key in job.replies for request in job.todo), job.estimate.dollars


def context_of(job: Job, budget: Budget) -> Context:
    workspace, study = job.workspace, job.workspace.study
    return Context(study.seed, study.rules, workspace.cache, job.folder, study.folder, budget)


def collect_batches(job: Job, budget: Budget) -> bool:
    """Stores what has been submitted, and so paid for, and asks nothing more. Returns whether there was any."""
    solver, context = job.cell.solver, context_of(job, budget)
    if not solver.is_under_way(job.todo, context):
        return False
    for reply in solver.collect(job.todo, context):
        job.workspace.replies.put([reply])
    job.read_store()
    return True


@dataclass
class _Run:
    queue: list[Job]
    budget: Budget
    tally: Tally
    _stops: dict[str, Stop] = field(default_factory=dict)
    _dearer: dict[str, float] = field(default_factory=dict)
    """By how much each solver's last cell overran its estimate."""

    def finish(self) -> None:
        self._submit_ahead()
        for position, job in enumerate(self.queue, 1):
            solver = job.cell.solver
            job.read_store()  # An earlier cell may have asked the very same questions.
            with self._noting_stops(job):
                job.note_stop(self._stops.get(job.cell.spec.label) or self._shortfall(job))
                if not job.stop.text:
                    self._ask(job)
            if all(j.cell.solver is not solver for j in self.queue[position:]):
                solver.close()
        if short := [job for job in self.queue if job.stop.kind is Cause.BUDGET]:
            needed = sum(job.estimate.dollars for job in short) + max(job.estimate.headroom for job in short)
            say(
                f"  the budget leaves {len(short)} of {len(self.queue)} cells undone; about ${needed:.2f} would do them"
            )

    def _submit_ahead(self) -> None:
        """Batches take hours, so all that the budget should cover wait side by side."""
        planned = self.budget.used
        for job in self.queue:
            planned += job.estimate.dollars
            solver = job.cell.solver
            affordable = not job.estimate.dollars or planned <= self.budget.cap
            if affordable and job.cell.spec.label not in self._stops:
                with self._noting_stops(job):
                    solver.submit(job.todo, context_of(job, self.budget))

    def _shortfall(self, job: Job) -> Stop:
        """A cell is begun only if it should finish."""
        solver, left = job.cell.solver, max(0, self.budget.cap - self.budget.used)
        needed = job.estimate.dollars * self._dearer.get(job.cell.spec.label, 1) + job.estimate.headroom
        if not job.estimate.dollars or needed <= left:
            return Stop()
        if solver.is_under_way(job.todo, context_of(job, self.budget)):
            return Stop()
        return Stop(
            f"the budget had ${left:.2f} left, and it needs about ${needed:.2f}: raise BUDGET_USD", Cause.BUDGET
        )

    @contextmanager
    def _noting_stops(self, job: Job) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            say(f"  {job.cell.spec.label} has stopped: {error}")
            self._stops[job.cell.spec.label] = Stop(str(error), error.kind)
            job.note_stop(self._stops[job.cell.spec.label])

    def _ask(self, job: Job) -> None:
        expected, spent = job.estimate.dollars, self.budget.spent
        with progress(str(job.cell), len(job.todo)) as advance:
            for round_ in job.exam.rounds:
                for replies in self._answer(job, round_):
                    job.workspace.replies.put(replies)
                    job.replies.update(replies)
                    failures = [reply for _, reply in replies if reply.status is Status.FAILED]
                    if failures:
                        job.note_stop(Stop(f"requests failed ({failures[-1].text}): run it again"))
                    self.tally.failed += len(failures)
                    self.tally.done += len(replies) - len(failures)
                    advance(len(replies))
        if expected:
            self._dearer[job.cell.spec.label] = max(1, (self.budget.spent - spent) / expected)

    def _answer(self, job: Job, round_: Round) -> Iterator[list[tuple[str, Reply]]]:
        solver, requests = job.cell.solver, job.replies.unanswered(round_.trials)
        if not requests:
            return
        if isinstance(solver, Answerer):
            answers = iter(solver.answer_all(requests, context_of(job, self.budget)))
            yield from iter(lambda: list(islice(answers, CHEAP_BATCH if solver.is_shortcut else 1)), [])
        elif isinstance(solver, Learner) and round_.training:
            if len({example.answer for example in round_.training.examples}) < 2:
                job.note_stop(Stop("too few items to train on: a fold needs two different answers from other neurons"))
                return
            questions = [request.question for request in requests]
            replies = solver.predict(round_.training, questions, context_of(job, self.budget))
            yield list(zip((request.key for request in requests), replies, strict=True))
