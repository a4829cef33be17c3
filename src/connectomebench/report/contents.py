"""All that a report says, for its page and for the terminal."""

from dataclasses import dataclass, replace

from connectomebench.core.workspace import Workspace
from connectomebench.report.findings import Findings, findings
from connectomebench.report.paper.comparison import Compared, compare
from connectomebench.report.scored import Scored
from connectomebench.report.waiting import Commands, Waiting, grouped, waits_of
from connectomebench.scoring.proofreading import Proofreading
from connectomebench.scoring.results import Results


@dataclass(frozen=True)
class Report:
    scored: Scored
    comparison: list[Compared]
    waiting: list[Waiting]
    findings: Findings
    proofreading: Proofreading | None

    @classmethod
    def of(cls, workspace: Workspace, results: Results, proofreading: Proofreading | None) -> "Report":
        scored = Scored.of(results)
        comparison, in_paper = compare(scored, workspace), {s.name for s in results.study.datasets if s.name_in_paper}
        # Whoever only proofreads has prepared no questions, and waits for no probe.
        wanted = (s for s in results.sheets if not (proofreading and s.shortcut and s.dataset not in scored.datasets))
        others = (waits_of(sheet) for sheet in wanted if sheet.dataset not in in_paper)
        compared = ([replace(wait, is_papers=bool(cell.paper)) for wait in cell.waits] for cell in comparison)
        waiting = grouped([*compared, *others], Commands(workspace))
        found = findings(workspace, scored, comparison, waiting, proofreading)
        return cls(scored, comparison, waiting, found, proofreading)
