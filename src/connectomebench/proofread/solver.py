"""The solver `proofreader`: the scorer's features and kind of trees, trained on the benchmark's items alone."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from connectomebench.core.proofreading import SCORING
from connectomebench.core.records import NO, YES, Reply, Subject, ViewKind
from connectomebench.proofread.learn.trees import balancing, fitted, log_odds, missing_openmp
from connectomebench.solvers.base import Context, Estimate, Learner, Training, Workload
from connectomebench.tasks.questions import Question

SECONDS_TO_FIT = 3


class Proofreader(Learner):
    """A choice is made by scoring each option alone."""

    described_as: ClassVar[str] = (
        "a classifier that reads the voxels and neighbours at the contact or neck in place of pictures"
    )
    version: ClassVar[int] = SCORING + 1
    reads_features: ClassVar[bool] = True
    reads_pictures: ClassVar[bool] = False
    reads_views: ClassVar[tuple[ViewKind, ...]] = (ViewKind.SHAPE,)

    def obstacle(self) -> str:
        return missing_openmp()

    def estimate(self, workload: Workload) -> Estimate:
        return Estimate(seconds=SECONDS_TO_FIT)

    def predict(self, training: Training, questions: Sequence[Question], context: Context) -> list[Reply]:
        # Both orders of a choice show the same options, which must not count twice.
        taught = {
            option.key: (option.features(), example.answer == str(number))
            for example in training.examples
            for number, option in enumerate(example.question.options, 1)
        }
        features, is_yes = zip(*taught.values(), strict=True)
        names = [name for name in features[0] if name in questions[0].options[0].features()]
        # Merge errors can be rare in training, and are half of the questions.
        weights = balancing(is_yes) if questions[0].task.subject == Subject.MERGE else None
        trees = fitted([[row[name] for name in names] for row in features], is_yes, weights, context.seed)
        replies = []
        for question in questions:
            rows = (option.features() for option in question.options)
            odds = np.exp(log_odds(trees, [[row[name] for name in names] for row in rows]))
            answers = question.answers
            if question.task.is_binary:
                answers, odds = (YES, NO), np.append(odds, 1)
            replies.append(Reply.answering(answers[odds.argmax()], float(odds.max() / odds.sum())))
        return replies
