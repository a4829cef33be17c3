"""How far to trust the proofreader's joins: as a table, in the terminal and as a figure."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.proofreading import Assessment, Level, Proofreading
from connectomebench.core.study import Study
from connectomebench.core.tables import write_table
from connectomebench.core.terminal import say, show_table, with_note

HELD_OUT, SYNTHETIC = "held out", "synthetic data"
COLUMNS = ("part", "state", "threshold", "joins", "judged", "wrong", "vi_split", "vi_merge", "vi", "note")


@dataclass(frozen=True)
class Part:
    """Tissue that has a truth, and on which the scorer was not trained."""

    name: str
    assessment: Assessment
    after: Level
    mark: str

    @property
    def title(self) -> str:
        return with_note(self.name, self.mark)

    @property
    def lowered(self) -> float:
        before = self.assessment.before.total
        return 1 - self.after.variation.total / before if before else 0


def parts(study: Study, done: Proofreading) -> list[Part]:
    found = [(f"{done.trained_on}, {HELD_OUT}", done.held_out, done.is_synthetic)]
    found += [(o.dataset, o.assessment, study.dataset(o.dataset).synthetic) for o in done.outcomes if o.assessment]
    return [Part(name, each, each.at(done.threshold), SYNTHETIC if is_made else "") for name, each, is_made in found]


def write_proofreading(folder: Path, study: Study, done: Proofreading) -> None:
    write_table(folder / "proofread" / "vi.csv", COLUMNS, (row for part in parts(study, done) for row in _rows(part)))


def show_proofreading(study: Study, done: Proofreading) -> None:
    rows = [
        (
            part.title,
            f"{part.after.joins:,}",
            f"{part.after.wrong_share:.1%}",
            *(f"{vi.total:.2f}" for vi in (part.assessment.before, part.after.variation, part.assessment.oracle)),
        )
        for part in parts(study, done)
    ]
    show_table(
        f"Proofreading: {rule(study, done)}", ("Tissue", "Joins", "Wrong", "VI* before", "After", "Oracle"), rows
    )
    say("* variation of information from the truth, in bits: less is better. Merge errors are not repaired.")
    for outcome in done.outcomes:
        for warning in outcome.warnings:
            say(f"Warning: {outcome.dataset}: {warning}", "bold")


def rule(study: Study, done: Proofreading) -> str:
    assert study.proofread
    is_by_vi = study.proofread.threshold == "lowest-vi"
    aim = "the lowest VI" if is_by_vi else f"a precision of {100 * study.proofread.precision:g}%"
    if done.threshold > 1:
        return f"no join is accepted, since no threshold gave {'a lower VI' if is_by_vi else aim} on held-out tissue"
    return f"joins are accepted from a probability of {done.threshold:g}, for {aim} on held-out tissue"


def _rows(part: Part) -> Iterator[tuple[object, ...]]:
    assessment = part.assessment
    for state, vi in (("before", assessment.before), ("oracle", assessment.oracle)):
        yield part.name, state, "", "", "", "", vi.split, vi.merge, vi.total, part.mark
    for state, level in (("after", part.after), *(("at threshold", level) for level in assessment.levels)):
        vi, counts = level.variation, (level.joins, level.judged, level.wrong)
        yield part.name, state, level.threshold, *counts, vi.split, vi.merge, vi.total, part.mark
