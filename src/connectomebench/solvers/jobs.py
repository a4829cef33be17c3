"""What each cell asks, and how much of that has been answered."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from connectomebench.files import digest, digest_bytes
from connectomebench.geometry import Box
from connectomebench.records import RETIRED, Dataset, Item, Reply, Scene, Sheet, Status, Task, Vote
from connectomebench.solvers.base import FOLDS, Estimate, Example, Learner, Request, Training, Workload
from connectomebench.solvers.cells import Cell
from connectomebench.tasks.questions import Question, Questions, swap
from connectomebench.tasks.subsets import subset
from connectomebench.workspace import Workspace

# For planning a dataset that has not been prepared and sets no max_edits.
GUESSED_EDITS = 100
PUBLISHED = {"mouse": {"segment": 377, "split": 494, "merge": 148}, "fly": {"segment": 374, "split": 304, "merge": 137}}
"""How many entries the paper's dataset has."""
TYPICAL_SCENE = Scene((), Box.around((0, 0, 0), 2048))


@dataclass(frozen=True, slots=True)
class Trial:
    """One vote on one item, in one order."""

    item: Item
    swapped: bool
    vote: int
    request: Request


@dataclass(frozen=True)
class Round:
    """Trials that are answered together: all of an answerer's, or one fold of a learner's."""

    trials: list[Trial]
    training: Training | None = None


