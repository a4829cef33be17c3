"""Scores predictions read from a file, on the test split alone. The file is read each time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from connectomebench.core.errors import BadInputError
from connectomebench.core.records import Dataset, Item, Reply, Status
from connectomebench.core.study import Study
from connectomebench.core.workspace.stores import ReplyStore
from connectomebench.evaluate.exam import Exam, Replies, Round
from connectomebench.solvers.answers import Given, read_answers, some_of
from connectomebench.solvers.base import Solver
from connectomebench.tasks.splits import TEST, Entry, entries, subset


@dataclass
class AnswerFiles:
    """Reads each file once for all its cells."""

    study: Study
    datasets: Mapping[str, Dataset]
    _read: dict[Path, dict[str, Given]] = field(default_factory=dict)

    @cached_property
    def is_prepared(self) -> bool:
        """The splits depend on all of a study's items."""
        found = [self.datasets.get(spec.name) for spec in self.study.datasets if spec.gives_items]
        return all(dataset and not dataset.pending for dataset in found)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return {entry.id: entry for entry in entries(list(self.datasets.values()), self.study.seed)}

    def of(self, solver: Solver) -> dict[str, Given]:
        path = self.study.resolve(solver.answers_file)
        if path not in self._read:
            self._read[path] = read_answers(path)
        return self._read[path]

    def unknown(self, solver: Solver) -> list[str]:
        return [name for name in self.of(solver) if name not in self.entries]

    def check(self, solver: Solver) -> None:
        if self.of(solver) and self.is_prepared and (unknown := self.unknown(solver)):
            raise BadInputError(
                f"{solver.answers_file}: the study {self.study.name} has no item {some_of(unknown)}; "
                "use the ids of its exported dataset, and name the study that it came from"
            )


@dataclass(eq=False, kw_only=True)
class GivenExam(Exam):
    solver: Solver
    files: AnswerFiles

    @cached_property
    def items(self) -> list[Item]:
        return [entry.item for entry in self._wanted]

    @cached_property
    def rounds(self) -> list[Round]:
        if self.missing_input:
            return []
        # Two items may show the same pictures, and still have an answer each.
        return [Round([trial for entry in self._wanted for trial in self._trials([entry.item], entry.id, [0])])]

    @cached_property
    def missing_input(self) -> str:
        name = Path(self.solver.answers_file).name
        if not self.files.is_prepared:
            return "the whole study must be prepared first"
        if self.files.unknown(self.solver):
            return f"{name} answers items that the study no longer has: export the dataset again"
        return super().missing_input or ("" if self._answered else f"{name} has no answer to this task's test split")

    @property
    def note(self) -> str:
        given = self.files.of(self.solver)
        others = sum(entry.split != TEST and entry.id in given for entry in self._own)
        return f"its answers outside the test split ({others}) are not scored" if others else ""

    def stored_replies(self, store: ReplyStore) -> Replies:
        given = self.files.of(self.solver)
        replies = {entry.item.id: given[name].reply(self.cell.task) for name, entry in self._answered.items()}
        missing = Reply("not in the file", Status.FAILED)
        return Replies({trial.request.key: replies.get(trial.item.id, missing) for trial in self.trials})

    @cached_property
    def _own(self) -> list[Entry]:
        every = self.files.entries.values() if self.files.is_prepared else ()
        return [
            entry for entry in every if (entry.dataset, entry.item.task) == (self.cell.dataset.name, self.cell.task)
        ]

    @cached_property
    def _answered(self) -> dict[str, Entry]:
        given = self.files.of(self.solver)
        return {entry.id: entry for entry in self._wanted if entry.id in given and given[entry.id].text}

    @cached_property
    def _wanted(self) -> list[Entry]:
        """The whole test split, or the portion that the entry asks for, if the file has any of it."""
        given, test = self.files.of(self.solver), [entry for entry in self._own if entry.split == TEST]
        spec = self.cell.spec
        portion = {item.id for item in subset([e.item for e in test], self.study.seed, spec.max_edits, spec.max_items)}
        return [entry for entry in test if entry.item.id in portion] if any(e.id in given for e in test) else []
