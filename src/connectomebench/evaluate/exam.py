"""The questions that a cell asks, and for a learner, what it trains on first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from connectomebench.core.files import digest, digest_bytes, seeded
from connectomebench.core.records import Dataset, Item, Reply, Status, ViewKind, Vote
from connectomebench.core.study import Study
from connectomebench.core.workspace.stores import ReplyStore
from connectomebench.evaluate.cells import Cell, TrainingPart
from connectomebench.solvers.base import Example, Learner, Request, Training
from connectomebench.tasks.prompts import Prompt
from connectomebench.tasks.questions import Question, Questions, swap
from connectomebench.tasks.splits import Separation, dominant_neurons, may_share_neurons, subset

LITTLE_TRAINING = 0.25


@dataclass(frozen=True, slots=True)
class Trial:
    """One vote on one item, in one order."""

    item: Item
    swapped: bool
    vote: int
    request: Request

    def voted(self, reply: Reply) -> Vote:
        return Vote(self.item.id, self.swapped, self.vote, reply)


@dataclass(frozen=True)
class Round:
    """Trials that are answered together: all of an answerer's, or one fold of a learner's."""

    trials: list[Trial]
    training: Training | None = None


class Replies(dict[str, Reply]):
    """By the key of their request, failures included."""

    def answers(self, key: str) -> bool:
        return key in self and self[key].status is not Status.FAILED

    @property
    def answered(self) -> int:
        return sum(map(self.answers, self))

    def unanswered(self, trials: Iterable[Trial]) -> list[Request]:
        """Those that have failed before come last, so that they cannot hold up the others."""
        requests = {trial.request.key: trial.request for trial in trials if not self.answers(trial.request.key)}
        return sorted(requests.values(), key=lambda request: request.key in self)


def request_key(asker: str, question: Question, vote: int) -> str:
    return digest_bytes(f"{asker} {question.key} {vote}".encode())


@dataclass(eq=False)
class Exam:
    cell: Cell
    study: Study
    datasets: Mapping[str, Dataset]
    """Those that have been prepared."""
    questions: Questions
    identity: str
    """Of the solver, as its replies are stored."""
    _questions: dict[int, dict[bool, Question]] = field(default_factory=dict)

    @cached_property
    def items(self) -> list[Item]:
        spec = self.cell.spec
        return subset(self._pool(self.cell.dataset.name), self.study.seed, spec.max_edits, spec.max_items)

    @cached_property
    def rounds(self) -> list[Round]:
        """Empty until every picture that the cell needs has been drawn."""
        solver, study = self.cell.solver, self.study
        if self.missing_input:
            return []
        if not isinstance(solver, Learner):
            return [Round(self._trials(self.items, self.identity, range(self.cell.votes)))]
        if self._trained_on != self.cell.dataset.name:
            training = self._training(*map(self._pool, self.cell.training_datasets))
            return [Round(self._trials(self.items, training.key, [0]), training)]
        pool, wanted, rounds = self._pool(self.cell.dataset.name), {item.id for item in self.items}, []
        separation = Separation(pool) if self.study.rules.clean_folds else None
        for split in solver.splits(pool, self.study.rules, study.seed):
            parts = (split.train, split.validation)
            training = self._training(*(separation.apart_from(split.test, p) if separation else p for p in parts))
            tested = [item for item in split.test if item.id in wanted]
            rounds.append(Round(self._trials(tested, training.key, [split.vote]), training))
        return rounds

    @cached_property
    def missing_input(self) -> str:
        """Why the cell's questions cannot be posed yet, if so."""
        tested, task = self.cell.dataset.name, self.cell.task
        learned_from = (self.cell.training_datasets or [tested]) if self._trained_on else []
        for name in (tested, *learned_from):
            dataset, part = self.datasets.get(name), self._parts.get(name)
            if not dataset or (part and not dataset.has(task.subject, part.edits)):
                return f"{name} has not been prepared"
            if cause := dataset.why_not(task):
                return cause
            if not self._pool(name):
                return f"{name} has no labelled item for this task"
        needed = [(tested, self.items), *((name, self._pool(name)) for name in learned_from)]
        options = [
            self.questions.option(scene, name, self._views(name))
            for name, items in needed
            for item in items
            for scene in item.scenes
        ]
        if not all(options):
            return "its pictures have not been drawn"
        if self.cell.solver.reads_features and not all(option and option.features() for option in options):
            return "its features have not been measured"
        return ""

    @property
    def trials(self) -> Iterator[Trial]:
        return (trial for round_ in self.rounds for trial in round_.trials)

    def stored_replies(self, store: ReplyStore) -> Replies:
        found = Replies(store.find([trial.request.key for trial in self.trials]))
        for synonym in dict.fromkeys(self.cell.solver.synonyms()):
            keys = {request_key(synonym, t.request.question, t.vote): t.request.key for t in self.trials}
            for old_key, reply in store.find(list(keys)).items():
                if not found.answers(keys[old_key]):
                    found[keys[old_key]] = reply
        return found

    @property
    def is_guessed(self) -> bool:
        """Whether the workload rests on a guess at how many items prep will find."""
        dataset = self.datasets.get(self.cell.dataset.name)
        return dataset is None or bool(dataset.unavailable) or self.cell.task.subject in dataset.pending

    @property
    def note(self) -> str:
        """What a reader should know of a learner's training."""
        name, trained_on = self.cell.dataset.name, self._trained_on
        if not trained_on or not self.rounds or not self.study.rules.clean_folds:
            return ""
        if self._parts:
            return ""
        if trained_on != name:
            if may_share_neurons(self.datasets[name], self.datasets[trained_on]):
                return f"{trained_on} shares a file or neuron ids with {name}, so it may have seen these neurons"
            return ""
        notes = []
        if neurons := dominant_neurons(self._pool(name)):
            names = ", ".join(sorted(neurons))
            notes.append(f"{names} is in over a third of the edits, so it trains on other parts of that neuron")
        fewest = min(len(round_.training.examples) for round_ in self.rounds if round_.training)
        if (share := fewest / len(self._examples(self._pool(name), name))) < LITTLE_TRAINING:
            notes.append(f"one fold leaves only {share:.0%} of the items to train on")
        return "; ".join(notes)

    @property
    def _trained_on(self) -> str:
        """The dataset that the solver trains on. Empty if it does not train."""
        names = [*self.cell.training_datasets, self.cell.dataset.name]
        return names[0] if isinstance(self.cell.solver, Learner) else ""

    @cached_property
    def _parts(self) -> dict[str, TrainingPart]:
        return {part.spec.name: part for part in self.cell.training_parts.values()}

    def _views(self, dataset: str) -> tuple[ViewKind, ...]:
        return self._parts[dataset].views if dataset in self._parts else self.cell.views

    def _shuffled(self, items: Iterable[Item]) -> list[Item]:
        """Items are stored and chosen with their answers taking turns, which would give them away."""
        return sorted(items, key=lambda item: seeded(self.study.seed, "turn", item.id))

    def _pool(self, dataset: str) -> list[Item]:
        if dataset not in self.datasets:
            return []
        if part := self._parts.get(dataset):
            return self.datasets[dataset].first(self.cell.task, part.edits)
        return self.datasets[dataset].labelled(self.cell.task)

    def _posed(self, item: Item, dataset: str) -> dict[bool, Question]:
        """The item's questions, by whether its options are swapped. Folds share them."""
        if id(item) not in self._questions:
            both = self.cell.both_orders(self.study.rules) and len(item.scenes) == 2
            orders = (False, True) if both else (False,)
            self._questions[id(item)] = {
                order: self._question(item, self.cell.prompt, order, dataset) for order in orders
            }
        return self._questions[id(item)]

    def _question(self, item: Item, prompt: Prompt, swapped: bool = False, dataset: str = "") -> Question:
        text = prompt.text(self.cell.dataset.species, item.scenes[0], self.cell.views)
        return self.questions.pose(item, text, swapped, dataset, self._views(dataset))

    def _trials(self, items: Iterable[Item], asker: str, votes: Iterable[int]) -> list[Trial]:
        return [
            Trial(item, swapped, vote, Request(request_key(asker, question, vote), question))
            for item in self._shuffled(items)
            for swapped, question in self._posed(item, self.cell.dataset.name).items()
            for vote in votes
        ]

    def _training(self, train: Sequence[Item], validation: Sequence[Item] = ()) -> Training:
        names = self.cell.training_datasets or [self._trained_on]
        parts = ((train, names[0]), (validation, names[-1]))
        content = [[(example.question.key, example.answer) for example in self._examples(*part)] for part in parts]
        key = digest(self.identity, self.study.seed, self.study.protocol, content)
        return Training(key, *(self._examples(self._shuffled(items), name) for items, name in parts))

    def _examples(self, items: Iterable[Item], dataset: str) -> list[Example]:
        return [
            Example(question, swap(item.answer) if swapped else item.answer)
            for item in items
            for swapped, question in self._posed(item, dataset).items()
        ]
