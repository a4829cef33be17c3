"""What a study will run, reuse and skip, and about how long that takes."""

from collections.abc import Iterator

from connectomebench.pipeline import Pipeline
from connectomebench.prep import current_dataset, recipe_for
from connectomebench.records import Dataset
from connectomebench.render import SECONDS_PER_SCENE, undrawn
from connectomebench.solvers.base import Estimate
from connectomebench.solvers.jobs import GUESSED_EDITS, PUBLISHED
from connectomebench.solvers.schedule import Assignment, assignments
from connectomebench.study import DatasetSpec, Study
from connectomebench.terminal import duration, say, show_table


def show_plan(pipeline: Pipeline) -> None:
    study, cores = pipeline.study, pipeline.workers.size
    stale = [spec for spec, subjects in pipeline.needs if not current_dataset(pipeline.workspace, spec, subjects)]
    datasets = {name: d for name, d in pipeline.datasets().items() if name not in [s.name for s in stale]}
    steps = list(_data_steps(pipeline, datasets, cores))
    show_table(
        f"Plan for {study.name} ({study.protocol} protocol, seed {study.seed})",
        ("Stage", "What", "Time"),
        [(stage, what, duration(seconds) if seconds else "") for stage, what, seconds in steps],
    )
    solvers = assignments(pipeline.jobs(datasets), pipeline.permission)
    if solvers:
        header = ("Solver", "To ask", "Reused", "Time", "Tokens in + out", "US$", "Plan")
        show_table("", header, map(_solver_row, solvers))
    running = sum((job.estimate for s in solvers for job in s.jobs if not s.obstacle(job)), Estimate())
    say(f"About {duration(running.seconds + sum(step[2] for step in steps))} in all{_cost(running)}.")
    if any(job.is_guessed for solver in solvers for job in solver.jobs):
        say("Counts marked ~ are guesses until prep has found the items.")


def _data_steps(pipeline: Pipeline, datasets: dict[str, Dataset], cores: int) -> Iterator[tuple[str, str, float]]:
    guessed = 0
    for spec, subjects in pipeline.needs:
        if spec.name in datasets:
            yield "prep", f"{spec.name}: reuse {len(datasets[spec.name].items)} items", 0
        else:
            edits = {subject: _guessed_edits(pipeline.study, spec, subject) for subject in subjects}
            guessed += 0 if spec.source == "published" else 2 * sum(edits.values())
            seconds = recipe_for(pipeline.workspace, spec).seconds(edits, cores)
            yield "prep", f"{spec.name}: from {spec.files_from or spec.source}", seconds
    missing, drawn = undrawn(pipeline.workspace, pipeline.items(datasets))
    count = len(missing) + guessed
    yield ("render", f"draw {'~' * bool(guessed)}{count} scenes, reuse {drawn}", count * SECONDS_PER_SCENE / cores)


def _guessed_edits(study: Study, spec: DatasetSpec, subject: str) -> int:
    published = PUBLISHED[spec.species][subject] if spec.source == "published" else None
    limit = None if subject == "segment" else study.max_edits
    return min(filter(None, (published, limit)), default=GUESSED_EDITS)


def _solver_row(solver: Assignment) -> tuple[str, ...]:
    estimate, about = solver.estimate, "~" * any(job.is_guessed for job in solver.jobs)
    causes = dict.fromkeys(solver.obstacle(job) for job in solver.jobs if job.workload.requests)
    needs = solver.jobs[0].cell.solver.needs()
    plans = [f"skip: {cause}" if cause else "run" + f", with {needs}" * bool(needs) for cause in causes]
    saving = f" ({estimate.list_dollars:,.2f} at list price)" * (estimate.list_dollars > estimate.dollars + 0.005)
    return (
        solver.label,
        f"{about}{solver.requests}",
        str(sum(job.reused for job in solver.jobs)),
        duration(estimate.seconds) if estimate.seconds else "",
        f"{estimate.tokens_in:,.0f} + {estimate.tokens_out:,.0f}" if estimate.tokens_in else "",
        f"{estimate.dollars:,.2f}{saving}" if estimate.dollars else "",
        "; ".join(plans) or "nothing to do",
    )


def _cost(estimate: Estimate) -> str:
    if not estimate.dollars:
        return ", and no money"
    saved = estimate.list_dollars - estimate.dollars
    return f", and ${estimate.dollars:,.2f} if the budget allows; caching and batches save ${saved:,.2f}"
