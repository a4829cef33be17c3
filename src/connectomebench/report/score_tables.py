"""Scores and verdicts as CSV files."""

import math
from collections.abc import Iterator
from pathlib import Path

from connectomebench.core.tables import write_table
from connectomebench.core.terminal import clauses
from connectomebench.report.scored import COUNTED_APART, Scored
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.scores import Score, outcomes, right_answers
from connectomebench.tasks.answers import answer_name
from connectomebench.tasks.splits import public_id

PREDICTIONS = (
    *("dataset", "task", "item", "solver", "prompt", "answer", "verdict", "correct"),
    *("segments", "x_nm", "y_nm", "z_nm", "link", "id", "note"),
)
CELL = ("dataset", "protocol", "task", "solver", "prompt")
SCORES = (*CELL, "metric", "value", "ci_low", "ci_high", "n", "n_failed", "note", "fingerprint")
EMPTY = dict.fromkeys(("accuracy", "balanced_accuracy"), Interval(math.nan))


def write_scores(folder: Path, scored: Scored) -> None:
    scores, confusions = [], []
    for score in scored.scores:
        sheet = score.sheet
        cell = (sheet.dataset, scored.study.protocol, sheet.task, sheet.solver, sheet.prompt)
        note = clauses(scored.data_mark(sheet.dataset), *scored.remarks(score))
        further = (score.n, sheet.failed, note, sheet.fingerprint)
        scores += [(*cell, name, m.value, m.low, m.high, *further) for name, m in _metrics(score)]
        confusions += [(*cell, *entry, note) for entry in _confusion(score)]
    write_table(folder / "scores.csv", SCORES, scores)
    write_table(folder / "confusion.csv", (*CELL, "right_answer", "verdict", "items", "note"), confusions)


def write_predictions(folder: Path, scored: Scored) -> None:
    write_table(folder / "predictions.csv", PREDICTIONS, _predictions(scored))


def _predictions(scored: Scored) -> Iterator[tuple[object, ...]]:
    ids = {
        (name, item.id): public_id(name, item) for name, dataset in scored.datasets.items() for item in dataset.items
    }
    for score in scored.scores:
        sheet = score.sheet
        note = clauses(scored.data_mark(sheet.dataset), sheet.stand_in and f"stand-in: {sheet.stand_in}")
        for verdict in score.verdicts.values():
            item, scene = verdict.item, verdict.item.scenes[0]
            judged = (item.answer, verdict.answer, f"{verdict.credit:g}")
            place = [round(nm) for nm in scene.box.center_nm] if scene.meshes else [""] * 3
            further = (" ".join(item.segments), *place, item.link, ids[sheet.dataset, item.id], note)
            yield sheet.dataset, sheet.task, item.id, sheet.solver, sheet.prompt, *judged, *further


def _metrics(score: Score) -> Iterator[tuple[str, Interval]]:
    yield from (score.metrics or EMPTY).items()
    if score.sheet.mean_looks is not None:
        yield "looks_per_question", Interval(score.sheet.mean_looks)
    for status in filter(score.statuses.get, COUNTED_APART):
        yield f"{status}_share", Interval(score.statuses[status] / score.statuses.total())


def _confusion(score: Score) -> Iterator[tuple[str, str, float]]:
    task = score.sheet.task
    for right, row in zip(right_answers(task), () if score.confusion is None else score.confusion, strict=False):
        for verdict, count in zip(outcomes(task), row, strict=True):
            if count:
                yield answer_name(task, right), answer_name(task, verdict), float(count)
