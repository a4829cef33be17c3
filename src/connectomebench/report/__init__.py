"""The report stage: from replies to tables, figures and one page."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from connectomebench.core.files import digest, digest_bytes, remove_abandoned_drafts, write_json
from connectomebench.core.records import Sheet
from connectomebench.core.study import SHIPPED
from connectomebench.core.terminal import Tally, say, screen
from connectomebench.core.workspace import Workspace
from connectomebench.report.contents import Report
from connectomebench.report.front import show_claims, write_front
from connectomebench.report.neurd import write_neurd
from connectomebench.report.pairs import pairs, write_pairs
from connectomebench.report.paper.export import write_comparison
from connectomebench.report.people import people_of, write_people
from connectomebench.report.proofreading import show_proofreading, write_proofreading
from connectomebench.report.reviewers import show_reviewers, write_reviewers
from connectomebench.report.score_tables import write_predictions, write_scores
from connectomebench.report.terminal import show_ending, show_scores
from connectomebench.report.waiting import Commands
from connectomebench.scoring.proofreading import Proofreading
from connectomebench.scoring.results import Results
from connectomebench.solvers.registry import solver_class
from connectomebench.tasks.parser import PARSING


def write_report(
    workspace: Workspace,
    results: Results,
    manifest: dict[str, Any],
    tally: Tally,
    proofreading: Proofreading | None = None,
) -> Report:
    report, folder = Report.of(workspace, results, proofreading), workspace.results
    scored = report.scored
    remove_abandoned_drafts(workspace.work)
    remove_abandoned_drafts(folder)
    content = [digest_bytes(to_json(part)) for part in (*results.datasets, *results.sheets, results.detections)]
    said = ([cell.reason for cell in report.comparison], report.waiting, to_json(report.findings).decode())
    key = digest(content, PARSING, manifest, proofreading, said)
    if workspace.cache.get("report") == digest(key, _sizes(folder)):
        tally.reused = len(scored.scores)
    else:
        from connectomebench.report.page import write_page

        compared = pairs(scored)
        write_scores(folder, scored)
        write_predictions(folder, scored)
        write_pairs(folder, compared)
        write_comparison(folder, report.comparison)
        write_neurd(folder, results.detections)
        if proofreading:
            write_proofreading(folder, results.study, proofreading)
            write_reviewers(folder, results.study, proofreading)
            write_people(folder, results.study, proofreading)
        write_page(workspace, report, compared, manifest)
        write_json(workspace.findings, report.findings, indent=1)
        workspace.cache.put([("report", digest(key, _sizes(folder)))])
        tally.done = len(scored.scores)
    write_front(workspace)
    return report


def show_report(workspace: Workspace, report: Report, with_scores: bool = True) -> None:
    if with_scores:
        show_scores(report)
    if report.proofreading:
        is_alone = not with_scores or not any(score.n for score in report.scored.scores)
        with_counts = is_alone or screen.shows_details  # Beside the benchmark, they are left to the page.
        show_proofreading(report.scored.study, report.proofreading, Commands(workspace), with_counts)
        show_reviewers(report.scored.study, report.proofreading)
        for people in people_of(report.scored.study, report.proofreading):
            say(str(people))
    if with_scores:
        show_ending(report)
    say(f"Report: {workspace.report_page}", "bold")
    if report.comparison:
        show_claims(workspace)


def report_export(path: Path, out: Path) -> None:
    """Rebuilds the tables from an exported file, beside any results of the study itself."""
    results = Results.read(path)
    name = results.study.name  # Only a shipped study can be run from its name.
    study = results.study.model_copy(update={"name": f"{name}-export", "path": SHIPPED / f"{name}.toml"})
    workspace = Workspace(study, out)
    manifest = {"export": path.name, "study": json.loads(results.study.model_dump_json())}
    results = replace(results, study=study, sheets=tuple(map(_described, results.sheets)))
    with workspace.locked():
        write_json(workspace.manifest, manifest, indent=2)
        show_report(workspace, write_report(workspace, results, manifest, Tally()))


def _described(sheet: Sheet) -> Sheet:
    """Earlier exports hold only the solver's kind."""
    if sheet.described_as:
        return sheet
    solver = solver_class(sheet.settings["kind"])
    return replace(sheet, category=solver.category, described_as=solver.described_as)


def _sizes(folder: Path) -> dict[str, int]:
    paths = (path for pattern in ("*.*", "figures/*", "proofread/*.*") for path in folder.glob(pattern))
    return {str(path.relative_to(folder)): path.stat().st_size for path in paths}
