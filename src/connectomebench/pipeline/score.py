"""The first and last steps of `score`: trying the model before the long work, and setting it among the others."""

from pathlib import Path

from connectomebench.core.errors import BadInputError, BenchError, UnavailableError, near_names
from connectomebench.core.hub import model_folder, models_beside
from connectomebench.core.study import SolverSpec
from connectomebench.core.terminal import say
from connectomebench.evaluate.jobs import Job
from connectomebench.evaluate.schedule import assignments
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.pipeline.stages import Pipeline
from connectomebench.solvers.answers import Answers
from connectomebench.solvers.base import Solver
from connectomebench.solvers.hosted.prices import catalogue
from connectomebench.solvers.hosted.solvers import OpenAI
from connectomebench.solvers.local.model import OpenModel
from connectomebench.solvers.registry import make_solver


def entrant_solver(pipeline: Pipeline) -> Solver:
    return make_solver(pipeline.study, _spec(pipeline))


def admit(pipeline: Pipeline) -> None:
    solver, label, study = entrant_solver(pipeline), _spec(pipeline).label, pipeline.study
    names = ", ".join(spec.name for spec in pipeline.specs if spec.gives_items)
    mark = "; SYNTHETIC data" if any(spec.synthetic for spec in pipeline.specs) else ""
    say(f"Scoring {label} as `{_spec(pipeline).kind}` on the study {study.name} ({names}{mark})", "bold")
    jobs = _jobs(pipeline)
    if isinstance(solver, Answers) or not any(job.workload.requests for job in jobs):
        return
    if isinstance(solver, OpenAI) and (refusal := solver.refusal()):
        raise BadInputError(refusal)
    (assignment,) = assignments(jobs, pipeline.permission)
    if cause := next(filter(None, map(assignment.obstacle, jobs)), ""):
        is_unlisted = isinstance(solver, OpenAI) and not solver.base_url and solver.model not in catalogue()
        raise BenchError(f"{label} cannot run: {cause}{near_names(label, catalogue()) if is_unlisted else ''}")
    if isinstance(solver, OpenModel):
        try:
            model_folder(solver.model, solver.revision, solver.trust_remote_code)
        except UnavailableError as error:
            raise BadInputError(f"{error}{near_names(solver.model, models_beside(solver.model))}") from None


def scorecard(pipeline: Pipeline) -> None:
    from connectomebench.report.terminal import show_standing, show_tables

    spec, solver = _spec(pipeline), entrant_solver(pipeline)
    sheets = [sheet_of(job, solver.obstacle()) for job in _jobs(pipeline)]
    causes = dict.fromkeys(sheet.obstacle for sheet in sheets if sheet.obstacle and sheet.wanted)
    if not any(sheet.votes for sheet in sheets):
        raise BenchError(f"{spec.label} has answered nothing: {next(iter(causes), sheets[0].obstacle)}")
    pipeline.workspace.added.add(spec, Path(solver.file) if isinstance(solver, Answers) else None)
    report = pipeline.write_report()
    show_tables(report.scored, report.comparison, first=spec.label)
    show_standing(report.scored, spec.label)
    if spec.max_edits:
        say(f"It was asked about up to {spec.max_edits} edits of each kind. For more: --set max_edits=100")
    say(f"Report: {pipeline.workspace.report_page}", "bold")
    if causes and not isinstance(solver, Answers):
        raise BenchError(f"{spec.label} has not finished: {next(iter(causes))}")


def _spec(pipeline: Pipeline) -> SolverSpec:
    assert pipeline.entrant  # Only `score` has these steps.
    return pipeline.entrant


def _jobs(pipeline: Pipeline) -> list[Job]:
    cells = [cell for cell in pipeline.selected_cells() if cell.spec.label == _spec(pipeline).label]
    return pipeline.jobs(pipeline.datasets(), cells)
