"""Who did best in each test, as far as the paired intervals can tell."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from connectomebench.core.terminal import counted, listed
from connectomebench.report.pairs import lead
from connectomebench.report.scored import FEW_ITEMS, Scored, marked_name
from connectomebench.scoring.scores import Score
from connectomebench.tasks.wording import WORDING


@dataclass(frozen=True)
class Leader:
    """The solver with the highest score on one task of one dataset."""

    score: Score
    chance: float
    probe: float | None
    """The best probe's figure."""
    doubt: str
    """Why its score shows no understanding of shape, if so."""
    rivals: int
    close: list[str]
    """The rivals that are not clearly behind it."""

    @property
    def names(self) -> list[str]:
        return sorted([marked_name(self.score.sheet), *self.close])

    @property
    def outcome(self) -> str:
        """The same words for all tests that ended alike."""
        if self.doubt:
            return "no solver clearly beats both chance and the probes"
        if self.close:
            return f"{listed(self.names)} share the top, too close to tell apart"
        beaten = ("chance", "" if self.probe is None else "the probes", "the other solvers" if self.rivals else "")
        return f"{self.names[0]} clearly beats {listed([name for name in beaten if name])}"


def leaders(scored: Scored) -> list[Leader]:
    """A solver with very few items leads only where no other has more."""
    found = []
    for (task, dataset), group in scored.answered.items():
        probes = [score for score in group if score.sheet.shortcut]
        if solvers := [score for score in group if not score.sheet.shortcut]:
            best = max(solvers, key=lambda score: (score.n >= FEW_ITEMS, score.figure.value))
            rivals = [score for score in solvers if score is not best]
            close = [marked_name(score.sheet) for score in rivals if not lead(scored, best, score).low > 0]
            chance, probe = scored.chance(task, dataset), max((s.figure.value for s in probes), default=None)
            found.append(Leader(best, chance, probe, _doubt(scored, best, chance, probes), len(rivals), close))
    return found


def who_did_best(scored: Scored, every: Sequence[Leader]) -> str:
    if not every:
        return ""
    (first, count), *rest = Counter(leader.outcome for leader in every).most_common()
    sentences = [f"In {count} of {counted(len(every), 'test')}, {first}."]
    sentences += [f"In {count}, {outcome}." for outcome, count in rest]
    if clear := [leader for leader in every if not leader.doubt]:
        top = max(clear, key=lambda leader: leader.score.figure.value - max(leader.chance, leader.probe or 0))
        sheet, probe = top.score.sheet, "" if top.probe is None else f" and the best probe {top.probe:.0%}"
        sentences.append(
            f"For example, {marked_name(sheet)} got {top.score.figure.value:.0%} right on "
            f'"{WORDING[sheet.task].question}" in {scored.title(sheet.dataset)}, '
            f"where guessing gets {top.chance:.0%}{probe}."
        )
    return " ".join(sentences)


def _doubt(scored: Scored, best: Score, chance: float, probes: Sequence[Score]) -> str:
    if best.n < FEW_ITEMS:
        return f"only {best.n} items"
    if not best.figure.low > chance:
        return "not clearly over chance"
    return "" if all(lead(scored, best, probe).low > 0 for probe in probes) else "not clearly over the probes"
