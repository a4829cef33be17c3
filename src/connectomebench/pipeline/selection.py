"""Which part of a study one command works on."""

from dataclasses import dataclass, replace

from connectomebench.core.errors import BadInputError, first_unknown
from connectomebench.core.records import Task
from connectomebench.core.study import DatasetSpec, Study
from connectomebench.evaluate.cells import Cell


@dataclass(frozen=True)
class Selection:
    """Names in lower case. Where there are none, everything is selected."""

    solvers: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()

    @property
    def is_narrowed(self) -> bool:
        return self != Selection()

    def require_whole_study(self) -> None:
        if self.tasks or self.datasets:
            raise BadInputError("the splits span all of a study's tasks and datasets, so select none of them here")

    def check(self, study: Study, cells: list[Cell]) -> None:
        known: dict[str, tuple[tuple[str, ...], list[str]]] = {
            "solver": (self.solvers, [name for cell in cells for name in _solver_names(cell)]),
            "task": (self.tasks, list(study.tasks)),
            "dataset": (self.datasets, [dataset.name.lower() for dataset in study.datasets]),
            "prompt": (self.prompts, [cell.prompt_name for cell in cells]),
        }
        for what, (chosen, names) in known.items():
            if unknown := first_unknown(chosen, names):
                hint = ", or name another STUDY" if study.name == "demo" else ""
                raise BadInputError(f"{study.path}: has no {what} {unknown}{hint}")
        if (self.solvers or self.prompts) and not any(self.has_cell(replace(c, is_audit=False)) for c in cells):
            raise BadInputError(f"{study.path}: no solver has all that was selected; select less")

    def has_task(self, task: Task) -> bool:
        return not self.tasks or task in self.tasks

    def has_dataset(self, spec: DatasetSpec) -> bool:
        return not self.datasets or spec.name.lower() in self.datasets

    def has_prompt(self, cell: Cell) -> bool:
        return not self.prompts or cell.prompt_name in self.prompts

    def has_cell(self, cell: Cell) -> bool:
        """No table goes without its audit, whichever solvers and prompts are selected."""
        has_solver = not self.solvers or bool(set(self.solvers) & set(_solver_names(cell)))
        return (
            self.has_task(cell.task)
            and self.has_dataset(cell.dataset)
            and (cell.is_audit or (self.has_prompt(cell) and has_solver))
        )

    def needed_datasets(self, study: Study, cells: list[Cell]) -> list[DatasetSpec]:
        """Those selected, and those that a selected solver trains on."""
        training_sets = {cell.solver.training_dataset for cell in cells if self.has_cell(cell)}
        return [spec for spec in study.datasets if spec.name in training_sets or self._wants(spec, study)]

    def _wants(self, spec: DatasetSpec, study: Study) -> bool:
        return self.has_dataset(spec) and (not spec.gives_items or any(map(self.has_task, study.tasks_of(spec))))


def _solver_names(cell: Cell) -> tuple[str, str]:
    return cell.spec.label.lower(), cell.spec.kind
