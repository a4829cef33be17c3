"""What reviewers' decisions are worth, and whether models have earned trust: as tables, and in the terminal."""

from collections.abc import Iterator
from pathlib import Path

from connectomebench.core.study import Study
from connectomebench.core.tables import write_table
from connectomebench.core.terminal import clauses, say, show_table, with_note
from connectomebench.report.proofreading import SYNTHETIC
from connectomebench.scoring.intervals import wilson
from connectomebench.scoring.proofreading import Proofreading, ReviewerScore

COLUMNS = (
    *("dataset", "reviewer", "decisions", "unsure", "judged", "accuracy", "low", "high"),
    *(
        "scorer_accuracy",
        "scorer_low",
        "scorer_high",
        "vi_before",
        "vi_removed",
        "perfect_vi_removed",
        "dollars",
        "note",
    ),
)
CURVE_COLUMNS = ("dataset", "reviewer", "decisions", "dollars", "vi", "perfect_vi", "note")
HEADER = ("Reviewer", "Decisions (unsure)", "Judged", "Accuracy", "The scorer's", "VI removed", "By a perfect one")
EXPLANATION = (
    "Accuracy is on the reviewer's yes and no that the truth can judge, with a 95% interval. The VI is what its "
    "decisions alone would remove if all were applied. The perfect reviewer decides the same sites."
)


def reviewer_name(study: Study, score: ReviewerScore) -> str:
    return with_note(score.reviewer, _note(study, score))


def reviewer_title(study: Study, score: ReviewerScore) -> str:
    return with_note(f"{score.reviewer} on {score.dataset}", _note(study, score))


def reviewer_rows(study: Study, done: Proofreading) -> list[tuple[str, ...]]:
    """Under HEADER."""
    return [
        (
            reviewer_title(study, score),
            f"{score.curve[-1].decisions:,} ({score.unsure:,})",
            f"{score.judged:,}",
            *(str(wilson(right, score.judged)) if score.judged else "" for right in (score.right, score.scorer_right)),
            *(f"{bits:.3f}" for bits in score.removed),
        )
        for score in done.reviewers
    ]


def trust_lines(done: Proofreading) -> Iterator[str]:
    for dataset, models in done.trust.items():
        yield from (f"{dataset}: the model {name} {trust}" for name, trust in models.items())


def show_reviewers(study: Study, done: Proofreading) -> None:
    if done.reviewers:
        show_table("Reviewers, on tissue that has a truth", HEADER, reviewer_rows(study, done))
        say(EXPLANATION)
    for line in trust_lines(done):
        say(line, "bold")


def write_reviewers(folder: Path, study: Study, done: Proofreading) -> None:
    write_table(folder / "proofread" / "reviewers.csv", COLUMNS, (_row(study, score) for score in done.reviewers))
    points = (
        (score.dataset, score.reviewer, point.decisions, point.dollars, point.vi, point.perfect_vi, _note(study, score))
        for score in done.reviewers
        for point in score.curve
    )
    write_table(folder / "proofread" / "review-curves.csv", CURVE_COLUMNS, points)


def _row(study: Study, score: ReviewerScore) -> tuple[object, ...]:
    shares = (wilson(right, score.judged) for right in (score.right, score.scorer_right))
    figures = [figure if score.judged else "" for share in shares for figure in (share.value, share.low, share.high)]
    first, last = score.curve[0], score.curve[-1]
    counts = (last.decisions, score.unsure, score.judged)
    return score.dataset, score.reviewer, *counts, *figures, first.vi, *score.removed, last.dollars, _note(study, score)


def _note(study: Study, score: ReviewerScore) -> str:
    is_synthetic = study.dataset(score.dataset).synthetic
    return clauses("model-labelled" * score.is_model, "stand-in" * score.is_stand_in, SYNTHETIC * is_synthetic)
