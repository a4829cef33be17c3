"""How far to trust the proofreader's edits: as a table, in the terminal and as a figure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
    Check,
    Level,
    NeuronCounts,
    Outcome,
    Proofreading,
    Variation,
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
    "kind",
)


@dataclass(frozen=True)
class ScoredTissue:
    """Tissue that has a truth, and on which the scorer was not trained."""

    name: str
    assessment: Assessment
    after: Level
    mark: str
    kind: str = "joins"
    cuts: "ScoredTissue | None" = None
    """Its cuts alone, if it has supervoxels. The joins follow them."""

    @property
    def before(self) -> Variation:
        return (self.cuts or self).assessment.before

    @property
    def title(self) -> str:
        return with_note(self.name, self.mark)

    @property
    def lowered(self) -> float:
        before = self.before.total
        return 1 - self.after.variation.total / before if before else 0

    @property
    def counts(self) -> dict[str, NeuronCounts]:
        """By state. It is empty for a scorer that an earlier release saved."""
        states = {"before": self.before, "after": self.after.variation, "oracle": self.assessment.oracle}
        return {state: vi.counts for state, vi in states.items() if vi.counts}


def parts(study: Study, done: Proofreading) -> list[ScoredTissue]:
    name, is_made = f"{done.trained_on}, {HELD_OUT}", done.is_synthetic
    cuts = _cuts_alone(name, done.held_out_cuts, done.cut_threshold, is_made) if done.held_out_cuts else None
    found = [_part(name, done.held_out, done.threshold, is_made, cuts)]
    for outcome in done.outcomes:
        name, applied = outcome.dataset, done.applied[outcome.dataset]
        joins, cuts, is_made = outcome.assessment, None, study.dataset(name).synthetic
        if outcome.cuts and outcome.cuts.assessment and applied.cuts:
            cuts = _cuts_alone(name, outcome.cuts.assessment, applied.cuts.threshold, is_made)
            joins = outcome.cuts.joins_after[cuts.after.threshold]
        if joins:
            found.append(_part(name, joins, applied.threshold, is_made, cuts))
    return found


def with_cuts(found: Iterable[ScoredTissue]) -> list[ScoredTissue]:
    """Each after its own cuts alone."""
    return [one for part in found for one in (part.cuts, part) if one]


def _part(
    name: str, assessment: Assessment, threshold: float, is_synthetic: bool, cuts: ScoredTissue | None
) -> ScoredTissue:
    return ScoredTissue(name, assessment, assessment.at(threshold), SYNTHETIC if is_synthetic else "", cuts=cuts)


def _cuts_alone(name: str, assessment: Assessment, threshold: float, is_synthetic: bool) -> ScoredTissue:
    return replace(_part(f"{name}, cuts alone", assessment, threshold, is_synthetic, None), kind="cuts")


def write_proofreading(folder: Path, study: Study, done: Proofreading) -> None:
    figures = (row for part in with_cuts(parts(study, done)) for row in _rows(part))
    write_table(folder / "proofread" / "vi.csv", COLUMNS, figures)
    counts = (
        (part.name, state, own.neurons, own.whole, own.run_nm / 1e3, own.perfect_run_nm / 1e3, part.mark)
        for part in parts(study, done)
        for state, own in part.counts.items()
    )
    write_table(folder / "proofread" / "neurons.csv", NEURON_COLUMNS, counts)
    kinds = ((name, kind) for name, applied in done.applied.items() for kind in (applied, applied.cuts) if kind)
    rows = (_check_row(name, applied, study.dataset(name).synthetic) for name, applied in kinds)
    write_table(folder / "proofread" / "check.csv", CHECK_COLUMNS, rows)


def show_proofreading(study: Study, done: Proofreading, commands: Commands, with_counts: bool) -> None:
    rows = [
        (
            part.title,
            f"{part.after.joins:,}",
            f"{part.after.judged:,}",
            f"{part.after.wrong_share:.1%}" if part.after.judged else "",
            *(f"{vi.total:.2f} ({vi.merge:.2f})" for vi in (part.before, part.after.variation)),
            f"{part.assessment.oracle.total:.2f}",
        )
        for part in with_cuts(parts(study, done))
    ]
    header = (
        "Tissue",
        "Edits" if done.held_out_cuts else "Joins",
        "Judged",
        "Wrong",
        "VI* before (merge)",
        "After (merge)",
        "Oracle",
    )
    show_table("Proofreading, on tissue that has a truth", header, rows)
    note = "The joins follow the cuts." if done.held_out_cuts else "No join mends a merge."
    say(f"* variation of information from the truth, in bits, and its merge part: less is better. {note}")
    if with_counts:
        _show_counts(parts(study, done))
    for part in with_cuts(parts(study, done)):
        if missed := missed_precision(done, part):
            say(f"Warning: {part.title}: {missed}", "bold")
    for outcome in done.outcomes:
        if outcome.dataset == outcome.boxes[0]:
            say(trust(done, outcome, done.applied[outcome.dataset], commands), "bold")
            if outcome.pairs:
                say(f"{', '.join(outcome.boxes)}: {done.applied[outcome.dataset].forecast}")
            for warning in outcome.warnings:
                say(f"Warning: {', '.join(outcome.boxes)}: {warning}", "bold")


def missed_precision(done: Proofreading, part: ScoredTissue) -> str:
    precision, wanted = 1 - part.after.wrong_share, done.wanted
    if not part.after.judged or wanted.threshold == "lowest-vi" or precision >= wanted.precision:
        return ""
    return f"Its precision, {precision:.1%}, misses the {100 * wanted.precision:g}% that was asked for."


def _show_counts(assessed: list[ScoredTissue]) -> None:
    rows = []
    for part in (part for part in assessed if part.counts):
        before, after = part.counts["before"], part.counts["after"]
        runs = f"{before.run_nm / 1e3:.2f} to {after.run_nm / 1e3:.2f} µm, of {after.perfect_run_nm / 1e3:.2f}"
        rows.append((part.title, f"{before.whole:,} to {after.whole:,}, of {after.neurons:,}", runs))
    if rows:
        show_table("Neurons, before and after", ("Tissue", "Complete and pure", "Run length"), rows)
        say(COUNTS_MEAN)


def trust(done: Proofreading, outcome: Outcome, applied: Applied, commands: Commands) -> str:
    """How far to trust a volume's result, and what to do next."""
    name, command = ", ".join(outcome.boxes), _review(done, outcome, commands)
    if not outcome.pairs:
        return f"{name}: no two segments touch, so there is nothing to join."
    kinds = [(applied.cuts, outcome.cuts.held)] if applied.cuts and outcome.cuts else []
    kinds.append((applied, outcome.held))
    first, *others = (_state(done, *kind) for kind in kinds)
    states = ". ".join([f"{name}: {first}", *(state[0].upper() + state[1:] for state in others)])
    checks = [kind.check for kind, _ in kinds if kind.check.size]
    if not checks:
        return f"{states}. To review them: {command}"
    if not (left := " and ".join(_left(check) for check in checks if not check.precision)):
        return f"{states}."
    is_held = any(held and kind.check.size for kind, held in kinds)
    return f"{states}. {'First' if is_held else 'To learn the precision on this volume,'} check {left}: {command}"


