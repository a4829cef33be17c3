"""What a study will run, reuse and skip, and about how long that takes."""

from collections.abc import Iterator

from connectomebench.core.records import Dataset
from connectomebench.core.terminal import duration, say, show_table
from connectomebench.evaluate.schedule import Assignment, assignments
from connectomebench.pipeline.benchmark import unprepared
from connectomebench.pipeline.proofread import has_ranking_to_do, proofreading_obstacle
from connectomebench.pipeline.stages import Pipeline
from connectomebench.render import SECONDS_PER_SCENE, undrawn
from connectomebench.solvers.base import Estimate
from connectomebench.sources import source_for

PROOFREAD_S = 40
"""For small volumes. The plan opens none."""


def show_plan(pipeline: Pipeline) -> None:
    study, cores = pipeline.study, pipeline.workers.size
    stale = unprepared(pipeline)
    datasets = {name: dataset for name, dataset in pipeline.datasets().items() if name not in stale}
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
    if any(job.exam.is_guessed for solver in solvers for job in solver.jobs):
        say("Counts marked ~ are guesses until prep has found the items.")


def _data_steps(pipeline: Pipeline, datasets: dict[str, Dataset], cores: int) -> Iterator[tuple[str, str, float]]:
    guessed = 0
    for spec, subjects in pipeline.needs:
        if spec.name in datasets:
            yield "prep", f"{spec.name}: reuse {len(datasets[spec.name].items)} items", 0
        else:
            recipe = source_for(pipeline.workspace, spec)
            edits = {subject: pipeline.study.guessed_edits(spec, subject, most) for subject, most in subjects.items()}
            guessed += recipe.SCENES_PER_EDIT * sum(edits.values())
            yield "prep", f"{spec.name}: from {spec.files_from or spec.source}", recipe.seconds(edits, cores)
    missing, drawn = undrawn(pipeline.workspace, pipeline.items(datasets))
    count = len(missing) + guessed
    yield ("render", f"draw {'~' if guessed else ''}{count} scenes, reuse {drawn}", count * SECONDS_PER_SCENE / cores)
    if (wanted := pipeline.study.proofread) and not pipeline.selection.is_narrowed:
        names, is_due = ", ".join(wanted.datasets), has_ranking_to_do(pipeline)
        if cause := proofreading_obstacle(pipeline):
            yield "proofread", f"skip: {cause}", 0
        else:
            yield "proofread", f"{names}: {'rank' if is_due else 'reuse'} the joins", PROOFREAD_S if is_due else 0


def _solver_row(solver: Assignment) -> tuple[str, ...]:
    estimate, about = solver.estimate, "~" if any(job.exam.is_guessed for job in solver.jobs) else ""
    causes = dict.fromkeys(solver.obstacle(job) for job in solver.jobs if job.workload.requests)
    needs = solver.jobs[0].cell.solver.needs()
    running = f"run, with {needs}" if needs else "run"
    plans = [f"skip: {cause}" if cause else running for cause in causes]
    saving = (
        f" ({estimate.list_dollars:,.2f} at list price)" if estimate.list_dollars > estimate.dollars + 0.005 else ""
    )
    return (
        solver.label,
        f"{about}{solver.requests}",
        str(sum(job.replies.answered for job in solver.jobs)),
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
