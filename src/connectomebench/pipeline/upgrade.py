"""A work folder from an earlier release, some of whose replies may not fit this release's questions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from connectomebench.core.files import write_json
from connectomebench.core.records import DRAWING, FORMAT, Category, Dataset, Detections
from connectomebench.core.study import SAMPLING
from connectomebench.core.terminal import say
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.evaluate.cells import Cell
from connectomebench.evaluate.identity import identity_of
from connectomebench.evaluate.jobs import Job, Stop, exam_kind
from connectomebench.evaluate.run import collect_batches
from connectomebench.evaluate.schedule import Permission, obstacles
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.scoring.results import Results
from connectomebench.solvers.hosted.batches import has_open_batches
from connectomebench.solvers.hosted.budget import Budget
from connectomebench.tasks.questions import Questions

EDITION = f"{SAMPLING}.{DRAWING}"
"""Releases of one edition ask the same questions."""
FIRST_EDITION = "1.1"


@dataclass(frozen=True)
class Edition:
    """Which edition last worked in a folder, and which earlier ones left replies there."""

    present: str = FIRST_EDITION
    earlier: tuple[str, ...] = ()
    format: int = FORMAT


@dataclass
class Earlier:
    """An earlier edition's items. Its pictures and replies stay where they are."""

    datasets: dict[str, Dataset]
    cleared: list[str] = field(default_factory=list)
    """The cells that may spend money again."""
    format: int = FORMAT


@dataclass(frozen=True)
class Upgrade:
    workspace: Workspace
    cells: Sequence[Cell]

    def set_aside(self) -> None:
        """Exports an earlier edition's replies, before a stage replaces the items that they answer."""
        workspace, edition = self.workspace, self._edition()
        if edition.present == EDITION:
            return
        # All of them, since a solver or dataset that the study leaves out today may come back.
        if (earlier := Earlier(workspace.stored_datasets())).datasets:
            write_json(workspace.earlier(edition.present), earlier)
            if any(map(_has_work, self._jobs(earlier, self.cells))):
                say(f"  an earlier release's replies are exported to {self._export(edition.present, earlier)}")
            edition = replace(edition, earlier=(*edition.earlier, edition.present))
        write_json(workspace.edition, replace(edition, present=EDITION))

    def without_surprises(self, jobs: list[Job], permission: Permission, budget: Budget) -> list[Job]:
        """The jobs to run. The first run that would pay for replaced questions keeps only those that are free."""
        blocked = obstacles(jobs, permission)
        due = [job for job in jobs if job.estimate.dollars and job.todo and not blocked[job]]
        # Until prep has run, a job asks the earlier edition's questions, and nothing is known of this one's.
        current = [job for job in due if job.exam.datasets[job.cell.dataset.name].sampling == SAMPLING]
        replaced: dict[Job, Path] = {}
        for name, earlier in self._earlier():
            unchecked = [job for job in current if str(job.cell) not in earlier.cleared]
            old_jobs = list(self._jobs(earlier, [job.cell for job in unchecked]))
            collected = [collect_batches(old, budget) for old in old_jobs]
            for job, old in zip(unchecked, old_jobs, strict=True):
                job.read_store()
                if _unmatched(old, job):
                    replaced[job] = self.workspace.earlier_export(name)
                earlier.cleared.append(str(job.cell))
            if any(collected) or self.workspace.earlier_export(name) in replaced.values():
                self._export(name, earlier)
            if unchecked:
                write_json(self.workspace.earlier(name), earlier)
        if not replaced:
            return jobs
        cause = (
            f"this release changed questions that were paid for, so this run bought nothing. The old replies are in "
            f"{', '.join(sorted(set(map(str, replaced.values()))))}, from which `report` rebuilds their tables. "
            f"Asking anew costs about ${sum(job.estimate.dollars for job in replaced):.2f}: to buy, run the same again"
        )
        say(f"  {cause}")
        for job in due:
            job.note_stop(Stop(cause))
        return [job for job in jobs if job not in due]

    def lost_ratings(self, datasets: Callable[[], dict[str, Dataset]]) -> Iterator[str]:
        people = [cell for cell in self.cells if cell.solver.category is Category.PERSON]
        for name, earlier in self._earlier() if people else ():
            present = self._jobs(Earlier(datasets()), people)
            if count := sum(map(_unmatched, self._jobs(earlier, people), present)):
                if not (path := self.workspace.earlier_export(name)).exists():
                    self._export(name, earlier)
                yield f"{count} ratings are of questions that this release has changed; they are kept in {path}"

    def _edition(self) -> Edition:
        return read_record(self.workspace.edition, Edition) or Edition()

    def _earlier(self) -> Iterator[tuple[str, Earlier]]:
        for name in self._edition().earlier:
            if earlier := read_record(self.workspace.earlier(name), Earlier):
                yield name, earlier

    def _jobs(self, earlier: Earlier, cells: Sequence[Cell]) -> Iterator[Job]:
        """Each under the newest identity of its solver that has done any work."""
        questions = Questions(self.workspace)
        for cell in cells:
            solver = cell.solver
            names = [solver.identity_at(solver.version), solver.identity, identity_of(cell, self.workspace)]
            names += map(solver.identity_at, range(solver.version - 1, 0, -1))
            kind = exam_kind(cell, self.workspace)
            exams = (
                kind(cell, self.workspace.study, earlier.datasets, questions, name) for name in dict.fromkeys(names)
            )
            jobs = [Job(exam, self.workspace) for exam in exams]
            yield next(filter(_has_work, jobs), jobs[0])

    def _export(self, name: str, earlier: Earlier) -> Path:
        """It keeps what an earlier export holds of solvers that the study has dropped since."""
        study, path = self.workspace.study, self.workspace.earlier_export(name)
        names = [spec.name for spec in study.datasets if spec.name in earlier.datasets]
        kept = [sheet for sheet in Results.read(path).sheets if sheet.dataset in names] if path.exists() else []
        jobs = (job for job in self._jobs(earlier, self.cells) if _has_work(job) or not job.cell.is_audit)
        every = [*kept, *map(sheet_of, jobs)]
        fullest = {(s.dataset, s.task, s.solver, s.prompt): s for s in sorted(every, key=lambda s: len(s.votes))}
        detections = read_record(self.workspace.detections, Detections)
        Results(study, tuple(earlier.datasets[n] for n in names), tuple(fullest.values()), detections).export(path)
        return path


def _has_work(job: Job) -> bool:
    return bool(job.replies.answered) or (bool(job.exam.rounds) and has_open_batches(job.folder))


def _unmatched(old: Job, new: Job) -> int:
    """How many of the old job's replies answer nothing that the new one asks."""
    is_same_solver = old.exam.identity in (new.exam.identity, *new.cell.solver.synonyms())
    asked = {(trial.request.question.key, trial.vote) for trial in new.exam.trials if is_same_solver}
    answered = (trial for trial in old.exam.trials if old.replies.answers(trial.request.key))
    return sum((trial.request.question.key, trial.vote) not in asked for trial in answered)
