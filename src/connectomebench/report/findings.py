"""What a study found, in sentences. They open its report, and end its run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from connectomebench.core.records import FORMAT, Category
from connectomebench.core.terminal import with_note
from connectomebench.report.paper.comparison import Agreement, Compared
from connectomebench.report.proofreading import Part, parts
from connectomebench.report.scored import FEW_ITEMS, Scored, marked_name
from connectomebench.report.waiting import Waiting
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.proofreading import Proofreading
from connectomebench.scoring.scores import Score, headline
from connectomebench.tasks.wording import WORDING

MOST_NAMED = 5


@dataclass(frozen=True)
class Leader:
    """The best solver on one task of one dataset."""

    score: Score
    chance: float
    probe: float | None
    """The best probe's figure."""

    @property
    def figure(self) -> Interval:
        return _figure(self.score)

    @property
    def doubt(self) -> str:
        if self.score.n < FEW_ITEMS:
            return f"only {self.score.n} items"
        if not self.figure.low > self.chance:
            return "not clearly over chance"
        return "" if self.figure.low > (self.probe or 0) else "not clearly over the probes"


@dataclass(frozen=True)
class Findings:
    """Stored beside the report, for the page that links all studies."""

    study: str
    tested: str
    best: str
    further: list[str]
    paper: str
    """Empty unless the study has the paper's data."""
    paper_cause: str
    next_step: Waiting | None
    format: int = FORMAT


def leaders(scored: Scored) -> list[Leader]:
    """A solver with very few items leads only where no other has more."""
    found = []
    for (task, dataset), group in scored.answered.items():
        probes = [_figure(score).value for score in group if score.sheet.shortcut]
        if rivals := [score for score in group if not score.sheet.shortcut]:
            best = max(rivals, key=lambda score: (score.n >= FEW_ITEMS, _figure(score).value))
            found.append(Leader(best, scored.chance(task, dataset), max(probes, default=None)))
    return found


def findings(
    scored: Scored, comparison: Sequence[Compared], waiting: Sequence[Waiting], proofreading: Proofreading | None
) -> Findings:
    commonest = max((line for line in waiting if line.command), key=lambda line: line.cells, default=None)
    is_waiting = any(cell.paper and cell.status is Agreement.NOT_RUN for cell in comparison)
    return Findings(
        study=scored.study.name,
        tested=_tested(scored),
        best=_best(scored),
        further=[*_models(scored), *_people(scored), *(_proofread(scored, proofreading) if proofreading else ())],
        paper=_paper(comparison),
        paper_cause=f"The commonest cause: {commonest.cause}." if commonest and is_waiting else "",
        next_step=next((line for line in waiting if line.command), None),
    )


def _tested(scored: Scored) -> str:
    answered = [score for score in scored.scores if score.n]
    if not answered:
        return "No question has been answered yet." if scored.scores else ""
    questions: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for score in (score for score in answered if not score.sheet.shortcut):
        questions[score.sheet.solver].update((score.sheet.dataset, name) for name in score.verdicts)
    solvers = [f"{solver} ({len(own):,})" for solver, own in questions.items()]
    data = [_data(scored, score.sheet.dataset) for score in answered]
    return f"Picture questions from {_listed(data)} were answered by {_listed(solvers) or 'the probes'}."


def _best(scored: Scored) -> str:
    if not (every := leaders(scored)):
        return ""
    wins = Counter(marked_name(leader.score.sheet) for leader in every)
    name, count = wins.most_common(1)[0]
    own = [leader for leader in every if marked_name(leader.score.sheet) == name]
    top = max(own, key=lambda leader: (not leader.doubt, leader.figure.value - max(leader.chance, leader.probe or 0)))
    sheet, value = top.score.sheet, top.figure.value
    kind = f", {sheet.described_as}," if sheet.described_as else ""
    taken = sum(any(marked_name(score.sheet) == name for score in group) for group in scored.answered.values())
    probe = "" if top.probe is None else f" and the best probe {top.probe:.0%}"
    unclear = sum(bool(leader.doubt) for leader in every)
    caveat = (
        f" In {unclear} of all {len(every)} tests, no solver clearly beats chance and the probes." if unclear else ""
    )
    return (
        f"The solver {name}{kind} did best in {count} of its {taken} tests. Its widest lead was on "
        f'"{WORDING[sheet.task].question}" in {_data(scored, sheet.dataset)}, with '
        f"{with_note(f'{value:.0%} right', top.doubt)}, where guessing gets {top.chance:.0%}{probe}.{caveat}"
    )


def _people(scored: Scored) -> Iterator[str]:
    credits: dict[str, list[float]] = defaultdict(list)
    for score in (score for score in scored.scores if score.n and score.sheet.category is Category.PERSON):
        credits[score.sheet.solver] += [verdict.credit for verdict in score.verdicts.values()]
    if tallies := [f"{name} got {sum(own):g} of {len(own)} right" for name, own in credits.items()]:
        yield f"Among people, {_listed(tallies)}."


def _models(scored: Scored) -> Iterator[str]:
    """The paper asks about these, so they get a sentence even if none leads."""
    scores = [score for score in scored.scores if score.n and score.sheet.category is Category.LANGUAGE_MODEL]
    judged = [score for score in scores if score.n >= FEW_ITEMS]
    names = _listed([score.sheet.solver for score in scores])
    if judged:
        over = [s for s in judged if _figure(s).low > scored.chance(s.sheet.task, s.sheet.dataset)]
        mark = ", stand-ins among them" if any(score.sheet.stand_in for score in judged) else ""
        yield f"Vision-language models ({names}{mark}) are clearly over chance in {len(over)} of {len(judged)} scores."
    elif scores:
        yield f"Vision-language models ({names}) had too few questions to be judged; the command make score asks more."


def _neurons_gained(part: Part) -> str:
    before, after = part.counts["before"], part.counts["after"]
    return (
        f" Of {after.neurons:,} neurons, those that are complete and pure went from {before.whole:,} to "
        f"{after.whole:,}, and expected run length from {before.run_nm / 1e3:.2f} to {after.run_nm / 1e3:.2f} µm."
    )


def _proofread(scored: Scored, done: Proofreading) -> Iterator[str]:
    for outcome in done.outcomes:
        applied = done.applied[outcome.dataset]
        part = next((part for part in parts(scored.study, done) if part.name == outcome.dataset), None)
        if part and part.after.judged:
            yield (
                f"Automatic proofreading of {part.title} joined {part.after.joins:,} pairs of pieces, "
                f"{part.after.wrong_share:.0%} of the {part.after.judged:,} that could be judged wrongly. It "
                f"{'removed' if part.lowered >= 0 else 'added'} {abs(part.lowered):.0%} of its error, whose merge part "
                f"went from {part.assessment.before.merge:.2f} to {part.after.variation.merge:.2f} bits."
                f"{_neurons_gained(part)}"
            )
        elif outcome.held and not applied.check.precision:
            yield f"Automatic proofreading of {outcome.dataset} ranked its joins, and applies none before a check."
        else:
            checked = f"; {applied.check}" if applied.check.size else ""
            yield f"Automatic proofreading of {outcome.dataset} joined {applied.joins:,} pairs of pieces{checked}."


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


def _data(scored: Scored, dataset: str) -> str:
    return with_note(dataset, scored.data_mark(dataset) or f"real {scored.datasets[dataset].species} tissue")


def _figure(score: Score) -> Interval:
    return score.metrics[headline(score.sheet.task)]


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
