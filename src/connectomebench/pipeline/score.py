"""The first and last steps of `score`: trying the model before the long work, and setting it among the others."""

from pathlib import Path

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.study import SolverSpec
from connectomebench.core.terminal import say
from connectomebench.evaluate.jobs import Job
from connectomebench.evaluate.schedule import obstacles
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.pipeline import reports
from connectomebench.pipeline.stages import Pipeline
from connectomebench.scoring.table import ResultsTable
from connectomebench.solvers.base import Solver
from connectomebench.solvers.registry import make_solver


def target_solver(pipeline: Pipeline, target: SolverSpec) -> Solver:
    return make_solver(pipeline.study, target)


def admit(pipeline: Pipeline, target: SolverSpec) -> None:
    solver = target_solver(pipeline, target)
    names = ", ".join(spec.name for spec in pipeline.specs if spec.gives_items)
    mark = "; SYNTHETIC data" if any(spec.synthetic for spec in pipeline.specs) else ""
    say(f"Scoring {target.label} as `{target.kind}` on the study {pipeline.study.name} ({names}{mark})", "bold")
    jobs = _jobs(pipeline, target)
    if solver.answers_file or not any(job.workload.requests for job in jobs):
        return
    if refusal := solver.refusal():
        raise BadInputError(refusal)
    if cause := next(filter(None, obstacles(jobs, pipeline.permission).values()), ""):
        raise BenchError(f"{target.label} cannot run: {cause}{solver.spelling_hint(target.label)}")
    solver.download()


def scorecard(pipeline: Pipeline, target: SolverSpec) -> None:
    from connectomebench.report.scored import Scored
    from connectomebench.report.terminal import show_standing, show_tables
    from connectomebench.report.waiting import is_run_by_make

    solver = target_solver(pipeline, target)
    sheets = [sheet_of(job, solver.obstacle()) for job in _jobs(pipeline, target)]
    cause = next((sheet.obstacle for sheet in sheets if sheet.obstacle and sheet.wanted), "")
    if not any(sheet.votes for sheet in sheets):
        raise BenchError(f"{target.label} has answered nothing: {cause or sheets[0].obstacle}")
    pipeline.workspace.added.add(target, Path(solver.answers_file) if solver.answers_file else None)
    report = reports.write(pipeline)
    scored = report.scored
    if pipeline.study.is_standard:
        say("The other rows are the table of results, scored on the same questions as far as it has them.")
        scored = Scored.of(ResultsTable.read().beside(scored.results, target.label))
    show_tables(scored, report.comparison, first=target.label)
    show_standing(scored, target.label)
    if target.max_edits:
        setting = f"{'SET=' if is_run_by_make() else '--set '}max_edits={4 * target.max_edits}"
        say(f"It was asked about up to {target.max_edits} edits of each kind. For more, add {setting}")
    say(f"Report: {pipeline.workspace.report_page}", "bold")
    if cause and not solver.answers_file:
        raise BenchError(f"{target.label} has not finished: {cause}")


def _jobs(pipeline: Pipeline, target: SolverSpec) -> list[Job]:
    cells = [cell for cell in pipeline.selected_cells() if cell.spec.label == target.label]
    return pipeline.jobs(pipeline.datasets(), cells)
