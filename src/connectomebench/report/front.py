"""The page that links every study, and the last lines of a run."""

from collections.abc import Sequence
from pathlib import Path

from connectomebench.core.files import write
from connectomebench.core.terminal import say
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.report.findings import Findings
from connectomebench.report.html import templates

OWN_MODEL = "Next, score a model of your own: make score MODEL=name"


def every_study(workspace: Workspace) -> list[Findings]:
    """The paper's first, and the demo last."""
    paths = workspace.findings_of_all_studies()
    found = filter(None, (read_record(path, Findings) for path in paths))
    return sorted(found, key=lambda findings: (not findings.paper, findings.study == "demo"))


def write_front_page(workspace: Workspace) -> None:
    write(workspace.front_page, templates().get_template("index.html").render(studies=every_study(workspace)))


def conclude(studies: Sequence[Findings], page: Path) -> None:
    say("\nWhat was found", "bold")
    for findings in studies:
        sentences = filter(None, (findings.paper, findings.best or ("" if findings.paper else findings.tested)))
        say(f"  {findings.study}: {' '.join(sentences) or ' '.join(findings.further)}")
    if step := next(filter(None, (findings.next_step for findings in studies)), None):
        who = f" of {', '.join(step.solvers)}" if step.solvers else ""
        say(f"Most results{who} are blocked by: {step.cause}")
        say(f"Then run: {step.command}")
    else:
        say(OWN_MODEL)
    say(f"Report: {page}", "bold")
