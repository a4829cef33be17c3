"""From the contrasts of all studies to each claim's status and evidence."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from statistics import fmean

from connectomebench.core.terminal import clauses, counted, listed, with_note
from connectomebench.report.claims.contrasts import PRINTED_NEURD, Contrast, Lean, Topic, contrasts_of
from connectomebench.report.claims.rows import STANDARD_SET, Basis, printed_measurements
from connectomebench.report.claims.statements import OURS, PAPERS, Statement

BY_LUCK, RARELY = 0.025, 0.05
"""How often a 95% interval falls wholly on one side by luck; and how rare a count must be to be more than luck."""
MOST_SPELLED_OUT = 2
REPRODUCED, OPEN = "reproduced", "open"


class Support(StrEnum):
    HOLDS = "holds"
    PARTLY = "partly holds"
    MIXED = "mixed"
    FAILS = "fails"
    UNCLEAR = "unclear"


DECIDED = (Support.HOLDS, Support.PARTLY, Support.MIXED, Support.FAILS)
STATUSES = {
    Basis.RERUN: (REPRODUCED, "partly reproduced", "mixed on a rerun", "not reproduced"),
    Basis.ELSEWHERE: ("seen elsewhere", "partly seen elsewhere", "mixed elsewhere", "not seen elsewhere"),
    Basis.PRINTED: tuple(
        f"{OPEN}; the paper's own numbers {words}"
        for words in ("support it", "partly support it", "are mixed", "speak against it")
    ),
}
"""In the order of DECIDED. A stand-in or synthetic data decides nothing."""
LABELS = {
    Basis.RERUN: "Rerun",
    Basis.ELSEWHERE: "Elsewhere",
    Basis.PRINTED: "The paper's numbers",
    Basis.STAND_IN: "Stand-in, no evidence",
    Basis.SYNTHETIC: "Synthetic data, no evidence",
}
MEASURED = "Measured"
STAGING_DOUBT = "but see our first finding, on its staging"


@dataclass(frozen=True)
class Evidence:
    """All that one basis says of one claim."""

    basis: Basis
    support: Support
    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"


@dataclass(frozen=True)
class Claim:
    statement: Statement
    evidence: list[Evidence]
    """The strongest first."""
    command: str

    @property
    def is_papers(self) -> bool:
        return self.statement in PAPERS

    @property
    def deciding(self) -> Evidence | None:
        return next((one for one in self.evidence if one.basis in STATUSES and one.support in DECIDED), None)

    @property
    def status(self) -> str:
        if not (one := self.deciding):
            return OPEN
        return STATUSES[one.basis][DECIDED.index(one.support)] if self.is_papers else one.support

    @property
    def is_settled(self) -> bool:
        return bool(self.deciding and (self.deciding.basis is Basis.RERUN or not self.is_papers))

    @property
    def next_step(self) -> str:
        """What stands before its command."""
        needs = self.statement.needs
        return with_note("To repeat it" if self.is_settled else "To settle it", needs and f"needs {needs}")


def claims_of(contrasts: Iterable[Contrast], out: Path) -> list[Claim]:
    """`contrasts` are those of any number of studies. The paper's own are added."""
    every = dict.fromkeys([*contrasts, *contrasts_of(list(printed_measurements())), PRINTED_NEURD])
    claims = []
    for statement in (*PAPERS, *OURS):
        groups = ([c for c in every if (c.topic, c.basis) == (statement.topic, basis)] for basis in Basis)
        evidence = [_evidence(statement, group) for group in groups if group]
        claims.append(Claim(statement, evidence, statement.command(out)))
    return claims


def support_of(leans: Counter[Lean]) -> Support:
    is_for, is_against = (_is_more_than_luck(leans[lean], leans.total()) for lean in (Lean.FOR, Lean.AGAINST))
    if is_against:
        return Support.MIXED if is_for else Support.FAILS
    if not is_for:
        return Support.UNCLEAR
    return Support.HOLDS if 2 * leans[Lean.FOR] > leans.total() else Support.PARTLY


def _is_more_than_luck(count: int, total: int) -> bool:
    fewer = sum(math.comb(total, n) * BY_LUCK**n * (1 - BY_LUCK) ** (total - n) for n in range(count))
    return 1 - fewer < RARELY


def _evidence(statement: Statement, group: Sequence[Contrast]) -> Evidence:
    """Other solvers count only where no vision-language model does, so that they never cover for one."""
    basis, used = group[0].basis, [contrast for contrast in group if contrast.is_by_model] or group
    leans = Counter(contrast.lean for contrast in used)
    support, against = support_of(leans), f", {leans[Lean.AGAINST]} against" if leans[Lean.AGAINST] else ""
    tally = f"{leans[Lean.FOR]} of {counted(len(used), 'comparison')} clearly for{against}"
    caveat = "" if used[0].is_by_model else "no vision-language model"
    doubt = STAGING_DOUBT if statement.topic is Topic.SPLITS and basis in (Basis.RERUN, Basis.PRINTED) else ""
    label = MEASURED if basis is Basis.ELSEWHERE and statement in OURS else LABELS[basis]
    verdict = f"{support}, with {tally}" if basis in STATUSES else tally
    return Evidence(basis, support, label, clauses(verdict, _figures(statement, used), _stored(used), caveat, doubt))


def _stored(contrasts: Sequence[Contrast]) -> str:
    """So that nobody takes the committed answers for those of their own run."""
    is_stored = [contrast.data.startswith(STANDARD_SET) for contrast in contrasts]
    return f"{'' if all(is_stored) else 'partly '}from stored answers" if any(is_stored) else ""


def _figures(statement: Statement, contrasts: Sequence[Contrast]) -> str:
    words = statement.figures
    if len(contrasts) <= MOST_SPELLED_OUT:
        return clauses(*(f"{words.format(first=c.first, second=c.second)} ({c.solver} on {c.data})" for c in contrasts))
    means = words.format(first=fmean(c.first for c in contrasts), second=fmean(c.second for c in contrasts))
    if contrasts[0].basis is Basis.PRINTED:
        return f"on average {means}"
    return f"on average {means} ({listed([c.solver for c in contrasts])} on {listed([c.data for c in contrasts])})"
