"""The cells of a study's tables: one solver, with one prompt, on one task of one dataset."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from connectomebench.core.errors import BadInputError, first_unknown
from connectomebench.core.protocol import Protocol
from connectomebench.core.records import NO_PROMPT, Category, Dataset, Item, Part, Task, ViewKind
from connectomebench.core.study import DatasetSpec, SolverSpec, Study
from connectomebench.solvers.base import Learner, Solver
from connectomebench.solvers.human import DEFAULT_ENTRY
from connectomebench.solvers.registry import PROBES, is_person, make_solver
from connectomebench.tasks.prompts import NULL, Prompt, Templates
from connectomebench.tasks.shots import example_items, sites_for

VALIDATION_SHARE = 0.2
"""Of `max_examples`."""


@dataclass(frozen=True)
class TrainingPart:
    """What a cell needs of one part of its dataset."""

    spec: DatasetSpec
    edits: int | None
    """The first so many, or all."""
    views: tuple[ViewKind, ...]
    shots: int = 0
    """Where only worked examples are chosen from those edits, how many."""

    def items(self, datasets: Mapping[str, Dataset], task: Task, seed: int) -> list[Item]:
        own = datasets[self.spec.name]
        if not self.shots:
            return own.first(task, self.edits)
        tested = datasets[own.whole].items if own.whole in datasets else ()
        questions = [item for item in tested if item.task.subject == task.subject]
        return example_items(own.first(Task(f"{task.subject}-binary"), self.edits), questions, self.shots, seed)


@dataclass(frozen=True, eq=False)
class Cell:
    dataset: DatasetSpec
    task: Task
    spec: SolverSpec
    solver: Solver
    prompt_name: str
    prompt: Prompt
    views: tuple[ViewKind, ...]
    is_audit: bool = False
    """Whether it is a probe that the study has without naming it."""

    @property
    def training_parts(self) -> dict[Part, TrainingPart]:
        """Those of its dataset, if it learns from them. A probe audits the questions, and so learns from those."""
        solver, most = self.solver, self.spec.max_examples
        if shots := self.spec.shots:
            spec, sites = self.dataset.training_parts()[Part.TRAIN], sites_for(shots, self.dataset, self.task.subject)
            return {Part.TRAIN: TrainingPart(spec, sites, self.views, shots)}
        if not isinstance(solver, Learner) or solver.train_on or solver.is_shortcut or not self.task.is_binary:
            return {}
        edits = {Part.TRAIN: most, Part.VALIDATION: most and math.ceil(most * VALIDATION_SHARE)}
        views = self.views if solver.reads_pictures else ()
        return {part: TrainingPart(spec, edits[part], views) for part, spec in self.dataset.training_parts().items()}

    @property
    def training_datasets(self) -> list[str]:
        """Those that it learns from, apart from its own."""
        named = self.solver.training_dataset
        return [named] if named else [part.spec.name for part in self.training_parts.values()]

    @property
    def votes(self) -> int:
        return self.spec.votes if self.solver.is_random else 1

    def both_orders(self, protocol: Protocol) -> bool:
        return self.solver.sees_both_orders and self.task in protocol.both_orders

    @property
    def name(self) -> str:
        return self.spec.label if self.prompt_name == NO_PROMPT else f"{self.spec.label} + {self.prompt_name}"

    def __str__(self) -> str:
        return f"{self.name} on {self.dataset.name}, {self.task}"


def study_cells(study: Study, raters: Sequence[str] = ()) -> list[Cell]:
    """Every cell. Making them checks all that a study says about solvers and prompts."""
    templates = Templates(study)
    cells: dict[str, Cell] = {}
    second_opinions = study.proofread.second_opinion if study.proofread else ()
    if people := [spec.label for spec in study.solvers if spec.label in second_opinions and is_person(spec)]:
        raise BadInputError(
            f"{study.path}: proofread.second_opinion has the solver '{people[0]}', a person; name a model"
        )
    only_reviews = study.proofread and not any(map(study.tasks_of, study.datasets))
    for spec in _with_raters(study.solvers, raters):
        found = list(_solver_cells(study, spec, templates))
        if not found and spec.label not in second_opinions and not only_reviews:
            raise BadInputError(
                f"{study.path}: solver '{spec.label}' has nothing to answer; check its tasks, datasets and prompts"
                + (". EM needs a dataset with an image, and the strict protocol" if spec.views else "")
            )
        for cell in found:
            if cells.setdefault(str(cell), cell) is not cell:
                raise BadInputError(f"{study.path}: two solvers are both '{cell}'; give one a name of its own")
    for kind in PROBES if study.audit else ():
        for cell in _solver_cells(study, SolverSpec(kind=kind), templates):
            cells.setdefault(str(cell), replace(cell, is_audit=True))
    return list(cells.values())


def review_cells(study: Study, solvers: Sequence[str], datasets: Sequence[str]) -> list[Cell]:
    """Those in which the solvers of these names review the edits of these datasets."""
    assert study.proofread
    wanted, templates, specs = study.proofread, Templates(study), {spec.label.lower(): spec for spec in study.solvers}
    if unknown := first_unknown([name.lower() for name in solvers], list(specs)):
        raise BadInputError(f"{study.path}: has no solver {unknown} (docs/solvers.md says how to add one)")
    cells: dict[str, Cell] = {}
    for spec in (spec for spec in study.solvers if spec.label.lower() in map(str.lower, solvers)):
        solver = make_solver(study, spec)
        if solver.category in (Category.PERSON, Category.FILE):
            raise BadInputError(f"{study.path}: solver '{spec.label}' cannot review, since it is no model")
        if solver.category is Category.AGENT:
            raise BadInputError(f"'{spec.label}' is an agent, which reviews through serve")
        if isinstance(solver, Learner) and solver.train_on in (None, *wanted.datasets):
            if not (training_sets := [name for name in wanted.train_on if study.dataset(name).gives_items]):
                raise BadInputError(f"{study.path}: solver '{spec.label}' needs a train_on to review")
            solver = solver.model_copy(update={"train_on": training_sets[0]})
        unlimited = spec.model_copy(update={"max_items": None, "max_edits": None})
        for name in datasets:
            found = list(_prompted(study, study.dataset(name), Task.SPLIT_BINARY, unlimited, solver, templates))
            if not found:
                raise BadInputError(f"{study.path}: solver '{spec.label}' has no view or prompt that fits '{name}'")
            for cell in found:
                prompt = cell.prompt.allowing_unsure() if solver.reads_prompts else cell.prompt
                cells.setdefault(str(cell), replace(cell, prompt=prompt))
    return list(cells.values())


def _with_raters(specs: Sequence[SolverSpec], raters: Sequence[str]) -> list[SolverSpec]:
    """Each person who has rated is a solver, whether or not the study has a `human` entry."""
    if not raters:
        return list(specs)
    people = list(filter(is_person, specs)) or [DEFAULT_ENTRY]
    named = [spec.model_copy(update={"name": f"{spec.label} {r}", "rater": r}) for spec in people for r in raters]
    return [*(spec for spec in specs if not is_person(spec)), *named]


def _solver_cells(study: Study, spec: SolverSpec, templates: Templates) -> Iterator[Cell]:
    solver = make_solver(study, spec)
    if unknown := first_unknown(spec.prompts, templates.names):
        raise BadInputError(f"{study.path}: solver '{spec.label}' has the unknown prompt {unknown}")
    if unread := [view for view in spec.views or () if view not in solver.reads_views]:
        raise BadInputError(f"{study.path}: solver '{spec.label}' cannot read the view '{unread[0]}'; leave views out")
    if spec.shots and (not solver.reads_prompts or is_person(spec)):
        raise BadInputError(f"{study.path}: solver '{spec.label}' is no model that reads a prompt; leave shots out")
    for dataset in study.datasets:
        for task in study.tasks_of(dataset):
            is_wanted = task in (spec.tasks or Task) and (spec.datasets is None or dataset.name in spec.datasets)
            if is_wanted and solver.takes(dataset, task):
                yield from _prompted(study, dataset, task, spec, solver, templates)


def _prompted(
    study: Study, dataset: DatasetSpec, task: Task, spec: SolverSpec, solver: Solver, templates: Templates
) -> Iterator[Cell]:
    """A learner is shown only what its training data has too."""
    learned_from = study.dataset(solver.training_dataset or dataset.name)
    wanted = set(spec.views or solver.reads_views) & set(study.views_of(learned_from, task))
    if not (views := tuple(view for view in study.views_of(dataset, task) if view in wanted)):
        return
    if spec.shots and Part.TRAIN not in dataset.training_parts():
        mend = "give it a train_box, beside a box to test on" if dataset.volumes else "only volumes have a train_box"
        raise BadInputError(
            f"{study.path}: solver '{spec.label}' has shots, and the dataset '{dataset.name}' no training part "
            f"to take them from: {mend}. Or leave it out of the solver's datasets"
        )
    names = {name: name for name in spec.prompts} if solver.reads_prompts else {NO_PROMPT: NULL}
    for name, template in names.items():
        if prompt := templates.prompt(task, template):
            yield Cell(dataset, task, spec, solver, name, prompt, views)
