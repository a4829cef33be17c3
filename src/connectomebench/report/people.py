"""People's finished segmentations of a dataset, beside its start, the scorer and the reviewers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from connectomebench.core.study import Study
from connectomebench.core.tables import write_table
from connectomebench.report.proofreading import ScoredTissue, parts
from connectomebench.report.reviewers import reviewer_name
from connectomebench.scoring.proofreading import PersonScore, Proofreading

COLUMNS = ("dataset", "person", "vi_split", "vi_merge", "vi", "vi_start", "note")
LEAST_GAIN = 1e-6
"""In bits. The start under other ids differs from itself in the last digits."""


@dataclass(frozen=True)
class People:
    tissue: ScoredTissue
    scores: tuple[PersonScore, ...]

    @property
    def start(self) -> float:
        return self.tissue.before.total

    @property
    def ranked(self) -> list[float]:
        """The VI that each left, the best first."""
        return sorted(score.variation.total for score in self.scores)

    @property
    def median(self) -> float:
        return median(self.ranked)

    @property
    def improved(self) -> int:
        return sum(vi < self.start - LEAST_GAIN for vi in self.ranked)

    def rows(self, study: Study, done: Proofreading) -> list[tuple[str, str, str]]:
        """Who, after how many decisions, left what VI. The least comes first."""
        rows = [("the start", "", self.start), ("the scorer, no review", "0", self.tissue.after.variation.total)]
        for score in (score for score in done.reviewers if score.dataset == self.tissue.name):
            rows.append((reviewer_name(study, score), f"{score.curve[-1].decisions:,}", score.curve[-1].vi))
        levels = {"the best person": self.ranked[0], "the median person": self.median}
        rows += [(name, "unknown", vi) for name, vi in levels.items()]
        return [(name, decisions, f"{vi:.3f}") for name, decisions, vi in sorted(rows, key=lambda row: row[2])]

    def __str__(self) -> str:
        start = f"{self.tissue.title}: from a VI of {self.start:.3f},"
        if len(self.scores) == 1:
            return f"{start} one person reached {self.median:.3f}."
        return (
            f"{start} {len(self.scores):,} people reached a median of {self.median:.3f}, and at best "
            f"{self.ranked[0]:.3f}. {self.improved:,} of them improved on the start."
        )


def people_of(study: Study, done: Proofreading) -> list[People]:
    """For each dataset that names some."""
    tissues = {part.name: part for part in parts(study, done)}
    return [People(tissues[outcome.dataset], outcome.people) for outcome in done.outcomes if outcome.people]


def write_people(folder: Path, study: Study, done: Proofreading) -> None:
    path, rows = folder / "proofread" / "people.csv", [row for own in people_of(study, done) for row in _rows(own)]
    if rows:
        write_table(path, COLUMNS, rows)
    else:
        path.unlink(missing_ok=True)


def _rows(people: People) -> Iterator[tuple[object, ...]]:
    for score in people.scores:
        vi = score.variation
        yield people.tissue.name, score.name, vi.split, vi.merge, vi.total, people.start, people.tissue.mark
