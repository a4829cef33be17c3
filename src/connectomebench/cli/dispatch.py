"""Turns a verb's options into a pipeline, and takes it to the verb's goal."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from connectomebench.cli.common import Common, ScoreTarget
from connectomebench.cli.target import agent_spec, check_target, target_spec
from connectomebench.core.errors import BadInputError
from connectomebench.core.parallel import Workers
from connectomebench.core.study import STANDARD, SolverSpec, Study
from connectomebench.core.terminal import console, screen
from connectomebench.core.workspace import EXPORT_SUFFIX, Workspace
from connectomebench.evaluate.cells import study_cells
from connectomebench.evaluate.schedule import Permission
from connectomebench.pipeline import SOLVER_REVIEW, steps
from connectomebench.pipeline.script import Line, mounts, script
from connectomebench.pipeline.selection import Selection
from connectomebench.pipeline.solver_review import for_review
from connectomebench.pipeline.stages import Pipeline
from connectomebench.prep import out_of_reach
from connectomebench.sources import load_study

REVIEWED_SITES = 100


def reach(common: Common, goal: str, alone: bool = False, **options: Any) -> None:
    if not common.study:
        for study, own_goal in _default_studies(common, goal):
            whole = Common(study, common.out, details=common.details)
            chosen = whole if own_goal == "probe" else replace(common, study=study)
            reach(chosen, own_goal, alone, **options)
    elif _reports_export(common, goal):
        perform(common, goal, goal)
    else:
        _choose_details(common, goal)
        target = target_of(common) if goal == "score" else None
        pipeline = pipeline_of(common, target)
        steps.perform(pipeline, steps.steps_to(pipeline, goal, alone), options | {"target": target, "goal": goal})


def perform(common: Common, name: str, goal: str, **options: Any) -> None:
    _choose_details(common, goal)
    if _reports_export(common, name):
        from connectomebench.report import report_export

        report_export(Path(common.study).expanduser(), common.folder)
    else:
        target = target_of(common) if isinstance(common, ScoreTarget) and (common.model or common.answers) else None
        pipeline = _reviewing(common, options["limit"]) if goal == SOLVER_REVIEW else pipeline_of(common, target)
        steps.perform(pipeline, [name], options | {"target": target, "goal": goal})


def review(common: Common, solver: str, limit: int | None, **options: Any) -> None:
    if solver and options["segment"]:
        raise BadInputError("a solver reviews the whole queue, and only a person one neuron; leave out --segment")
    if solver:
        pipeline = _reviewing(replace(common, solvers=solver), limit)
        _choose_details(common, SOLVER_REVIEW)
        steps.perform(pipeline, steps.steps_to(pipeline, SOLVER_REVIEW), {"goal": SOLVER_REVIEW})
    elif limit:
        raise BadInputError("--limit counts the sites that a solver reviews; name one with --solver")
    else:
        reach(common, "review", **options)


def serve(common: Common, reviewer: str, questions: bool) -> None:
    console.stderr = True  # Standard output carries the protocol.
    own = _own_study(common)
    if own.proofread and not questions:
        reach(common, "serve", reviewer=reviewer)
        return
    target = agent_spec(reviewer, common.all_items, Workspace(own, common.folder), _selection(common))
    pipeline = pipeline_of(replace(common, solvers=target.label), target)
    _choose_details(common, "serve-questions")
    steps.perform(pipeline, steps.steps_to(pipeline, "serve-questions"), {"target": target})


def table(out: Path, add: str, note: str, update: bool) -> None:
    from connectomebench.report.results_table import show_results, update_results
    from connectomebench.scoring.table import ResultsTable, add_rows

    if solvers := [name.strip() for name in add.split(",") if name.strip()]:
        add_rows(pipeline_of(Common(STANDARD, out)).results(), solvers, note)
    show_results(committed := ResultsTable.read())
    if update:
        update_results(committed)


def print_mounts(common: Common, goal: str) -> None:
    print(*mounts(workspace_of(common), goal), sep="\n")


def print_steps(common: Common, goal: str, after: str, limit: int | None) -> None:
    print(*map("\t".join, _lines_left(common, goal, after, limit)), sep="\n")


def _lines_left(common: Common, goal: str, after: str, limit: int | None) -> list[Line]:
    """What `reach` would do, for scripts/stage."""
    if goal == SOLVER_REVIEW:
        return script(_reviewing(common, limit), goal, after, {})
    if not common.study:
        done = int(after or 0)
        chosen = next(islice(_default_studies(common, goal), done, None), None)
        return [("study", *chosen), ("resume", str(done + 1))] if chosen else []
    if _reports_export(common, goal):
        return [("run", "core", goal)]
    target = target_of(common) if goal == "score" else None
    return script(pipeline_of(common, target), goal, after, {"target": target})


def target_of(common: Common) -> SolverSpec:
    assert isinstance(common, ScoreTarget)
    return target_spec(common, Workspace(_own_study(common), common.folder), _selection(common))


def workspace_of(common: Common, target: SolverSpec | None = None) -> Workspace:
    """Its study has the solvers that `score` has added, too."""
    own = _own_study(common)
    added = Workspace(own, common.folder).added.all()
    if target:
        added = [*(spec for spec in added if spec.label.lower() != target.label.lower()), target]
    study = own.with_solvers(added)
    return Workspace(study.with_all_edits() if common.all_items else study, common.folder)


def pipeline_of(common: Common, target: SolverSpec | None = None) -> Pipeline:
    """A solver that is scored is selected with the quick baselines."""
    if not math.isfinite(common.budget_usd or 0):
        raise BadInputError(f"BUDGET_USD is {common.budget_usd}; give a number of dollars")
    selection = _selection(common)
    if target:
        own = _own_study(common)
        check_target(own, target, selection)
        slow = {cell.spec.label for cell in study_cells(own) if cell.solver.service != "core" or cell.training_parts}
        quick = [spec.label.lower() for spec in own.solvers if spec.label not in slow]
        # The prompts are the target's, and would leave out the baselines, which read none.
        selection = replace(selection, solvers=(target.label.lower(), *(selection.solvers or quick)), prompts=())
    workspace = workspace_of(common, target)
    cells = study_cells(workspace.study, workspace.people.raters())
    selection.check(workspace.study, cells)
    permission = Permission(selection.solvers, common.full, common.budget_usd)
    return Pipeline(workspace, cells, selection, permission, Workers(common.workers, common.cluster, workspace.work))


def _reviewing(common: Common, limit: int | None) -> Pipeline:
    """Its solver may have nothing to answer in the benchmark, so it is checked against the review's cells."""
    pipeline, selection = pipeline_of(replace(common, solvers="", prompts="")), _selection(common)
    permission = replace(pipeline.permission, named=selection.solvers)
    pipeline = replace(pipeline, selection=selection, permission=permission, review_limit=limit or REVIEWED_SITES)
    if not for_review(pipeline).cells:
        raise BadInputError(
            f"{pipeline.study.path}: no dataset that is proofread has all that was selected; select less"
        )
    return pipeline


def _choose_details(common: Common, goal: str) -> None:
    screen.shows_details = common.details or goal in steps.DETAILED_GOALS


def _default_studies(common: Common, goal: str) -> Iterator[tuple[str, str]]:
    """A file of answers belongs to the study that `dataset` exports when it is given none."""
    if goal == "score" and target_of(common).kind == "answers":
        return iter([("demo", goal)])
    is_narrowed = _selection(common).is_narrowed
    return steps.default_studies(goal, is_narrowed, lambda study: out_of_reach(workspace_of(Common(study, common.out))))


def _own_study(common: Common) -> Study:
    if common.study.lower().endswith((".json", ".gz")):
        raise BadInputError(f"{common.study} is no study file. Only report takes an export, still packed as .json.gz")
    return load_study(common.study or "demo")


def _reports_export(common: Common, goal: str) -> bool:
    return goal == "report" and common.study.endswith(EXPORT_SUFFIX)


def _selection(common: Common) -> Selection:
    return Selection(*map(_names, (common.solvers, common.tasks, common.datasets, common.prompts)))


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (name.strip().lower() for name in text.split(","))))
