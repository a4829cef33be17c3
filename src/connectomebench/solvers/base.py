"""What a solver is. docs/solvers.md shows how to write one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import ClassVar

from connectomebench.core.files import digest
from connectomebench.core.protocol import Protocol
from connectomebench.core.records import ALL_VIEWS, VIEWS, Category, Item, Reply, Subject, Task, ViewKind
from connectomebench.core.settings import Settings
from connectomebench.core.study import DatasetSpec
from connectomebench.core.workspace.stores import Cache
from connectomebench.solvers.hosted.budget import Budget
from connectomebench.tasks.questions import Question
from connectomebench.tasks.splits import FOLDS, Separation, Split, folds, held_out_in_turn


@dataclass(frozen=True)
class Context:
    """What a run lends to a solver."""

    seed: int
    protocol: Protocol
    cache: Cache
    folder: Path
    """A folder of the solver's own, which outlasts the run."""
    study_folder: Path
    budget: Budget


@dataclass(frozen=True)
class Workload:
    """Questions of one task that are still to be answered."""

    task: Task
    questions: int
    requests: int
    """One for each vote on each question."""
    characters: int
    """The length of a question's text."""
    examples: int = 0
    """For a learner: its training examples, summed over the models that are still to be trained."""
    pictures_an_option: int = len(VIEWS)
    shots: int = 0

    @property
    def pictures(self) -> int:
        """In one question, with its worked examples."""
        return self.pictures_an_option * (2 if self.task.is_choice else 1) + self.example_pictures

    @property
    def example_pictures(self) -> int:
        return self.pictures_an_option * self.shots


@dataclass(frozen=True)
class Estimate:
    seconds: float = 0
    tokens_in: float = 0
    tokens_out: float = 0
    dollars: float = 0
    list_dollars: float = 0
    """What it would cost with neither caching nor batches."""
    headroom: float = 0
    """The most that one request can cost, which a budget must have to spare."""

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True, slots=True)
class Request:
    key: str
    question: Question


@dataclass(frozen=True, slots=True)
class Example:
    question: Question
    answer: str


@dataclass(frozen=True)
class Training:
    key: str
    """Of the solver and its examples, for naming checkpoints."""
    examples: list[Example]
    validation: list[Example]


class Solver(Settings, ABC):
    """Its fields are the keys of its [[solvers]] entry. Those that cannot change a reply are marked `exclude`."""

    described_as: ClassVar[str] = ""
    """One line for the report."""
    category: ClassVar[Category] = Category.OTHER
    service: ClassVar[str] = "core"
    """The container that it runs in."""
    locks: ClassVar[tuple[str, ...]] = ()
    """The lock files that .venv needs for it, beyond the core's."""
    version: ClassVar[int] = 1
    """Raise this when stored replies should no longer count."""
    reads_prompts: ClassVar[bool] = False
    reads_pictures: ClassVar[bool] = True
    """If not, a training part is not drawn for it."""
    reads_views: ClassVar[tuple[ViewKind, ...]] = ALL_VIEWS
    """Those that it can be shown."""
    reads_features: ClassVar[bool] = False
    """Such a solver sees more than the pictures, and answers only the split and merge tasks of volumes."""
    is_random: ClassVar[bool] = False
    """Only then is a question worth more than one vote."""
    is_shortcut: ClassVar[bool] = False
    sees_both_orders: ClassVar[bool] = True

    @property
    def identity(self) -> str:
        return self.identity_at(self.version)

    @property
    def key_name(self) -> str:
        """The environment variable that holds its key."""
        return ""

    @property
    def is_on_loopback(self) -> bool:
        """Whether it calls a server on this machine."""
        return False

    @property
    def training_dataset(self) -> str | None:
        """The dataset that the study tells it to train on."""
        return None

    @property
    def answers_file(self) -> str:
        """The file that its answers are read from."""
        return ""

    def takes(self, dataset: DatasetSpec, task: Task) -> bool:
        """Whether it can answer such questions at all."""
        return not self.reads_features or (bool(dataset.volumes) and task.subject != Subject.SEGMENT)

    def server_to_start(self) -> tuple[str, ...]:
        """The image of a server that must be started for it, then the server's arguments."""
        return ()

    def identity_at(self, version: int) -> str:
        # Defaults are left out, so that a new option does not orphan stored replies.
        return digest(type(self).__qualname__, version, self.model_dump(exclude_defaults=True))

    def synonyms(self) -> list[str]:
        """Other identities whose stored replies are as good as its own."""
        return []

    def obstacle(self) -> str:
        """The one thing that keeps it from running here, and how to get it. Must be quick."""
        return ""

    def refusal(self) -> str:
        """The server's words and near names, if it does not know the model. Finding out costs nothing."""
        return ""

    def spelling_hint(self, name: str) -> str:
        """The known models near `name`, if its own is not among the known."""
        return ""

    def download(self) -> None:
        """Fetches its weights ahead of the long work, so that a wrong name is found early."""

    def has_ended(self) -> bool:
        """Whether its obstacle is for good."""
        return False

    def stand_in(self) -> str:
        """How it differs from the real thing, if it does."""
        return ""

    def needs(self) -> str:
        """What the plan should say that it takes, apart from time and money."""
        return ""

    def paths(self) -> list[str]:
        """The user's files and folders that it reads, for a container to mount."""
        return self.model_paths()

    def model_paths(self) -> list[str]:
        """Those of them that hold its weights. Replies are keyed by their content, and not by where they lie."""
        return []

    def download_gb(self) -> float:
        return 0

    def estimate(self, workload: Workload) -> Estimate:
        return Estimate()

    def submit(self, requests: Sequence[Request], context: Context) -> None:
        """May hand requests to a slow service, ahead of `answer_all`."""

    def is_under_way(self, requests: Sequence[Request], context: Context) -> bool:
        """Whether any of these were submitted, and wait to be collected."""
        return False

    def collect(self, requests: Sequence[Request], context: Context) -> Iterator[tuple[str, Reply]]:
        """The usable replies to what was submitted."""
        return iter(())

    def close(self) -> None:
        """Frees what it holds, once it has had its last question."""


class Answerer(Solver):
    """Answers each question by itself."""

    reads_prompts: ClassVar[bool] = True

    def answer(self, question: Question) -> Reply:
        raise NotImplementedError(f"{type(self).__name__} must define answer or answer_all")

    def answer_all(self, requests: Sequence[Request], context: Context) -> Iterator[tuple[str, Reply]]:
        """Yields each request's key and reply, in any order. Each is stored before the next is asked for."""
        for request in requests:
            yield request.key, self.answer(request.question)


class LanguageModel(Answerer):
    described_as: ClassVar[str] = "a vision-language model, given the pictures and a prompt"
    category: ClassVar[Category] = Category.LANGUAGE_MODEL

    model: str


class Learner(Solver):
    """Trains on some of a task's items and answers the others."""

    train_on: str | None = None
    """Another dataset of the study to train on, instead of folds of the one being scored."""

    @property
    def training_dataset(self) -> str | None:
        return self.train_on

    def splits(self, items: Sequence[Item], protocol: Protocol, seed: int) -> list[Split]:
        """Under `strict`, whatever shares a neuron, segment or edit with a test item is then taken out of training."""
        if protocol.clean_folds:
            return Separation(items).splits(seed)
        return held_out_in_turn(folds(items, FOLDS, by_neuron=False, seed=seed))

    @abstractmethod
    def predict(self, training: Training, questions: Sequence[Question], context: Context) -> list[Reply]: ...
