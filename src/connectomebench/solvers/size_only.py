"""The `size-only` solver: how much of a score needs no understanding of shape."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from connectomebench.core import machine
from connectomebench.core.records import VIEWS, Reply
from connectomebench.solvers.base import Context, Estimate, Learner, Training, Workload
from connectomebench.tasks.colours import colour_counts
from connectomebench.tasks.questions import Picture, Question

SECONDS_PER_PICTURE = 0.02


class SizeOnly(Learner):
    """Logistic regression on the log counts of blue and of orange pixels in each view."""

    is_shortcut: ClassVar[bool] = True

    def estimate(self, workload: Workload) -> Estimate:
        # A choice shows the pictures that its binary task has counted already.
        return Estimate(seconds=workload.questions * len(VIEWS) * SECONDS_PER_PICTURE / machine.cores())

    def predict(self, training: Training, questions: Sequence[Question], context: Context) -> list[Reply]:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
        examples = training.examples
        model.fit(_features([example.question for example in examples], context), [e.answer for e in examples])
        chances = model.predict_proba(_features(questions, context))
        return [Reply.answering(str(model.classes_[row.argmax()]), float(row.max())) for row in chances]


def _features(questions: Sequence[Question], context: Context) -> NDArray[np.float64]:
    pictures = {picture.key: picture for question in questions for picture in question.pictures}

    def count(picture: Picture) -> tuple[int, int]:
        return colour_counts(picture.png())

    with ThreadPoolExecutor(machine.cores()) as threads:
        counts = context.cache.remember_all("colours", pictures, lambda missing: threads.map(count, missing))
    # A choice with one option has zeros in place of the second.
    features = np.zeros((len(questions), 2 * len(VIEWS), 2))
    for row, question in zip(features, questions, strict=True):
        found = [counts[picture.key] for picture in question.pictures]
        row[: len(found)] = found
    return np.log1p(features.reshape(len(questions), -1))
