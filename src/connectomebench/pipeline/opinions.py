"""Asks a study's solvers about uncertain joins, through the stages that serve the benchmark."""

from collections import defaultdict
from dataclasses import replace

from connectomebench.core.records import NO, NO_PROMPT, YES, Task
from connectomebench.evaluate.cells import Cell, opinion_cells
from connectomebench.evaluate.jobs import Job
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.pipeline.selection import Selection
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.edits.pairs import Pair, pair_of
from connectomebench.scoring.votes import decide, read_vote

VERDICTS = {YES: Verdict.YES, NO: Verdict.NO}


def for_second_opinions(pipeline: Pipeline) -> Pipeline:
    """Its items are the uncertain joins, and those that its learners train on."""
    cells = opinion_cells(pipeline.study)
    selection = Selection(pipeline.selection.solvers, tasks=(Task.SPLIT_BINARY,))
    return replace(pipeline, cells=cells, selection=selection, uncertain=tuple({cell.dataset.name for cell in cells}))


def second_opinions(pipeline: Pipeline, datasets: list[str]) -> dict[str, dict[Pair, str]]:
    """The verdicts on the joins of these datasets, by their column."""
    asking = for_second_opinions(pipeline)
    cells = [cell for name in datasets for cell in asking.cells if cell.dataset.name == name]
    opinions: dict[str, dict[Pair, str]] = defaultdict(dict)
    for job in asking.jobs(asking.datasets(), cells) if cells else ():
        opinions[_column(job.cell)] |= _verdicts(job)
    return opinions


def _verdicts(job: Job) -> dict[Pair, str]:
    items, ballots = {item.id: item for item in job.exam.items}, defaultdict(list)
    for vote in sheet_of(job).votes:
        ballots[vote.item].append(read_vote(items[vote.item], vote))
    rules = replace(job.workspace.study.rules, silence_is_no=False)
    answers = {name: decide(items[name], cast, rules).answer for name, cast in ballots.items()}
    return {pair_of(*items[name].segments): VERDICTS.get(answer, Verdict.UNSURE) for name, answer in answers.items()}


def _column(cell: Cell) -> str:
    is_one_of_several = cell.prompt_name != NO_PROMPT and len(cell.spec.prompts) > 1
    return f"opinion_{cell.spec.label}_{cell.prompt_name}" if is_one_of_several else f"opinion_{cell.spec.label}"
