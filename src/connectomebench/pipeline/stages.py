"""What each stage is handed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from connectomebench.core.errors import BadInputError, BenchError, UnavailableError
from connectomebench.core.files import naming_a_full_disk
from connectomebench.core.parallel import Workers
from connectomebench.core.records import Dataset, Detections, Item
from connectomebench.core.study import DatasetSpec, SolverSpec, Study
from connectomebench.core.terminal import Tally, say
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.evaluate.cells import Cell, study_cells
from connectomebench.evaluate.exam import Exam
from connectomebench.evaluate.given import AnswerFiles, GivenExam
from connectomebench.evaluate.identity import identity_of
from connectomebench.evaluate.jobs import Job
from connectomebench.evaluate.ratings import RatingExam
from connectomebench.evaluate.run import run_jobs
from connectomebench.evaluate.schedule import Permission, obstacles
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.pipeline.manifest import note_stage, write_manifest
from connectomebench.pipeline.order import NEED_PROOFREAD, PORT, REFERENCE, SOLVER_STAGES, Wish
from connectomebench.pipeline.selection import Selection
from connectomebench.pipeline.upgrade import Upgrade
from connectomebench.prep import Needs, is_outdated, prepare, probe
from connectomebench.proofread.job import Job as Proofread
from connectomebench.render import render
from connectomebench.scoring.results import Results
from connectomebench.solvers.answers import Answers
from connectomebench.solvers.hosted.budget import Budget
from connectomebench.solvers.human import Human
from connectomebench.solvers.trees import missing_openmp
from connectomebench.tasks.questions import Questions
from connectomebench.telemetry.watch import watching

if TYPE_CHECKING:
    from connectomebench.report.contents import Report


@dataclass
class Pipeline:
    workspace: Workspace
    selection: Selection = field(default_factory=Selection)
    permission: Permission = field(default_factory=Permission)
    workers: Workers = field(default_factory=Workers)
    require_all: bool = False
    port: int = PORT
    reference: Path = REFERENCE
    reviewer: str = ""
    entrant: SolverSpec | None = None
    """The solver that `score` is about."""
    wish: Wish = field(default_factory=Wish)

    def __post_init__(self) -> None:
        self.selection.check(self.study, self.cells)

    @property
    def study(self) -> Study:
        return self.workspace.study

    @cached_property
    def cells(self) -> list[Cell]:
        return study_cells(self.study, self.workspace.people.raters())

    @property
    def specs(self) -> list[DatasetSpec]:
        return self.selection.needed_datasets(self.study, self.cells)

    @property
    def needs(self) -> Needs:
        tasks_of, is_selected = self.study.tasks_of, self.selection.has_task
        return [(spec, {task.subject for task in tasks_of(spec) if is_selected(task)}) for spec in self.specs]

    @property
    def upgrade(self) -> Upgrade:
        return Upgrade(self.workspace, self.cells)

    def datasets(self) -> dict[str, Dataset]:
        """Those that have been prepared, from their present settings and files."""
        loaded = ((spec, self.workspace.load_labelled(spec)) for spec in self.study.datasets)
        return {spec.name: found for spec, found in loaded if found and not is_outdated(self.workspace, spec, found)}

    def items(self, datasets: dict[str, Dataset]) -> list[Item]:
        chosen = (datasets[spec.name] for spec in self.specs if spec.name in datasets)
        return [item for dataset in chosen for item in dataset.items if self.selection.has_task(item.task)]

    def jobs(self, datasets: dict[str, Dataset], cells: Sequence[Cell] | None = None) -> list[Job]:
        """One for each of these cells, by default the selected ones."""
        questions, files = Questions(self.workspace), AnswerFiles(self.study, datasets)

        def exam(cell: Cell) -> Exam:
            common = (cell, self.study, datasets, questions, identity_of(cell, self.workspace))
            if isinstance(cell.solver, Human):
                return RatingExam(*common, store=self.workspace.replies)
            if not isinstance(solver := cell.solver, Answers):
                return Exam(*common)
            if not Path(solver.file).is_relative_to(self.workspace.added.folder):  # Those were checked when added.
                files.check(solver)
            return GivenExam(*common, solver=solver, files=files)

        return [Job(exam(cell), self.workspace) for cell in (self.selected_cells() if cells is None else cells)]

    def selected_cells(self, service: str = "") -> list[Cell]:
        return [cell for cell in self.cells if self.selection.has_cell(cell) and service in ("", cell.solver.service)]

    def prep(self) -> None:
        with self.stage("prep") as tally, self.workers:
            prepare(self.workspace, self.needs, self.workers, tally)

    def probe(self) -> None:
        probe(self.workspace)

    def render(self) -> None:
        with self.stage("render") as tally, self.workers:
            render(self.workspace, self.items(self.prepared()), self.workers, tally)

    def run(self, stage: str) -> None:
        """Asks the solvers of one of SOLVER_STAGES."""
        if cells := self.selected_cells(SOLVER_STAGES[stage]):
            with self.stage(stage) as tally, self.budget() as budget:
                self.ask(self.jobs(self.prepared(), cells), budget, tally)

    def ask(self, jobs: list[Job], budget: Budget, tally: Tally) -> None:
        run_jobs(self.upgrade.without_surprises(jobs, self.permission, budget), self.permission, budget, tally)

    def budget(self) -> Budget:
        return Budget(self.permission.budget_usd or 0, self.workspace.ledger)

    def results(self) -> Results:
        """Of the whole study, so that running one cell never blanks the others."""
        datasets = self.datasets()
        blocked = obstacles(self.jobs(datasets, self.cells), self.permission)
        sheets = []
        while blocked:  # Each job is let go once its sheet is made, since its questions take much memory.
            job, obstacle = blocked.popitem()
            sheets.append(sheet_of(job, obstacle))
        detections = read_record(self.workspace.detections, Detections)
        return Results(self.study, tuple(datasets.values()), tuple(reversed(sheets)), detections)

    def report(self) -> None:
        from connectomebench.report import show_report

        report = self.write_report()
        if cause := self.proofreading_obstacle():
            say(f"  proofreading is skipped: {cause}")
        show_report(self.workspace, report)
        selected = [self.selection.has_cell(cell) and not cell.is_audit for cell in self.cells]
        sheets = [sheet for sheet, chosen in zip(report.scored.results.sheets, selected, strict=True) if chosen]
        if self.require_all and (missing := [s for s in sheets if s.obstacle and not s.is_retired]):
            raise BenchError(f"all cells were required, and {len(missing)} of {len(sheets)} are incomplete")

    def preview(self) -> None:
        """The quick solvers' scores, while slower ones are still to come."""
        from connectomebench.report.scored import Scored
        from connectomebench.report.terminal import show_tables

        if self.has_slow_work():
            say(f"{self.study.name}: first scores", "bold")
            show_tables(Scored.of(self.results()))

    def has_slow_work(self) -> bool:
        cells = [cell for cell in self.selected_cells() if cell.solver.service != "core"]
        blocked = obstacles(self.jobs(self.datasets(), cells), self.permission)
        return any(job.todo and not obstacle for job, obstacle in blocked.items())

    def write_report(self) -> "Report":
        from connectomebench.report import write_report

        with self.stage("report") as tally:
            for name in sorted(self.workspace.people.labelled_datasets() - {spec.name for spec in self.study.datasets}):
                say(f"  people.json has labels for '{name}': if you renamed that dataset, rename it there too")
            for line in self.upgrade.lost_ratings(self.datasets):
                say(f"  {line}")
            results = self.results()
            manifest = write_manifest(self.workspace, results.datasets)
            if proofreading := Proofread(self.workspace).finished() if self.study.proofread else None:
                from connectomebench.proofread.export.handover import with_applied

                proofreading = with_applied(self.workspace, proofreading)
            return write_report(self.workspace, results, manifest, tally, proofreading)

    @contextmanager
    def stage(self, name: str, wait: bool = False) -> Iterator[Tally]:
        with (
            naming_a_full_disk(self.workspace.out),
            self.workspace.locked(wait),
            watching(self.workspace.telemetry, name) as tally,
        ):
            say(f"{self.study.name}: {name}", "bold")
            self.upgrade.set_aside()
            yield tally
            if tally.done:
                note_stage(self.workspace, name)
            if name != "report":
                say(f"  {tally}")

    def require_fit(self, goal: str) -> None:
        """Refuses, before any work, a goal that this study or selection cannot reach."""
        if goal in NEED_PROOFREAD:
            _ = Proofread(self.workspace).wanted
            if cause := self.proofreading_obstacle():
                raise UnavailableError(cause)
        is_whole_needed = goal == "dataset" or (self.entrant and self.entrant.kind == "answers")
        if is_whole_needed and (self.selection.tasks or self.selection.datasets):
            raise BadInputError("the splits span all of a study's tasks and datasets, so select none of them here")

    def proofreading_obstacle(self) -> str:
        """What keeps this machine from ranking the study's joins, unless that has been done."""
        is_stuck = self.study.proofread and missing_openmp() and not Proofread(self.workspace).finished()
        return missing_openmp() if is_stuck else ""

    def prepared(self) -> dict[str, Dataset]:
        datasets = self.datasets()
        if missing := [spec.name for spec in self.specs if spec.name not in datasets]:
            raise BenchError(
                f"the dataset {missing[0]} has not been prepared from its present settings and files; "
                "run prep, or leave it out with DATASETS"
            )
        return datasets
