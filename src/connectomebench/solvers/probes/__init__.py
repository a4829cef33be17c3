"""The audit: learners that each see one kind of cue, and so show what can be scored without understanding shape."""

import re
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from connectomebench.core import machine
from connectomebench.core.records import VIEWS, Reply, Subject, Task, ViewKind
from connectomebench.core.study import DatasetSpec
from connectomebench.solvers.base import Context, Estimate, Learner, Training, Workload
from connectomebench.solvers.probes.measures import of_meshes, of_pictures
from connectomebench.tasks.questions import Option, Question

Floats = NDArray[np.float64]

SECONDS_PER_PICTURE, SECONDS_TO_FIT = 0.02, 1
NUMBERS_READ = 12


class Probe(Learner):
    is_shortcut: ClassVar[bool] = True
    reads_views: ClassVar[tuple[ViewKind, ...]] = (ViewKind.SHAPE,)

    @abstractmethod
    def features(self, questions: Sequence[Question], context: Context) -> Floats: ...

    def classifier(self, seed: int) -> Any:
        from sklearn.ensemble import ExtraTreesClassifier, VotingClassifier

        trees = ExtraTreesClassifier(40, min_samples_leaf=5, class_weight="balanced", random_state=seed)
        return VotingClassifier([("trees", trees), ("line", _line())], voting="soft")

    def estimate(self, workload: Workload) -> Estimate:
        return Estimate(seconds=SECONDS_TO_FIT)

    def predict(self, training: Training, questions: Sequence[Question], context: Context) -> list[Reply]:
        model, examples = self.classifier(context.seed), training.examples
        model.fit(self.features([example.question for example in examples], context), [e.answer for e in examples])
        chances = model.predict_proba(self.features(questions, context))
        return [Reply.answering(str(model.classes_[row.argmax()]), float(row.max())) for row in chances]


class SizeOnly(Probe):
    """Logistic regression on the log counts of blue and of orange pixels in each view."""

    described_as: ClassVar[str] = "knows only how many pixels have each colour"

    def classifier(self, seed: int) -> Any:
        return _line()

    def estimate(self, workload: Workload) -> Estimate:
        # A choice shows the pictures that its binary task has measured already.
        return Estimate(seconds=workload.questions * len(VIEWS) * SECONDS_PER_PICTURE / machine.cores())

    def features(self, questions: Sequence[Question], context: Context) -> Floats:
        found = of_pictures(questions, context)
        counts = _side_by_side(questions, lambda option: [n for p in option.pictures for n in found[p.key]["counts"]])
        return np.log1p(counts)


class StagingOnly(Probe):
    """Where the centre and the frame lie on what is drawn, and which piece got which colour."""

    described_as: ClassVar[str] = "knows only how the scene was centred, framed and coloured"

    def features(self, questions: Sequence[Question], context: Context) -> Floats:
        in_space, found = of_meshes(questions, context), of_pictures(questions, context)

        def staging(option: Option) -> list[float]:
            return [*in_space[option.key]["staging"], *(n for p in option.pictures for n in found[p.key]["staging"])]

        return _compared(questions, np.log1p(_side_by_side(questions, staging)))


class PieceOnly(Probe):
    """The mesh of one piece of a pair, and where the centre lies on it."""

    colour: ClassVar[str]

    def takes(self, dataset: DatasetSpec, task: Task) -> bool:
        return task.subject == Subject.SPLIT and dataset.has_meshes

    def features(self, questions: Sequence[Question], context: Context) -> Floats:
        found = of_meshes(questions, context)
        return _compared(questions, _side_by_side(questions, lambda option: found[option.key][self.colour]))


class BlueOnly(PieceOnly):
    described_as: ClassVar[str] = "knows only the blue piece's size and shape"
    colour: ClassVar[str] = "blue"


class OrangeOnly(PieceOnly):
    described_as: ClassVar[str] = "knows only the orange piece's size and shape"
    colour: ClassVar[str] = "orange"


class RepeatsOnly(Probe):
    """How many other options show the same picture, or either piece in either colour."""

    described_as: ClassVar[str] = "knows only how often a segment or picture comes again"

    def takes(self, dataset: DatasetSpec, task: Task) -> bool:
        return task.subject != Subject.SEGMENT

    def features(self, questions: Sequence[Question], context: Context) -> Floats:
        options, found = (
            [option for question in questions for option in question.options],
            of_meshes(questions, context),
        )
        pictures = {option.key: [picture.key for picture in option.pictures] for option in options}
        marks = [{key: found[key].get(f"{colour} marks", []) for key in pictures} for colour in ("blue", "orange")]
        shared = [_sharing(pictures, pictures), *(_sharing(own, other) for own in marks for other in marks)]
        times = Counter(option.key for option in options)

        def repeats(option: Option) -> list[float]:
            return [sum(times[key] for key in sharing[option.key]) for sharing in shared]

        return _compared(questions, np.log1p(_side_by_side(questions, repeats)))


class PositionOnly(Probe):
    """Where in the volume each option lies, and when the question comes."""

    described_as: ClassVar[str] = "knows only where the scene lies, and when it is asked"

    def features(self, questions: Sequence[Question], context: Context) -> Floats:
        places = np.zeros((len(questions), 2, 3))
        for row, question in zip(places, questions, strict=True):
            row[: len(question.options)] = [option.center_nm for option in question.options]
        turns = np.arange(len(questions))
        order = [turns / len(turns), turns % 2, turns // 2 % 2]
        return np.column_stack([places[:, 0], places[:, 1], places[:, 0] - places[:, 1], *order])


class TextOnly(Probe):
    """All of a question but its pictures: how many there are, and the length and numbers of its text."""

    described_as: ClassVar[str] = "knows only the question's text"

    def features(self, questions: Sequence[Question], context: Context) -> Floats:
        features = np.zeros((len(questions), 2 + NUMBERS_READ))
        for row, question in zip(features, questions, strict=True):
            numbers = re.findall(r"\d{1,15}", question.text)[:NUMBERS_READ]
            row[: 2 + len(numbers)] = [len(question.pictures), len(question.text), *map(float, numbers)]
        return np.log1p(features)


def _line() -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))


def _side_by_side(questions: Sequence[Question], measure: Callable[[Option], list[float]]) -> Floats:
    """Two options' measures, with zeros where there is no second."""
    rows = [list(map(measure, question.options)) for question in questions]
    return np.array([[*first, *(rest[0] if rest else np.zeros(len(first)))] for first, *rest in rows])


def _compared(questions: Sequence[Question], side_by_side: Floats) -> Floats:
    """For a choice, with the difference between its options."""
    first, second = np.hsplit(side_by_side, 2)
    return np.hstack([side_by_side, first - second]) if questions[0].task.is_choice else first


def _sharing(own: Mapping[str, Iterable[Hashable]], others: Mapping[str, Iterable[Hashable]]) -> dict[str, set[str]]:
    """For each key of `own`, those of `others` that have a value in common with it."""
    holders = defaultdict(set)
    for key, values in others.items():
        for value in values:
            holders[value].add(key)
    return {key: set().union(*(holders[value] for value in values)) for key, values in own.items()}
