"""The report's figures. Each is saved as a file and shown on the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from connectomebench.core.records import NO_PROMPT, SEGMENT_CLASSES, Detections, Task
from connectomebench.core.study import Study
from connectomebench.core.terminal import marked, with_note
from connectomebench.report.people import People, people_of
from connectomebench.report.proofreading import ScoredTissue
from connectomebench.report.reviewers import reviewer_title
from connectomebench.report.scored import Scored, marked_name
from connectomebench.scoring.curves import Curve
from connectomebench.scoring.detections import CURVE_RADII_NM, RADIUS_NM, chance_rate, finished, hit_rate
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.proofreading import Proofreading
from connectomebench.scoring.scores import Score, class_metric, headline

STYLE: Any = {
    "text.parse_math": False,  # Names come from users.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=colormaps["tab10"](range(10)).tolist()),
    "legend.frameon": False,
}
PANEL_INCHES, LABELLED_PANEL_INCHES = 4.2, 6.0
BLUE, ORANGE, GREY = "#1f77b4", "#ff7f0e", "#8a9099"
PEOPLE_TITLE, VI_LEFT, NO_REVIEW = "People, in other tools", "VI left, in bits: less is better", "the scorer, no review"
PAPER_CLASS_FIGURES = {
    ("mouse", "description"): 7,
    ("mouse", "null"): 8,
    ("fly", "description"): 9,
    ("fly", "null"): 10,
}

Groups = Mapping[tuple[Task, str], Sequence[Score]]


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    figure: Figure
    in_paper: int | None = None
    """The number of the paper's figure that shows the same."""


def score_plots(scored: Scored) -> Iterator[Plot]:
    if groups := scored.answered:
        yield _overview(scored, groups)
    if binary := {(task, dataset): group for (task, dataset), group in groups.items() if task.is_binary}:
        yield _roc(scored, binary)
        yield from _precision(scored, binary)
    yield from _prompts(scored, groups)
    yield from _classes(scored, groups)


def proofreading_plots(parts: Sequence[ScoredTissue]) -> Iterator[Plot]:
    for number, part in enumerate(parts, 1):
        figure, (left, right) = _panels([f"Precision\n{part.title}", f"Variation of information\n{part.title}"], 3)
        assessment = part.assessment
        left.plot(*np.reshape(assessment.precisions, (-1, 2)).T, color=BLUE)
        left.set(
            xlabel=f"{part.kind} made that can be judged",
            ylabel="share that is right",
            ylim=(min(0.8, left.get_ylim()[0]), 1.005),
        )
        left.axvline(part.after.judged, color=GREY, linestyle=":")
        joins = [0, *(level.joins for level in assessment.levels)]
        states = [assessment.before, *(level.variation for level in assessment.levels)]
        for name in ("split", "merge", "total"):
            right.plot(joins, [getattr(state, name) for state in states], label=name)
        right.axhline(assessment.oracle.total, color=GREY, linestyle="--", label="the oracle's total")
        right.axvline(part.after.joins, color=GREY, linestyle=":")
        right.set(xlabel=f"{part.kind} made", ylabel="bits", ylim=(0, None))
        _legend(figure)
        caption = f"{part.kind.capitalize()} in {part.title}. Dotted: the last that is accepted."
        yield Plot(f"proofreading-{number}", caption, figure)


def review_plots(study: Study, done: Proofreading | None) -> Iterator[Plot]:
    if not done:
        return
    people = {own.tissue.name: own for own in people_of(study, done)}
    for number, score in enumerate(done.reviewers, 1):
        title, curve = reviewer_title(study, score), score.curve
        across = {"decisions": [float(point.decisions) for point in curve]}
        if curve[-1].dollars:
            across["dollars, estimated"] = [point.dollars for point in curve]
        beside = people.get(score.dataset)
        figure, panels = _panels([title] * len(across) + [PEOPLE_TITLE] * bool(beside), 3, columns=3)
        caption = f"The error that is left by {title}, if all its decisions are applied."
        if beside:
            axes = panels.pop()
            axes.sharey(panels[0])
            axes.axhline(curve[-1].vi, color=BLUE, linewidth=1)
            _people(axes, beside)
            caption += " On the right, what each person left. Those under the blue line did better."
        for axes, (name, values) in zip(panels, across.items(), strict=True):
            axes.axhline(curve[0].vi, color=GREY, linestyle=":", label=NO_REVIEW)
            axes.plot(values, [point.vi for point in curve], color=BLUE, label="this reviewer")
            axes.plot(values, [point.perfect_vi for point in curve], color=GREY, linestyle="--", label="a perfect one")
            axes.set(xlabel=name, ylabel=VI_LEFT)
        _legend(figure)
        yield Plot(f"review-{number}", caption, figure)
    reviewed = {score.dataset for score in done.reviewers}
    for number, own in enumerate((own for name, own in people.items() if name not in reviewed), 1):
        figure, (axes,) = _panels([f"{PEOPLE_TITLE}\n{own.tissue.title}"], 3)
        axes.axhline(own.tissue.after.variation.total, color=BLUE, label=NO_REVIEW, zorder=1)
        _people(axes, own)
        _legend(figure)
        yield Plot(f"people-{number}", f"The error that each person left in {own.tissue.title}.", figure)


