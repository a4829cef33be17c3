"""The `geometry` solver: a small model on features of the meshes. docs/baselines.md describes it."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from connectomebench.public import (
    Context,
    Estimate,
    Learner,
    Option,
    Question,
    Reply,
    Subject,
    Training,
    UnavailableError,
    ViewKind,
    Workload,
    labelled_options,
    replies_from,
)

SECONDS_PER_SCENE, SECONDS_TO_FIT = 0.02, 6
CALIBRATION_FOLDS = 3
LEAST_TO_CALIBRATE = 50
"""Examples of each class. With fewer, chance can give the calibration a negative slope, which inverts every answer."""


class Geometry(Learner):
    """A choice is made by scoring each option alone, so the order of the options cannot matter."""

    described_as: ClassVar[str] = "a classifier on measurements of the 3-D shapes, which sees no pictures"
    version: ClassVar[int] = 3
    reads_pictures: ClassVar[bool] = False
    reads_views: ClassVar[tuple[ViewKind, ...]] = (ViewKind.SHAPE,)

    def estimate(self, workload: Workload) -> Estimate:
        return Estimate(seconds=SECONDS_TO_FIT + workload.questions * SECONDS_PER_SCENE)

    def predict(self, training: Training, questions: Sequence[Question], context: Context) -> list[Reply]:
        task = questions[0].task
        options, labels = labelled_options(training.examples)
        model = fitted(self._features(task.subject, options, context), labels, context.seed)
        asked = [option for question in questions for option in question.options]
        chances = model.predict_proba(self._features(task.subject, asked, context))
        return replies_from(chances, list(map(str, model.classes_)), questions)

    def _features(self, subject: Subject, options: Sequence[Option], context: Context) -> NDArray[np.float64]:
        from geometry_baseline.features import features

        def measure(option: Option) -> list[float]:
            if not (meshes := option.meshes()):
                raise UnavailableError("it needs meshes, and this dataset has only pictures")
            return features(subject, meshes)

        named = {option.key: option for option in options}
        found = context.cache.remember_all(f"geometry {self.version} {subject}", named, lambda new: map(measure, new))
        return np.array([found[option.key] for option in options])


def fitted(features: NDArray[np.float64], labels: Sequence[str], seed: int) -> Any:
    """Trees and a linear model together, with probabilities calibrated where each class has examples to spare."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import ExtraTreesClassifier, VotingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    trees = ExtraTreesClassifier(100, min_samples_leaf=2, max_features=0.3, class_weight="balanced", random_state=seed)
    line = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000))
    model = VotingClassifier([("trees", trees), ("line", line)], voting="soft")
    if np.unique(labels, return_counts=True)[1].min() >= LEAST_TO_CALIBRATE:
        model = CalibratedClassifierCV(model, cv=CALIBRATION_FOLDS, ensemble=False)
    return model.fit(features, list(labels))
