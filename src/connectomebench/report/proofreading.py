"""How far to trust the proofreader's joins: as a table, in the terminal and as a figure."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.study import Study
from connectomebench.core.tables import write_table
from connectomebench.core.terminal import say, show_table, with_note
from connectomebench.report.waiting import Commands
from connectomebench.scoring.proofreading import (
    TOLERATED_NODES,
    WHOLE_SHARE,
    Applied,
    Assessment,
    Level,
    NeuronCounts,
    Outcome,
    Proofreading,
)

HELD_OUT, SYNTHETIC = "held out", "synthetic data"
COLUMNS = ("part", "state", "threshold", "joins", "judged", "wrong", "vi_split", "vi_merge", "vi", "note")
NEURON_COLUMNS = ("part", "state", "neurons", "complete_and_pure", "run_length_um", "perfect_run_length_um", "note")
COUNTS_MEAN = (
    f"A neuron is complete and pure if one piece has {WHOLE_SHARE:.0%} of it, and it makes up {WHOLE_SHARE:.0%} of "
    "that piece. Run length is the expected length of skeleton that lies in one piece with a random point of it; "
    f"a piece with over {TOLERATED_NODES} nodes of each of two neurons counts for nothing."
)
CHECK_COLUMNS = (
    "dataset",
    "threshold",
    "accepted",
    "sample",
    "judged",
    "wrong",
    "joins",
    "precision",
    "low",
    "high",
    "note",
)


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

    @property
    def counts(self) -> dict[str, NeuronCounts]:
        """By state. It is empty for a scorer that an earlier release saved."""
        states = {"before": self.assessment.before, "after": self.after.variation, "oracle": self.assessment.oracle}
        return {state: vi.counts for state, vi in states.items() if vi.counts}


def parts(study: Study, done: Proofreading) -> list[Part]:
    found = [(f"{done.trained_on}, {HELD_OUT}", done.held_out, done.threshold, done.is_synthetic)]
    for outcome in done.outcomes:
        if outcome.assessment:
            name = outcome.dataset
            found.append((name, outcome.assessment, done.applied[name].threshold, study.dataset(name).synthetic))
    return [Part(name, each, each.at(level), SYNTHETIC if is_made else "") for name, each, level, is_made in found]


def write_proofreading(folder: Path, study: Study, done: Proofreading) -> None:
    write_table(folder / "proofread" / "vi.csv", COLUMNS, (row for part in parts(study, done) for row in _rows(part)))
    counts = (
        (part.name, state, own.neurons, own.whole, own.run_nm / 1e3, own.perfect_run_nm / 1e3, part.mark)
        for part in parts(study, done)
        for state, own in part.counts.items()
    )
    write_table(folder / "proofread" / "neurons.csv", NEURON_COLUMNS, counts)
    rows = (_check_row(name, applied, study.dataset(name).synthetic) for name, applied in done.applied.items())
    write_table(folder / "proofread" / "check.csv", CHECK_COLUMNS, rows)


def show_proofreading(study: Study, done: Proofreading, commands: Commands) -> None:
    rows = [
        (
            part.title,
            f"{part.after.joins:,}",
            f"{part.after.judged:,}",
            f"{part.after.wrong_share:.1%}" if part.after.judged else "",
            *(f"{vi.total:.2f} ({vi.merge:.2f})" for vi in (part.assessment.before, part.after.variation)),
            f"{part.assessment.oracle.total:.2f}",
        )
        for part in parts(study, done)
    ]
    header = ("Tissue", "Joins", "Judged", "Wrong", "VI* before (merge)", "After (merge)", "Oracle")
    show_table("Proofreading, on tissue that has a truth", header, rows)
    say(
        "* variation of information from the truth, in bits, and its merge part: less is better. No join mends a merge."
    )
    _show_counts(parts(study, done))
    for outcome in done.outcomes:
        if outcome.dataset == outcome.boxes[0]:
            say(trust(done, outcome, done.applied[outcome.dataset], commands), "bold")
            for warning in outcome.warnings:
                say(f"Warning: {', '.join(outcome.boxes)}: {warning}", "bold")


def _show_counts(assessed: list[Part]) -> None:
    rows = []
    for part in (part for part in assessed if part.counts):
        before, after = part.counts["before"], part.counts["after"]
        runs = f"{before.run_nm / 1e3:.2f} to {after.run_nm / 1e3:.2f} µm, of {after.perfect_run_nm / 1e3:.2f}"
        rows.append((part.title, f"{before.whole:,} to {after.whole:,}, of {after.neurons:,}", runs))
    if rows:
        show_table("Neurons, before and after", ("Tissue", "Complete and pure", "Run length"), rows)
        say(COUNTS_MEAN)


def trust(done: Proofreading, outcome: Outcome, applied: Applied, commands: Commands) -> str:
    """One line on how far to trust a volume's mapping, and what to do next."""
    name, check, wanted = ", ".join(outcome.boxes), applied.check, done.wanted
    command = _review(done, outcome, commands)
    if not outcome.pairs:
        return f"{name}: no two segments touch, so there is nothing to join."
    if not check.size:
        cause = outcome.held or "the scorer is sure of none"
        return f"{name}: no join is applied, since {cause}. To review them: {command}"
    if check.precision:
        return f"{name}: {check}{f', from a threshold of {check.threshold:g}' if check.threshold <= 1 else ''}."
    left = f"{check.size - check.answered} {'more ' if check.answered else ''}joins: {command}"
    if outcome.held:
        return f"{name}: the joins are ranked, and none is applied, since {outcome.held}. First check {left}"
    aim = "the lowest VI" if wanted.threshold == "lowest-vi" else f"a precision of at least {100 * wanted.precision:g}%"
    return (
        f"{name}: joins are applied from a threshold of {applied.threshold:g}, which gave {aim} held out on the "
        f"training box. To learn the precision on this volume, check {left}"
    )


def _review(done: Proofreading, outcome: Outcome, commands: Commands) -> str:
    return commands.make("review", DATASETS="" if len(outcome.boxes) == len(done.outcomes) else ",".join(outcome.boxes))


def _check_row(name: str, applied: Applied, is_synthetic: bool) -> tuple[object, ...]:
    check, note = applied.check, SYNTHETIC if is_synthetic else ""
    figures = (check.wrong, check.joins, *check.precision) if check.precision else [""] * 5
    return name, applied.threshold, applied.joins, check.size, check.answered, *figures, note


def _rows(part: Part) -> Iterator[tuple[object, ...]]:
    assessment = part.assessment
    for state, vi in (("before", assessment.before), ("oracle", assessment.oracle)):
        yield part.name, state, "", "", "", "", vi.split, vi.merge, vi.total, part.mark
    for state, level in (("after", part.after), *(("at threshold", level) for level in assessment.levels)):
        vi, counts = level.variation, (level.joins, level.judged, level.wrong)
        yield part.name, state, level.threshold, *counts, vi.split, vi.merge, vi.total, part.mark
