"""One run of a study, and what each stage is handed."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from connectomebench.core.errors import BenchError
from connectomebench.core.files import naming_a_full_disk
from connectomebench.core.parallel import Workers
from connectomebench.core.records import ALL_VIEWS, Dataset, Detections, Item, Task, ViewKind
from connectomebench.core.study import DatasetSpec, Study
from connectomebench.core.terminal import Tally, stage_line
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.evaluate.cells import Cell, TrainingPart
from connectomebench.evaluate.jobs import Job, make_jobs
from connectomebench.evaluate.run import run_jobs
from connectomebench.evaluate.schedule import Permission, obstacles
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.pipeline.manifest import note_stage
from connectomebench.pipeline.selection import Selection
from connectomebench.pipeline.upgrade import Upgrade
from connectomebench.prep import Needs, is_outdated
from connectomebench.proofread.job import ProofreadJob
from connectomebench.proofread.solver_sites import SiteRequest, staged_sites
from connectomebench.scoring.results import Results
from connectomebench.solvers.hosted.budget import Budget
from connectomebench.telemetry.watch import watching


@dataclass(frozen=True)
class Pipeline:
    workspace: Workspace
    cells: list[Cell]
    selection: Selection = field(default_factory=Selection)
    permission: Permission = field(default_factory=Permission)
    workers: Workers = field(default_factory=Workers)
    review_limit: int = 0
    """If the selected solver is to review: how many sites."""
    sites: SiteRequest | None = None
    """Those that are asked about in a review, in place of their datasets' prepared items."""
    exports: bool = False
    """Whether all training parts are wanted, whole and drawn."""

    @property
    def study(self) -> Study:
        return self.workspace.study

    @property
    def reviewed(self) -> tuple[str, ...]:
        return self.sites.datasets if self.sites else ()

    @property
    def specs(self) -> list[DatasetSpec]:
        """The datasets that the selected cells need."""
        if not self.reviewed:
            return self.selection.needed_datasets(self.study, self.cells)
        names = {*self.reviewed, *(cell.solver.training_dataset for cell in self.cells)}
        return [spec for spec in self.study.datasets if spec.name in names]

    @property
    def needs(self) -> Needs:
        specs = [spec for spec in self.specs if spec.name not in self.reviewed]
        tasks_of, is_selected = self.study.tasks_of, self.selection.has_task
        most = self.study.max_edits
        needs = {spec: {task.subject: most for task in tasks_of(spec) if is_selected(task)} for spec in specs}
        # The largest wish for each comes last, and so stands.
        for part, task in sorted(self._training_parts(), key=lambda wish: wish[0].edits or math.inf):
            needs.setdefault(part.spec, {})[task.subject] = part.edits
        return list(needs.items())

    @property
    def upgrade(self) -> Upgrade:
        return Upgrade(self.workspace, self.cells)

    def datasets(self) -> dict[str, Dataset]:
        """Those that have been prepared, from their present settings and files."""
        return {spec.name: found for spec in self.study.with_parts if (found := self._dataset(spec))}

    def prepared(self) -> dict[str, Dataset]:
        datasets = self.datasets()
        if missing := [spec.name for spec in [*self.specs, *dict(self.needs)] if spec.name not in datasets]:
            raise BenchError(
                f"the dataset {missing[0]} has not been prepared from its present settings and files; "
                "run prep, or leave it out with DATASETS"
            )
        return datasets

    def items(self, datasets: dict[str, Dataset]) -> list[Item]:
        """Those whose shapes are to be drawn."""
        chosen = (datasets[spec.name] for spec in self.specs if spec.name in datasets)
        items = [item for dataset in chosen for item in dataset.items if self.selection.has_task(item.task)]
        for part, task in self._training_parts():
            if ViewKind.SHAPE in part.views and part.spec.name in datasets:
                items += part.items(datasets, task, self.study.seed)
        return items

    def selected_cells(self, service: str = "") -> list[Cell]:
        return [cell for cell in self.cells if self.selection.has_cell(cell) and service in ("", cell.solver.service)]

    def jobs(self, datasets: dict[str, Dataset], cells: Sequence[Cell] | None = None) -> list[Job]:
        """One for each of these cells, by default the selected ones."""
        return make_jobs(self.workspace, datasets, self.selected_cells() if cells is None else cells)

    def obstacles(self, cells: Sequence[Cell]) -> dict[Job, str]:
        return obstacles(self.jobs(self.datasets(), cells), self.permission)

    def ask(self, jobs: list[Job], budget: Budget, tally: Tally) -> None:
        if not self.reviewed:  # Only prepared items are kept from earlier releases.
            jobs = self.upgrade.without_surprises(jobs, self.permission, budget)
        run_jobs(jobs, self.permission, budget, tally)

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
        tested = tuple(dataset for dataset in datasets.values() if not dataset.is_for_training)
        return Results(self.study, tested, tuple(reversed(sheets)), detections)

    @contextmanager
    def stage(self, name: str, wait: bool = False) -> Iterator[Tally]:
        with (
            naming_a_full_disk(self.workspace.out),
            self.workspace.locked(wait),
            watching(self.workspace.telemetry, name) as tally,
            stage_line(f"{self.study.name}: {name}", tally),
        ):
            self.upgrade.set_aside()
            yield tally
            if tally.done:
                note_stage(self.workspace, name)

    def _training_parts(self) -> list[tuple[TrainingPart, Task]]:
        """What is wanted of them, and for which task."""
        if self.exports:
            parts = (part for spec in self.specs for part in spec.training_parts().values())
            return [(TrainingPart(part, None, ALL_VIEWS), task) for part in parts for task in self.study.tasks_of(part)]
        return [(part, cell.task) for cell in self.selected_cells() for part in cell.training_parts.values()]

    def _dataset(self, spec: DatasetSpec) -> Dataset | None:
        if self.sites and spec.name in self.reviewed:
            return staged_sites(ProofreadJob(self.workspace), self.sites, spec.name)
        found = self.workspace.load_labelled(spec)
        return found if found and not is_outdated(self.workspace, spec, found) else None
