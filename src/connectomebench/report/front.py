"""The claims and every study: as the front page, as a table, and as the last lines of a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from connectomebench.core.files import write
from connectomebench.core.tables import write_table
from connectomebench.core.terminal import say, screen
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.report.claims.contrasts import contrasts_of
from connectomebench.report.claims.rows import Basis, committed_measurements, printed_measurements
from connectomebench.report.claims.status import OPEN, REPRODUCED, Claim, claims_of
from connectomebench.report.findings import Findings
from connectomebench.report.html import templates
from connectomebench.report.preview import SHOWN_TASK, ShownQuestion, ShownScore, shown_scores
from connectomebench.tasks.wording import WORDING

COLUMNS = ("claim", "status", "evidence", "command")
MOST_SCORES = 7
KINDS_OF_EVIDENCE = (
    "Evidence, from the strongest: a rerun on the paper's data with the paper's model; "
    "elsewhere, on other real tissue or with another solver; the paper's own numbers."
)


@dataclass(frozen=True)
class Front:
    studies: list[Findings]
    """The paper's first, and the demo last."""
    claims: list[Claim]

    @classmethod
    def of(cls, workspace: Workspace) -> "Front":
        found = filter(None, (read_record(path, Findings) for path in workspace.findings_of_all_studies()))
        studies = sorted(found, key=lambda findings: (not findings.paper, findings.study == "demo"))
        measured = (contrast for study in studies for contrast in study.contrasts)
        return cls(studies, claims_of([*measured, *contrasts_of(committed_measurements())], workspace.out))

    @property
    def summary(self) -> str:
        statuses = [claim.status.partition(";")[0] for claim in self.claims if claim.is_papers]
        counts = Counter({REPRODUCED: 0})
        counts.update(sorted(statuses, key=lambda status: status == OPEN))
        return f"Of its {len(statuses)} claims: {', '.join(f'{count} {status}' for status, count in counts.items())}."

    @property
    def question(self) -> ShownQuestion | None:
        questions = (study.question for study in self.studies if study.question)
        return max(questions, key=lambda question: question.is_real, default=None)

    @property
    def scores(self) -> list[ShownScore]:
        """The paper's, then ours. Those that are no evidence are shown only if there are no others."""
        ours = list(dict.fromkeys(score for study in self.studies for score in study.scores))
        real = [score for score in ours if score.basis in (Basis.RERUN, Basis.ELSEWHERE)]
        shown = sorted(real or ours, key=lambda score: score.is_probe)
        known = (list(printed_measurements()), committed_measurements())
        return [*(score for rows in known for score in shown_scores(rows)), *shown[-MOST_SCORES:]]


def write_front(workspace: Workspace) -> None:
    front = Front.of(workspace)
    write_table(workspace.claims, COLUMNS, map(_row, front.claims))
    page = templates().get_template("index.html")
    words = {"scored_question": WORDING[SHOWN_TASK].question, "kinds_of_evidence": KINDS_OF_EVIDENCE}
    write(workspace.front_page, page.render(words, front=front))


def show_claims(workspace: Workspace) -> None:
    front = Front.of(workspace)
    say(f"\nWhat the paper claims. {front.summary}", "bold")
    say(KINDS_OF_EVIDENCE)
    _show([claim for claim in front.claims if claim.is_papers])
    say("\nWhat this bundle finds", "bold")
    _show([claim for claim in front.claims if not claim.is_papers])
    say(f"\nThe claims, and every study's report: {workspace.front_page}", "bold")


def _row(claim: Claim) -> tuple[str, ...]:
    return claim.statement.text, claim.status, ". ".join(map(str, claim.evidence)) or "None yet", claim.command


def _show(claims: Sequence[Claim]) -> None:
    for number, claim in enumerate(claims, 1):
        status, *reason = claim.status.partition(";")
        say(f"{number}. {claim.statement.text}: {status.upper()}{''.join(reason)}", "bold")
        for evidence in claim.evidence:
            if evidence.basis is not Basis.SYNTHETIC or screen.shows_details:
                say(f"     {evidence}")
        if not claim.is_settled:
            say(f"     {claim.next_step}: {claim.command}")
