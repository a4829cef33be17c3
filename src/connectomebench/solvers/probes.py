"""The audit: learners that each see one kind of cue, and so show what can be scored without understanding shape."""

import io
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from connectomebench.core import machine
from connectomebench.core.geometry import interface_near
from connectomebench.core.records import VIEWS, Reply, ViewKind
from connectomebench.solvers.base import Context, Estimate, Learner, Training, Workload
from connectomebench.tasks.colours import tints
from connectomebench.tasks.questions import Option, Picture, Question

Floats = NDArray[np.float64]

SECONDS_PER_PICTURE, SECONDS_TO_FIT = 0.02, 1
CONTACT_REACH_NM = 2000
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
        found = _measured(questions, context)
        return _side_by_side(questions, lambda option: [n for p in option.pictures for n in found[p.key]["counts"]])


class StagingOnly(Probe):
    """Where the centre and the frame lie on what is drawn, and which piece got which colour."""

    described_as: ClassVar[str] = "knows only how the scene was centred, framed and coloured"

    def features(self, questions: Sequence[Question], context: Context) -> Floats:
        options = {option.key: option for question in questions for option in question.options}
        in_space = context.cache.remember_all("staging", options, lambda new: map(_staging_of_meshes, new))
        found = _measured(questions, context)

        def staging(option: Option) -> list[float]:
            return [*in_space[option.key], *(n for p in option.pictures for n in found[p.key]["staging"])]

        features = _side_by_side(questions, staging)
        first, second = np.hsplit(features, 2)
        return np.hstack([features, first - second]) if questions[0].task.is_choice else first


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
    """The logarithms of two options' measures, with zeros where there is no second."""
    rows = [list(map(measure, question.options)) for question in questions]
    return np.log1p([[*first, *(rest[0] if rest else np.zeros(len(first)))] for first, *rest in rows])


def _measured(questions: Sequence[Question], context: Context) -> dict[str, dict[str, list[float]]]:
    pictures = {picture.key: picture for question in questions for picture in question.pictures}
    with ThreadPoolExecutor(machine.cores()) as threads:
        return context.cache.remember_all("measures", pictures, lambda missing: threads.map(_measures, missing))


def _measures(picture: Picture) -> dict[str, list[float]]:
    """In pixels. For staging: how deep the centre lies in the shape, and how near and far each colour comes to it."""
    blue, orange = tints(Image.open(io.BytesIO(picture.png())))
    radii = _radii(*blue.shape)
    staging = [radii[~(blue | orange)].min(initial=len(radii))]
    for colour in (radii[blue], radii[orange]):
        staging += [colour.min(initial=len(radii)), colour.max(initial=0)]
    return {
        "counts": [int(np.count_nonzero(blue)), int(np.count_nonzero(orange))],
        "staging": list(map(float, staging)),
    }


@lru_cache(maxsize=2)
def _radii(height: int, width: int) -> NDArray[np.float32]:
    rows, columns = (np.arange(length, dtype=np.float32) - (length - 1) / 2 for length in (height, width))
    return np.asarray(np.hypot.outer(rows, columns))


def _staging_of_meshes(option: Option) -> list[float]:
    """How far the centre is from each piece and from their contact, and which is larger. Zeros without meshes."""
    meshes, centre = option.meshes(), (0.0, 0.0, 0.0)
    to_pieces_nm = [float(mesh.distances_nm(centre).min()) for mesh in meshes]
    if len(meshes) < 2:
        return [*(to_pieces_nm or [0]), 0, 0, 0, 0]
    contact = interface_near(meshes[0], meshes[1], centre, CONTACT_REACH_NM)
    to_contact_nm = math.dist(contact.contact_nm, centre) if contact else CONTACT_REACH_NM
    ratio = meshes[0].area_nm2 / max(1, meshes[1].area_nm2)
    return [*to_pieces_nm, to_contact_nm, ratio, float(ratio > 1)]