def _state(done: Proofreading, applied: Applied, held: str) -> str:
    check, wanted = applied.check, done.wanted
    if not check.size:
        return f"no {check.kind.removesuffix('s')} is applied, since {held or 'the scorer is sure of none'}"
    if check.precision:
        return f"{check}{f', from a threshold of {check.threshold:g}' if check.threshold <= 1 else ''}"
    if held:
        return f"the {check.kind} are ranked, and none is applied, since {held}"
    aim = "the lowest VI" if wanted.threshold == "lowest-vi" else f"a precision of at least {100 * wanted.precision:g}%"
    return (
        f"{check.kind} are applied from a threshold of {applied.threshold:g}, which gave {aim} held out on the "
        "training box"
    )


def _left(check: Check) -> str:
    return f"{check.size - check.answered} {'more ' if check.answered else ''}{check.kind}"


def _review(done: Proofreading, outcome: Outcome, commands: Commands) -> str:
    return commands.make("review", DATASETS="" if len(outcome.boxes) == len(done.outcomes) else ",".join(outcome.boxes))


def _check_row(name: str, applied: Applied, is_synthetic: bool) -> tuple[object, ...]:
    check, note = applied.check, SYNTHETIC if is_synthetic else ""
    figures = (check.wrong, check.joins, *check.precision) if check.precision else [""] * 5
    return name, applied.threshold, applied.joins, check.size, check.answered, *figures, note, check.kind


def _rows(part: ScoredTissue) -> Iterator[tuple[object, ...]]:
    assessment = part.assessment
    for state, vi in (("before", part.before), ("oracle", assessment.oracle)):
        yield part.name, state, "", "", "", "", vi.split, vi.merge, vi.total, part.mark
    for state, level in (("after", part.after), *(("at threshold", level) for level in assessment.levels)):
        vi, counts = level.variation, (level.joins, level.judged, level.wrong)
        yield part.name, state, level.threshold, *counts, vi.split, vi.merge, vi.total, part.mark
