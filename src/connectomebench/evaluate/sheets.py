"""A job's votes, as the report takes them."""

from connectomebench.core.errors import Cause
from connectomebench.core.records import Sheet, ViewKind
from connectomebench.core.terminal import clauses
from connectomebench.evaluate.jobs import Job
from connectomebench.evaluate.served import ServedExam
from connectomebench.scoring.fingerprints import fingerprint

SEES_MORE = "sees more than the pictures: the voxels, the neighbours and any EM"


def sheet_of(job: Job, obstacle: str = "") -> Sheet:
    """`obstacle` is what keeps the solver from running now, if anything does."""
    exam, cell, solver, replies, stop = job.exam, job.cell, job.cell.solver, job.replies, job.stop
    open_trials = [trial for trial in exam.trials if not replies.answers(trial.request.key)]
    open_items = {trial.item.id for trial in open_trials}
    finished = (trial for trial in exam.trials if trial.item.id not in open_items)
    if not open_items and not exam.missing_input:
        causes = ("", "")
    elif solver.has_ended():
        causes = ("", solver.obstacle())
    elif stop.kind is Cause.RETIRED:
        causes = ("", stop.text)
    elif exam.missing_input:
        causes = (exam.missing_input, obstacle)
    else:
        causes = ("", obstacle or stop.text or "it has not been run")
    why = clauses(*causes)
    settings = {"kind": cell.spec.kind, "votes": cell.votes} | solver.model_dump(mode="json", exclude_defaults=True)
    if cell.spec.views or ViewKind.EM in cell.views:
        settings["views"] = list(map(str, cell.views))
    if cell.spec.shots:
        settings["shots"] = cell.spec.shots
    examples = f"shown {cell.spec.shots} worked examples first" if cell.spec.shots else ""
    votes = tuple(trial.voted(replies[trial.request.key]) for trial in finished)
    return Sheet(
        dataset=cell.dataset.name,
        task=cell.task,
        solver=cell.spec.label,
        prompt=cell.prompt_name,
        votes=votes,
        wanted=len({trial.item.id for trial in exam.trials}) or len(exam.items),
        failed=len({trial.item.id for trial in open_trials if trial.request.key in replies}),
        obstacle=why,
        causes=causes,
        stand_in=solver.stand_in(),
        shortcut=solver.is_shortcut,
        settings=settings,
        dollars=job.estimate.dollars + job.estimate.headroom,
        note=clauses(SEES_MORE if solver.reads_features else "", examples, exam.note),
        category=solver.category,
        described_as=solver.described_as,
        fingerprint=fingerprint(exam.datasets.get(cell.dataset.name), exam.study.protocol, votes),
        looks=exam.looks if isinstance(exam, ServedExam) else {},
        is_retired=bool(why) and (solver.has_ended() or stop.kind is Cause.RETIRED),
    )