@dataclass(eq=False)
class Job:
    cell: Cell
    workspace: Workspace
    datasets: Mapping[str, Dataset]
    """Those that have been prepared."""
    questions: Questions
    former_identity: str = ""
    """Looks at the replies that the solver gave under this identity."""
    _questions: dict[int, dict[bool, Question]] = field(default_factory=dict)

    @cached_property
    def identity(self) -> str:
        return self.former_identity or self.cell.solver.identity

    @property
    def folder(self) -> Path:
        return self.workspace.solver_folder(f"{self.cell.spec.kind}-{self.identity[:8]}")

    @cached_property
    def items(self) -> list[Item]:
        spec = self.cell.spec
        return subset(self._pool(self.cell.dataset.name), self.workspace.study.seed, spec.max_edits, spec.max_items)

    @cached_property
    def rounds(self) -> list[Round]:
        """Empty until every picture that the cell needs has been drawn."""
        solver, study = self.cell.solver, self.workspace.study
        if self.missing_input:
            return []
        if not isinstance(solver, Learner):
            return [Round(self._trials(self.items, self.identity, range(self.cell.votes)))]
        if solver.train_on and solver.train_on != self.cell.dataset.name:
            training = self._training(self._pool(solver.train_on), ())
            return [Round(self._trials(self.items, training.key, [0]), training)]
        wanted, rounds = {item.id for item in self.items}, []
        for split in solver.splits(self._pool(self.cell.dataset.name), study.rules, study.seed):
            training = self._training(split.train, split.validation)
            tested = [item for item in split.test if item.id in wanted]
            rounds.append(Round(self._trials(tested, training.key, [split.vote]), training))
        return rounds

    @cached_property
    def missing_input(self) -> str:
        """Why the cell's questions cannot be posed yet, if so."""
        solver, own = self.cell.solver, self.cell.dataset.name
        teacher = (solver.train_on or own) if isinstance(solver, Learner) else None
        for name in filter(None, (own, teacher)):
            if name not in self.datasets:
                return f"{name} has not been prepared"
            if cause := self.datasets[name].why_not(self.cell.task):
                return cause
            if not self._pool(name):
                return f"{name} has no labelled item for this task"
        needed = [*self.items, *(self._pool(teacher) if teacher else ())]
        drawn = all(self.questions.option(scene) for item in needed for scene in item.scenes)
        return "" if drawn else "its pictures have not been drawn"

    @property
    def trials(self) -> Iterator[Trial]:
        return (trial for round_ in self.rounds for trial in round_.trials)

    @cached_property
    def replies(self) -> dict[str, Reply]:
        """Those in the store, failures included."""
        store = self.workspace.replies
        found = store.find([trial.request.key for trial in self.trials])
        for synonym in dict.fromkeys(self.cell.solver.synonyms()):
            keys = {_key(synonym, trial.request.question, trial.vote): trial.request.key for trial in self.trials}
            for old_key, reply in store.find(list(keys)).items():
                if keys[old_key] not in found or found[keys[old_key]].status is Status.FAILED:
                    found[keys[old_key]] = reply
        return found

    def refresh(self) -> None:
        """Forgets what was read from the store."""
        for name in ("replies", "workload", "estimate"):
            vars(self).pop(name, None)

    def unanswered(self, trials: Iterable[Trial]) -> list[Request]:
        """Those that have failed before come last, so that they cannot hold up the others."""
        requests = {trial.request.key: trial.request for trial in trials if not self.is_answered(trial.request.key)}
        return sorted(requests.values(), key=lambda request: request.key in self.replies)

    @property
    def todo(self) -> list[Request]:
        return self.unanswered(self.trials)

    @property
    def reused(self) -> int:
        return sum(map(self.is_answered, self.replies))

    @property
    def is_guessed(self) -> bool:
        """Whether the workload rests on a guess at how many items prep will find."""
        dataset = self.datasets.get(self.cell.dataset.name)
        return dataset is None or bool(dataset.unavailable) or self.cell.task.subject in dataset.pending

    @cached_property
    def workload(self) -> Workload:
        cell = self.cell
        characters = len(cell.prompt.text(cell.dataset.species, TYPICAL_SCENE))
        if self.rounds:
            todo = self.todo
            examples = sum(len(r.training.examples) for r in self.rounds if r.training and self.unanswered(r.trials))
            return Workload(cell.task, len({id(request.question) for request in todo}), len(todo), characters, examples)
        items = self._guessed_items() if self.is_guessed else len(self.items)
        questions = items * (2 if cell.both_orders(self.workspace.study.rules) else 1)
        return Workload(cell.task, questions, questions * cell.votes, characters, questions * (FOLDS - 1))

    @cached_property
    def estimate(self) -> Estimate:
        return self.cell.solver.estimate(self.workload) if self.workload.requests else Estimate()

    @property
    def stop(self) -> str:
        """Why the last attempt ended early, if it did."""
        return self.workspace.cache.get(self._stop_key) or ""

    def note_stop(self, cause: str) -> None:
        self.workspace.cache.put([(self._stop_key, cause)])

    def sheet(self, obstacle: str) -> Sheet:
        """`obstacle` is what keeps the solver from running now, if anything does."""
        trials: dict[str, list[Trial]] = defaultdict(list)
        for trial in self.trials:
            trials[trial.item.id].append(trial)
        votes, failed, outstanding = [], 0, 0
        for name, own in trials.items():
            if all(self.is_answered(trial.request.key) for trial in own):
                votes += [Vote(name, trial.swapped, trial.vote, self.replies[trial.request.key]) for trial in own]
            else:
                keys = (trial.request.key for trial in own)
                failed += any(key in self.replies and not self.is_answered(key) for key in keys)
                outstanding += 1
        why = ""
        if outstanding or self.missing_input:
            causes = [self.missing_input, obstacle, self.stop, "it has not been run"]
            why = min(filter(None, causes), key=lambda cause: not cause.startswith(RETIRED))
        cell, solver = self.cell, self.cell.solver
        return Sheet(
            dataset=cell.dataset.name,
            task=cell.task,
            solver=cell.spec.label,
            prompt=cell.prompt_name,
            votes=tuple(votes),
            wanted=len(trials) or len(self.items),
            failed=failed,
            obstacle=why,
            stand_in=solver.stand_in(),
            shortcut=solver.is_shortcut,
            settings={"kind": cell.spec.kind, "votes": cell.votes}
            | solver.model_dump(mode="json", exclude_defaults=True),
            dollars=self.estimate.dollars + self.estimate.headroom,
        )

    @property
    def _stop_key(self) -> str:
        return digest("stop", str(self.cell), self.cell.solver.identity)

    def is_answered(self, key: str) -> bool:
        return key in self.replies and self.replies[key].status is not Status.FAILED

    def _pool(self, dataset: str) -> list[Item]:
        items = self.datasets[dataset].items if dataset in self.datasets else ()
        return [item for item in items if item.task is self.cell.task and item.answer]

    def _guessed_items(self) -> int:
        cell = self.cell
        limits = [] if cell.task is Task.SEGMENT_TYPE else [cell.spec.max_edits, self.workspace.study.max_edits]
        known = PUBLISHED[cell.dataset.species][cell.task.subject] if cell.dataset.source == "published" else None
        edits = min(filter(None, (*limits, known)), default=GUESSED_EDITS)
        items = edits * (2 if cell.task.is_binary else 1)
        return min(items, cell.spec.max_items or items)

    def _posed(self, item: Item) -> dict[bool, Question]:
        """The item's questions, by whether its options are swapped. Folds share them."""
        if id(item) not in self._questions:
            text = self.cell.prompt.text(self.cell.dataset.species, item.scenes[0])
            both = self.cell.both_orders(self.workspace.study.rules) and len(item.scenes) == 2
            orders = (False, True) if both else (False,)
            self._questions[id(item)] = {swapped: self.questions.pose(item, text, swapped) for swapped in orders}
        return self._questions[id(item)]

    def _trials(self, items: Iterable[Item], asker: str, votes: Iterable[int]) -> list[Trial]:
        return [
            Trial(item, swapped, vote, Request(_key(asker, question, vote), question))
            for item in items
            for swapped, question in self._posed(item).items()
            for vote in votes
        ]

    def _training(self, train: Iterable[Item], validation: Iterable[Item]) -> Training:
        examples = [[example for item in items for example in self._examples(item)] for items in (train, validation)]
        content = [[(example.question.key, example.answer) for example in part] for part in examples]
        study = self.workspace.study
        return Training(digest(self.identity, study.seed, study.protocol, content), *examples)

    def _examples(self, item: Item) -> Iterator[Example]:
        for swapped, question in self._posed(item).items():
            yield Example(question, swap(item.answer) if swapped else item.answer)


def _key(asker: str, question: Question, vote: int) -> str:
    return digest_bytes(f"{asker} {question.key} {vote}".encode())
