"""The steps that report on a study. They import the report stage late, since only some images have its packages."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from connectomebench.core.errors import BenchError
from connectomebench.core.terminal import say
from connectomebench.pipeline import REFERENCE, SOLVER_REVIEW
from connectomebench.pipeline.manifest import write_manifest
from connectomebench.pipeline.proofread import proofreading_obstacle
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.job import ProofreadJob

if TYPE_CHECKING:
    from connectomebench.report.contents import Report


def write(pipeline: Pipeline) -> "Report":
    from connectomebench.report import write_report

    workspace, study = pipeline.workspace, pipeline.study
    with pipeline.stage("report") as tally:
        for name in sorted(workspace.people.labelled_datasets() - {spec.name for spec in study.datasets}):
            say(f"  people.json has labels for '{name}': if you renamed that dataset, rename it there too")
        for line in pipeline.upgrade.lost_ratings(pipeline.datasets):
            say(f"  {line}")
        results = pipeline.results()
        manifest = write_manifest(workspace, results.datasets)
        if proofreading := ProofreadJob(workspace).finished() if study.proofread else None:
            from connectomebench.proofread.export.handover import with_applied

            proofreading = with_applied(workspace, proofreading)
        return write_report(workspace, results, manifest, tally, proofreading)


def report(pipeline: Pipeline, goal: str, require_all: bool = False) -> None:
    from connectomebench.report import show_report

    written = write(pipeline)
    if cause := proofreading_obstacle(pipeline):
        say(f"  proofreading is skipped: {cause}")
    show_report(pipeline.workspace, written, with_scores=goal not in ("proofread", SOLVER_REVIEW))
    selected = [pipeline.selection.has_cell(cell) and not cell.is_audit for cell in pipeline.cells]
    sheets = [sheet for sheet, chosen in zip(written.scored.results.sheets, selected, strict=True) if chosen]
    if require_all and (missing := [s for s in sheets if s.obstacle and not s.is_retired]):
        raise BenchError(f"all cells were required, and {len(missing)} of {len(sheets)} are incomplete")


def export(pipeline: Pipeline) -> None:
    pipeline.prepared()  # Or a whole export could silently give way to a part of it.
    results = pipeline.results()
    if not (count := sum(len(sheet.votes) for sheet in results.sheets)):
        raise BenchError(f"{pipeline.workspace.work} holds no replies to the present items; run the study first")
    results.export(pipeline.workspace.export)
    say(f"Exported {count} replies to {pipeline.workspace.export}")


def dataset(pipeline: Pipeline) -> None:
    from connectomebench.report.dataset import write_dataset
    from connectomebench.report.scored import Scored

    with pipeline.stage("dataset") as tally:
        datasets = replace(pipeline, exports=True).prepared()
        write_dataset(pipeline.workspace, list(datasets.values()), Scored.of(pipeline.results()), tally)


def verify(pipeline: Pipeline, reference: Path = REFERENCE, update: bool = False) -> None:
    from connectomebench.report.reference import update_reference, verify

    (update_reference if update else verify)(pipeline.workspace, pipeline.datasets(), reference)
