"""Asks a study's solvers about uncertain joins, through the stages that serve the benchmark."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from connectomebench.core.records import NO, NO_PROMPT, YES, Dataset, Task
from connectomebench.core.study import DatasetSpec
from connectomebench.core.terminal import Tally
from connectomebench.evaluate.cells import Cell, opinion_cells
from connectomebench.evaluate.jobs import Job as SolverJob
from connectomebench.evaluate.run import run_jobs
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.pipeline.selection import Selection
from connectomebench.pipeline.stages import Pipeline
from connectomebench.prep import Needs
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.edits.pairs import Pair, pair_of
from connectomebench.proofread.job import Job
from connectomebench.proofread.uncertain_joins import staged_doubts
from connectomebench.scoring.votes import decide, read_vote
from connectomebench.solvers.base import Learner
from connectomebench.solvers.hosted.budget import Budget

VERDICTS = {YES: Verdict.YES, NO: Verdict.NO}


@dataclass
class Consultation(Pipeline):
    """Its items are the uncertain joins, and those that its learners train on."""

    @classmethod
    def of(cls, pipeline: Pipeline) -> "Consultation":
        selection = Selection(pipeline.selection.solvers, tasks=(Task.SPLIT_BINARY,))
        return cls(pipeline.workspace, selection, pipeline.permission, pipeline.workers)

    def __post_init__(self) -> None:
        """The selection has been checked."""

    @cached_property
    def cells(self) -> list[Cell]:
        return opinion_cells(self.study)

    @property
    def specs(self) -> list[DatasetSpec]:
        return [*self._teachers, *{cell.dataset.name: cell.dataset for cell in self.cells}.values()]

    @property
    def needs(self) -> Needs:
        return [(spec, {Task.SPLIT_BINARY.subject}) for spec in self._teachers]

    @property
    def _teachers(self) -> list[DatasetSpec]:
        names = {cell.solver.train_on for cell in self.cells if isinstance(cell.solver, Learner)}
        return [spec for spec in self.study.datasets if spec.name in names]

    def datasets(self) -> dict[str, Dataset]:
        job, names = Job(self.workspace), {cell.dataset.name for cell in self.cells}
        found = {name: dataset for name, dataset in super().datasets().items() if name not in names}
        return found | {name: doubts for name in names if (doubts := staged_doubts(job, name))}

    def ask(self, jobs: list[SolverJob], budget: Budget, tally: Tally) -> None:
        run_jobs(jobs, self.permission, budget, tally)

    def opinions(self, dataset: str) -> dict[str, dict[Pair, str]]:
        cells = [cell for cell in self.cells if cell.dataset.name == dataset]
        return {_column(job.cell): self._verdicts(job) for job in self.jobs(self.datasets(), cells)} if cells else {}

    def _verdicts(self, job: SolverJob) -> dict[Pair, str]:
        items, ballots = {item.id: item for item in job.exam.items}, defaultdict(list)
        for vote in sheet_of(job).votes:
            ballots[vote.item].append(read_vote(items[vote.item], vote))
        rules = replace(self.study.rules, silence_is_no=False)
        answers = {name: decide(items[name], cast, rules).answer for name, cast in ballots.items()}
        return {
            pair_of(*items[name].segments): VERDICTS.get(answer, Verdict.UNSURE) for name, answer in answers.items()
        }


def _column(cell: Cell) -> str:
    is_one_of_several = cell.prompt_name != NO_PROMPT and len(cell.spec.prompts) > 1
    return f"opinion_{cell.spec.label}_{cell.prompt_name}" if is_one_of_several else f"opinion_{cell.spec.label}"
