"""What a study found, in sentences. They open its report, and end its run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from connectomebench.core.records import FORMAT, Category
from connectomebench.core.terminal import counted, listed
from connectomebench.core.workspace import Workspace
from connectomebench.report.claims.contrasts import Contrast, contrasts_of, neurd_contrasts
from connectomebench.report.claims.rows import measurements_of
from connectomebench.report.leaders import leaders, who_did_best
from connectomebench.report.pairs import adds_em, lead
from connectomebench.report.paper.comparison import Agreement, Compared
from connectomebench.report.preview import ShownQuestion, ShownScore, shown_question, shown_scores
from connectomebench.report.proofreading import ScoredTissue, missed_precision, parts
from connectomebench.report.scored import FEW_ITEMS, Scored, marked_name
from connectomebench.report.waiting import Waiting
from connectomebench.scoring.proofreading import Proofreading


@dataclass(frozen=True)
class Findings:
    """Stored beside the report, for the page that has the claims and links all studies."""

    study: str
    tested: str
    best: str
    further: list[str]
    paper: str
    """Empty unless the study has the paper's data."""
    paper_cause: str
    next_step: Waiting | None
    format: int = FORMAT
    contrasts: tuple[Contrast, ...] = ()
    scores: tuple[ShownScore, ...] = ()
    question: ShownQuestion | None = None


def findings(
    workspace: Workspace,
    scored: Scored,
    comparison: Sequence[Compared],
    waiting: Sequence[Waiting],
    proofreading: Proofreading | None,
) -> Findings:
    commonest = max((line for line in waiting if line.command), key=lambda line: line.cells, default=None)
    is_waiting = any(cell.paper and cell.status is Agreement.NOT_RUN for cell in comparison)
    rows, proofread = (
        list(measurements_of(scored, comparison)),
        _proofread(scored, proofreading) if proofreading else (),
    )
    return Findings(
        study=scored.study.name,
        tested=_tested(scored) or ("No question has been answered yet." if scored.scores and not proofreading else ""),
        best=who_did_best(scored, leaders(scored)),
        further=[*_models(scored), *em_sentences(scored), *_people(scored), *proofread],
        paper=_paper(comparison),
        paper_cause=f"The commonest cause: {commonest.cause}." if commonest and is_waiting else "",
        next_step=next((line for line in waiting if line.command), None),
        contrasts=(*contrasts_of(rows), *neurd_contrasts(scored.results.detections, comparison)),
        scores=tuple(shown_scores(rows)),
        question=shown_question(workspace, scored),
    )


def em_sentences(scored: Scored) -> Iterator[str]:
    """One for each solver and dataset, with the paired difference on each task."""
    changes = defaultdict(list)
    for (task, dataset), group in scored.answered.items():
        for one, other in ((a, b) for a, b in permutations(group, 2) if adds_em(a.sheet, b.sheet)):
            change = lead(scored, one, other)
            points = f"{100 * change.value:+.0f} ({100 * change.low:+.0f} to {100 * change.high:+.0f})"
            changes[marked_name(one.sheet), scored.title(dataset)].append(f"{points} on {task}")
    for (solver, data), own in changes.items():
        yield f"What EM adds to the shapes, in points with 95% intervals, for {solver} on {data}: {', '.join(own)}."


def _tested(scored: Scored) -> str:
    if not (answered := [score for score in scored.scores if score.n]):
        return ""
    questions: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for score in (score for score in answered if not score.sheet.shortcut):
        questions[score.sheet.solver].update((score.sheet.dataset, name) for name in score.verdicts)
    solvers = [f"{solver} ({counted(len(own), 'question')})" for solver, own in questions.items()]
    data = [scored.described(score.sheet.dataset) for score in answered]
    return f"Picture questions from {listed(data)} were answered by {listed(solvers) or 'the probes'}."


def _people(scored: Scored) -> Iterator[str]:
    credits: dict[str, list[float]] = defaultdict(list)
    for score in (score for score in scored.scores if score.n and score.sheet.category is Category.PERSON):
        credits[score.sheet.solver] += [verdict.credit for verdict in score.verdicts.values()]
    if tallies := [f"{name} got {sum(own):g} of {len(own)} right" for name, own in credits.items()]:
        yield f"Among people, {listed(tallies)}."


def _models(scored: Scored) -> Iterator[str]:
    """The paper asks about these, so they get a sentence even if none leads."""
    scores = [score for score in scored.scores if score.n and score.sheet.category is Category.LANGUAGE_MODEL]
    judged = [score for score in scores if score.n >= FEW_ITEMS]
    names = listed([score.sheet.solver for score in scores])
    if judged:
        over = [s for s in judged if s.figure.low > scored.chance(s.sheet.task, s.sheet.dataset)]
        mark = ", stand-ins among them" if any(score.sheet.stand_in for score in judged) else ""
        yield f"Vision-language models ({names}{mark}) are clearly over chance in {len(over)} of {len(judged)} scores."
    elif scores:
        yield f"Vision-language models ({names}) had too few questions to be judged."


def _neurons_gained(part: ScoredTissue) -> str:
    before, after = part.counts["before"], part.counts["after"]
    return (
        f" Of {after.neurons:,} neurons, those that are complete and pure went from {before.whole:,} to "
        f"{after.whole:,}, and expected run length from {before.run_nm / 1e3:.2f} to {after.run_nm / 1e3:.2f} µm."
    )


def _proofread(scored: Scored, done: Proofreading) -> Iterator[str]:
    for outcome in done.outcomes:
        applied, data = done.applied[outcome.dataset], scored.described(outcome.dataset)
        part = next((part for part in parts(scored.study, done) if part.name == outcome.dataset), None)
        cut = f"made {applied.cuts.joins:,} cuts and " if applied.cuts else ""
        if part and part.after.judged:
            yield (
                f"Automatic proofreading of {data} {cut}joined {part.after.joins:,} pairs of pieces, "
                f"and {part.after.wrong_share:.0%} of the {part.after.judged:,} that could be judged are wrong. It "
                f"{'removed' if part.lowered >= 0 else 'added'} {abs(part.lowered):.0%} of its error, whose merge part "
                f"went from {part.before.merge:.2f} to {part.after.variation.merge:.2f} bits."
                f"{_neurons_gained(part)} {missed_precision(done, part)}"
            ).strip()
        elif outcome.held and not applied.check.precision and not (applied.cuts and applied.cuts.joins):
            yield f"Automatic proofreading of {data} ranked its joins, and applies none before a check."
        else:
            checked = f"; {applied.check}" if applied.check.size else ""
            yield f"Automatic proofreading of {data} {cut}joined {applied.joins:,} pairs of pieces{checked}."


def _paper(comparison: Sequence[Compared]) -> str:
    if not (cells := [cell for cell in comparison if cell.paper]):
        return ""
    counts = Counter(cell.status for cell in cells)
    words = {
        Agreement.INCONCLUSIVE: "are inconclusive",
        Agreement.PARTIAL: "are partly done",
        Agreement.STAND_IN: "were run with stand-ins",
        Agreement.RETIRED: "need models that are retired",
    }
    rest = "".join(f", {counts[status]} {text}" for status, text in words.items() if counts[status])
    return (
        f"Of the {len(cells)} numbers in the paper's tables, {counts[Agreement.REPRODUCED]} are reproduced, "
        f"{counts[Agreement.DIFFERS]} differ{rest}, and {counts[Agreement.NOT_RUN]} wait."
    )
