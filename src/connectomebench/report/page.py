"""report.html: a page that needs no network."""

import base64
import io
from collections.abc import Iterable
from typing import Any

import matplotlib

from connectomebench.core.files import write
from connectomebench.core.terminal import duration
from connectomebench.core.workspace import Workspace
from connectomebench.report import figures, reviewers
from connectomebench.report.contents import Report
from connectomebench.report.gallery import gallery_of
from connectomebench.report.html import templates
from connectomebench.report.leaders import leaders
from connectomebench.report.neurd import summary
from connectomebench.report.pairs import Pair
from connectomebench.report.paper.export import paper_tables
from connectomebench.report.people import people_of
from connectomebench.report.proofreading import COUNTS_MEAN, parts, trust, with_cuts
from connectomebench.report.scored import Scored, marked_name, row_name, unparsed_warning
from connectomebench.report.usage import main_runs
from connectomebench.report.waiting import SharedCommands
from connectomebench.scoring.scores import class_metric, headline, outcomes, right_answers
from connectomebench.tasks.answers import answer_name
from connectomebench.tasks.wording import WORDING

DPI = 110
HELPERS = (
    answer_name,
    class_metric,
    duration,
    headline,
    marked_name,
    outcomes,
    right_answers,
    row_name,
    trust,
    unparsed_warning,
)


def write_page(workspace: Workspace, report: Report, pairs: list[Pair], manifest: dict[str, Any]) -> None:
    scored, proofreading = report.scored, report.proofreading
    stages, samples = main_runs(workspace.telemetry)
    detections = scored.results.detections
    assessed = with_cuts(parts(scored.study, proofreading)) if proofreading else []
    for stale in workspace.figures.glob("*.png"):
        stale.unlink()
    with matplotlib.rc_context(figures.STYLE):
        plots = _saved(workspace, figures.score_plots(scored))
        neurd_plots = _saved(workspace, figures.radius_plot(detections))
        proofreading_plots = _saved(workspace, figures.proofreading_plots(assessed))
        review_plots = _saved(workspace, figures.review_plots(scored.study, proofreading))
        usage_plots = _saved(workspace, figures.usage_plot(samples))
    page = (
        templates()
        .get_template("report.html")
        .render(
            {helper.__name__: helper for helper in HELPERS},
            scored=scored,
            study=scored.study,
            manifest=manifest,
            tables=paper_tables(report.comparison),
            pairs=pairs,
            findings=report.findings,
            leaders=leaders(scored),
            waiting=report.waiting,
            wording=WORDING,
            questions={task: wording.question for task, wording in WORDING.items()},
            answered=scored.answered,
            gallery=gallery_of(workspace, scored),
            neurd=summary(detections) if detections else None,
            stages=stages.to_dict("records"),
            overviews=_overviews(workspace, scored),
            plots=plots,
            neurd_plots=neurd_plots,
            proofreading=proofreading,
            counts_mean=COUNTS_MEAN,
            parts=assessed,
            commands=SharedCommands(workspace),
            proofreading_plots=proofreading_plots,
            reviewers=reviewers,
            people=people_of(scored.study, proofreading) if proofreading else [],
            review_plots=review_plots,
            usage_plots=usage_plots,
        )
    )
    write(workspace.report_page, page)


def _overviews(workspace: Workspace, scored: Scored) -> dict[str, str]:
    paths = {name: workspace.overview(name) for name in scored.datasets}
    return {name: base64.b64encode(path.read_bytes()).decode() for name, path in paths.items() if path.exists()}


def _saved(workspace: Workspace, plots: Iterable[figures.Plot]) -> list[dict[str, Any]]:
    shown = []
    for plot in plots:
        png = io.BytesIO()
        plot.figure.savefig(png, format="png", dpi=DPI)
        write(workspace.figure(plot.name), png.getvalue())
        data = base64.b64encode(png.getvalue()).decode()
        shown.append({"name": plot.name, "caption": plot.caption, "in_paper": plot.in_paper, "data": data})
    return shown
