"""Asks each solver what it has not answered yet."""

from collections.abc import Iterator, Sequence

from connectomebench.errors import UnavailableError
from connectomebench.files import digest
from connectomebench.records import Reply, Status
from connectomebench.solvers.base import Answerer, Context, Learner
from connectomebench.solvers.jobs import Job, Round
from connectomebench.solvers.schedule import Permission, obstacles
from connectomebench.terminal import Tally, progress, say


def run_jobs(jobs: Sequence[Job], permission: Permission, tally: Tally) -> None:
    """A solver that cannot go on is left with a note of the cause; the others carry on."""
    blocked = obstacles(jobs, permission)
    tally.reused += sum(job.reused for job in jobs)
    queue = [job for job in jobs if job.todo and not blocked[job]]
    for label, cause in dict.fromkeys((job.cell.spec.label, blocked[job]) for job in jobs if job.todo):
        if cause:
            say(f"  {label} is skipped: {cause}")
    while queue:
        job = queue.pop(0)
        solver = job.cell.solver
        try:
            _run(job, tally)
        except UnavailableError as error:
            say(f"  {job.cell.spec.label} has stopped: {error}")
            for stopped in [job, *(later for later in queue if later.cell.solver is solver)]:
                stopped.note_stop(str(error))
            queue = [later for later in queue if later.cell.solver is not solver]
        if isinstance(solver, Answerer) and not any(later.cell.solver is solver for later in queue):
            solver.close()


def _run(job: Job, tally: Tally) -> None:
    store = job.workspace.replies
    job.refresh()  # An earlier cell may have asked the very same questions.
    job.note_stop("")
    with progress(str(job.cell), len(job.todo)) as advance:
        for round_ in job.rounds:
            for replies in _answer(job, round_):
                store.put(replies)
                job.replies.update(replies)
                failures = [reply for _, reply in replies if reply.status is Status.FAILED]
                if failures:
                    job.note_stop(f"requests failed ({failures[-1].text}): run it again")
                tally.failed += len(failures)
                tally.done += len(replies) - len(failures)
                advance(len(replies))


def _answer(job: Job, round_: Round) -> Iterator[list[tuple[str, Reply]]]:
    solver, requests = job.cell.solver, job.unanswered(round_.trials)
    if not requests:
        return
    if isinstance(solver, Answerer):
        yield from ([keyed] for keyed in solver.answer_all(requests, _context(job)))
    elif isinstance(solver, Learner) and round_.training:
        if len({example.answer for example in round_.training.examples}) < 2:
            job.note_stop("too few items to train on: a fold needs two different answers from other neurons")
            return
        replies = solver.predict(round_.training, [request.question for request in requests], _context(job))
        yield list(zip((request.key for request in requests), replies, strict=True))


def _context(job: Job) -> Context:
    workspace, study = job.workspace, job.workspace.study
    scratch = workspace.scratch("solvers", f"{job.cell.spec.kind}-{digest(job.cell.solver.identity)[:8]}")
    return Context(study.seed, study.rules, workspace.cache, scratch, study.folder)
