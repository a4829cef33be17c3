"""Has solvers review, through the steps that serve the benchmark. A second opinion is a short review of joins."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from connectomebench.core.records import NO, NO_PROMPT, YES, Task
from connectomebench.evaluate.cells import Cell, review_cells
from connectomebench.evaluate.jobs import Job
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.pipeline.selection import Selection
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.decisions.model_log import ModelAction, ModelLog
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.edits.pairs import pair_of
from connectomebench.proofread.job import ProofreadJob
from connectomebench.proofread.solver_sites import SiteRequest
from connectomebench.scoring.votes import decide, read_vote
from connectomebench.solvers.base import Learner
from connectomebench.telemetry.log import now

VERDICTS = {YES: Verdict.YES, NO: Verdict.NO}


def for_review(pipeline: Pipeline) -> Pipeline:
    """Its items are the sites to review, and those that its learners train on."""
    study, wanted, selection = pipeline.study, ProofreadJob(pipeline.workspace).wanted, pipeline.selection
    if limit := pipeline.review_limit:
        datasets = tuple(name for name in wanted.datasets if selection.has_dataset(study.dataset(name)))
        cells = [cell for cell in review_cells(study, selection.solvers, datasets) if selection.has_prompt(cell)]
        # A learner has seen the training box, and features are of two segments.
        has_known = not any(isinstance(cell.solver, Learner) for cell in cells)
        sites = SiteRequest(datasets, limit, has_known, has_cuts=not any(c.solver.reads_features for c in cells))
    else:
        cells = review_cells(study, wanted.second_opinion, wanted.datasets)
        sites = SiteRequest(wanted.datasets, wanted.opinions, has_known=False, has_cuts=False)
    return replace(
        pipeline, cells=cells, selection=Selection(selection.solvers, tasks=(Task.SPLIT_BINARY,)), sites=sites
    )


def record_decisions(pipeline: Pipeline) -> None:
    """Stores, as their model's decisions, the replies that are not among those yet."""
    asking, log = for_review(pipeline), ModelLog(pipeline.workspace)
    if not asking.cells:
        return
    last = {(made.reviewer, made.volume, made.pair): (made.verdict, made.text) for made in log.decisions()}
    made = (action for job in asking.jobs(asking.datasets(), asking.cells) for action in _decisions(job))
    log.add(one for one in made if last.get((one.reviewer, one.volume, one.pair)) != (one.verdict, one.text))


def _decisions(job: Job) -> Iterator[ModelAction]:
    """In the order of the queue. A reply with no plain yes or no, and a tie of votes, are unsure."""
    votes, workspace = defaultdict(list), job.workspace
    for vote in sheet_of(job).votes:
        votes[vote.item].append(vote)
    if not votes:
        return
    rules, items = replace(workspace.study.rules, silence_is_no=False), job.exam.datasets[job.cell.dataset.name].items
    dollars, is_stand_in = job.whole_estimate.dollars / len(items), bool(job.cell.solver.stand_in())
    shown = {trial.item.id: trial.request.question.options[0].shown for trial in job.exam.trials}
    for item in (item for item in items if item.id in votes):
        answer = decide(item, [read_vote(item, vote) for vote in votes[item.id]], rules).answer
        (dataset, volume), paths = item.neuron.split("\n"), workspace.picture_paths(item.scenes[0])
        yield ModelAction(
            dataset,
            *pair_of(*item.edit.split("-")),
            verdict=VERDICTS.get(answer, Verdict.UNSURE),
            reviewer=_name(job.cell),
            time=now(),
            volume=volume,
            text="\n\n".join(vote.reply.text for vote in votes[item.id]),
            pictures="\n".join(paths[one.view].relative_to(workspace.work).as_posix() for one in shown[item.id]),
            dollars=dollars,
            stand_in=is_stand_in,
        )


def _name(cell: Cell) -> str:
    is_one_of_several = cell.prompt_name != NO_PROMPT and len(cell.spec.prompts) > 1
    return f"{cell.spec.label}_{cell.prompt_name}" if is_one_of_several else cell.spec.label