def _people(axes: Any, people: People) -> None:
    """By rank, since nobody counted their decisions."""
    axes.plot(range(1, len(people.ranked) + 1), people.ranked, "o", color=ORANGE, markersize=3, label="a person")
    axes.axhline(people.median, color=ORANGE, linestyle="--", linewidth=1, label="the median person")
    axes.axhline(people.start, color="black", linestyle="-.", linewidth=1, label="the start")
    axes.set(xlabel="people, from best to worst", ylabel=VI_LEFT, xlim=(0.5, len(people.ranked) + 0.5))
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def _panels(
    titles: Sequence[str], height: float, columns: int = 2, width: float = PANEL_INCHES
) -> tuple[Figure, list[Any]]:
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure = Figure((width * min(2.4, max(1.5, columns)), rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n, title=title) for n, title in enumerate(titles, 1)]


def _titles(scored: Scored, groups: Groups) -> list[str]:
    return [f"{task}\n{scored.title(dataset)}" for task, dataset in groups]


def _legend(figure: Figure) -> None:
    lines = {name: line for axes in figure.axes for line, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(lines) // 2))
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=2)


def _looks(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The same line for a solver in every panel."""
    return {
        name: look | {"label": name}
        for name, look in zip(dict.fromkeys(names), STYLE["axes.prop_cycle"](), strict=False)
    }


def _dot(axes: Any, y: float, metric: Interval, **look: Any) -> None:
    axes.plot([metric.low, metric.high], [y, y], color=look["color"], linestyle="-", linewidth=1)
    axes.plot(metric.value, y, "o", markersize=4, **look | {"linestyle": ""}, clip_on=False)


def _overview(scored: Scored, groups: Groups) -> Plot:
    figure, panels = _panels(
        _titles(scored, groups), 0.9 + 0.2 * max(map(len, groups.values())), width=LABELLED_PANEL_INCHES
    )
    for axes, ((task, dataset), group) in zip(panels, groups.items(), strict=True):
        for y, score in enumerate(group):
            _dot(axes, y, score.metrics[headline(task)], color=GREY if score.sheet.shortcut else BLUE)
        axes.set_yticks(range(len(group)), [f"{marked_name(score.sheet)}, n={score.n}" for score in group])
        axes.axvline(scored.chance(task, dataset), color=GREY, linestyle=":")
        axes.set(xlim=(0, 1), ylim=(len(group) - 0.5, -0.5))
    return Plot(
        "scores", "Accuracy (balanced for segment types) with 95% intervals. Dotted: chance. Grey: probes.", figure
    )


def _roc(scored: Scored, groups: Groups) -> Plot:
    figure, panels = _panels(_titles(scored, groups), 3.6)
    looks = _looks([marked_name(score.sheet) for group in groups.values() for score in group])
    for axes, group in zip(panels, groups.values(), strict=True):
        for score in group:
            if curve := Curve.of(score):
                axes.plot(curve.false_alarms, curve.coverage, **looks[marked_name(score.sheet)])
        axes.set(xlabel="false positive rate", ylabel="true positive rate", xlim=(0, 1), ylim=(0, 1.01))
    _legend(figure)
    return Plot("roc", "ROC curves, from the share of yes votes or the solver's own probability.", figure, 4)


def _precision(scored: Scored, groups: Groups) -> Iterator[Plot]:
    rates = {"1 in 2": 0.5, "1 in 100": 0.01}
    figure, panels = _panels(
        [f"{title}, {name} is an error" for title in _titles(scored, groups) for name in rates], 2.8
    )
    looks = _looks([marked_name(score.sheet) for group in groups.values() for score in group])
    for axes, (group, rate) in zip(panels, ((g, r) for g in groups.values() for r in rates.values()), strict=True):
        for score in group:
            if (curve := Curve.of(score)) and len(curve.coverage) > 3:
                found = curve.coverage > 0
                axes.plot(curve.coverage[found], curve.precision(rate)[found], **looks[marked_name(score.sheet)])
        axes.set(xlabel="coverage: share of errors found", ylabel="precision", xlim=(0, 1), ylim=(0, 1.01))
    if any(axes.lines for axes in panels):
        _legend(figure)
        caption = (
            "For a proofreader: how many flags are right, against how many errors are found. At 1 in 100, a precision "
            "of 1 means only that no false flag was seen among these items."
        )
        yield Plot("precision", caption, figure)


def _prompts(scored: Scored, groups: Groups) -> Iterator[Plot]:
    prompted = {key: [score for score in group if score.sheet.prompt != NO_PROMPT] for key, group in groups.items()}
    varied = {key: group for key, group in prompted.items() if len({score.sheet.prompt for score in group}) > 1}
    if not varied:
        return
    looks = _looks([score.sheet.prompt for group in varied.values() for score in group])
    most = max(len({score.sheet.solver for score in group}) for group in varied.values())
    figure, panels = _panels(_titles(scored, varied), 0.9 + 0.35 * most, width=LABELLED_PANEL_INCHES)
    for axes, ((task, _), group) in zip(panels, varied.items(), strict=True):
        names = {score.sheet.solver: marked(score.sheet.solver, score.sheet.stand_in) for score in group}
        for score in group:
            offset = 0.7 * (list(looks).index(score.sheet.prompt) + 0.5) / len(looks) - 0.35
            y = list(names).index(score.sheet.solver) + offset
            _dot(axes, y, score.metrics[headline(task)], **looks[score.sheet.prompt])
        axes.set_yticks(range(len(names)), names.values())
        axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    _legend(figure)
    yield Plot("prompts", "Accuracy with each prompt.", figure, 6)


def _classes(scored: Scored, groups: Groups) -> Iterator[Plot]:
    metrics = ("accuracy", "precision", "recall")
    for (task, dataset), group in groups.items():
        if task is not Task.SEGMENT_TYPE:
            continue
        for prompt in sorted({score.sheet.prompt for score in group} - {NO_PROMPT}) or [NO_PROMPT]:
            shown = [score for score in group if score.sheet.prompt in (prompt, NO_PROMPT)]
            figure, panels = _panels([f"{metric}\n{scored.title(dataset)}" for metric in metrics], 3.2, columns=3)
            for axes, metric in zip(panels, metrics, strict=True):
                for n, score in enumerate(shown):
                    values = [score.metrics[class_metric(metric, letter)].value for letter in SEGMENT_CLASSES]
                    places = np.arange(len(values)) + 0.8 * (n + 0.5) / len(shown) - 0.4
                    colour = colormaps["tab20" if len(shown) > 10 else "tab10"](n % 20)
                    axes.bar(places, values, 0.8 / len(shown), label=marked_name(score.sheet), color=colour)
                axes.set_xticks(range(len(SEGMENT_CLASSES)), SEGMENT_CLASSES.values(), rotation=30, ha="right")
                axes.set_ylim(0, 1)
            _legend(figure)
            number = PAPER_CLASS_FIGURES.get((scored.datasets[dataset].species, prompt))
            yield Plot(f"classes-{dataset}-{prompt}", f"Segment types of {dataset}, class by class.", figure, number)


def radius_plot(detections: Detections | None) -> Iterator[Plot]:
    if not detections or not finished(detections.events):
        return
    figure, (axes,) = _panels([with_note("NEURD", detections.stand_in and f"stand-in: {detections.stand_in}")], 3)
    rates = [hit_rate(detections.events, radius) for radius in CURVE_RADII_NM]
    microns = np.divide(CURVE_RADII_NM, 1000)
    axes.plot(microns, [rate.value for rate in rates], marker="o", label="the events", clip_on=False)
    axes.fill_between(microns, [rate.low for rate in rates], [rate.high for rate in rates], alpha=0.15)
    axes.plot(microns, [chance_rate(detections.events, r) for r in CURVE_RADII_NM], label="random points on the mesh")
    axes.axvline(RADIUS_NM / 1000, color=GREY, linestyle=":")
    axes.set(xlabel="radius (µm)", ylabel="hit rate", ylim=(0, 1))
    _legend(figure)
    yield Plot(
        "neurd", "NEURD's hit rate over the radius, with its Wilson interval. Dotted: the paper's radius.", figure
    )


def usage_plot(samples: pd.DataFrame) -> Iterator[Plot]:
    """The stages end to end, whichever runs they belong to."""
    if samples.empty:
        return
    titles = {"cpu_percent": "CPU (% of one core)", "memory_mb": "memory (MB)"}
    if samples.gpu_percent.notna().any():
        titles |= {"gpu_percent": "GPU (%)", "gpu_memory_mb": "GPU memory (MB)"}
    figure, panels = _panels(list(titles.values()), 2.4)
    start_s = 0.0
    for stage, rows in samples.groupby("stage", sort=False):
        times = pd.to_datetime(rows.time, errors="coerce")
        seconds = start_s + (times - times.min()).dt.total_seconds()
        start_s = seconds.max() + 1
        for axes, column in zip(panels, titles, strict=True):
            axes.plot(seconds, rows[column].fillna(0), label=stage, marker=".", markersize=2)
            axes.set_xlabel("seconds")
    _legend(figure)
    yield Plot("telemetry", "What each stage used.", figure)
