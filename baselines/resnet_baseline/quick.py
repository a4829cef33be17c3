"""The quick recipe: each small picture goes through the frozen backbone once, and a linear model does the rest."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from connectomebench.public import Context, Picture, Question, Training
from resnet_baseline.inputs import decoded, normalised
from resnet_baseline.network import DEVICE, pretrained

SIZE_PX, BATCH = 128, 32


class Quick:
    def __init__(self, weights: str) -> None:
        self._weights = weights
        self._backbone: Any = None

    def chances(
        self, training: Training, classes: Sequence[str], questions: Sequence[Question], context: Context
    ) -> list[list[float]]:
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced", max_iter=500))
        features = self._features([example.question for example in training.examples], context)
        model.fit(features, [classes.index(example.answer) for example in training.examples])
        return list(model.predict_proba(self._features(questions, context)).tolist())

    def _features(self, questions: Sequence[Question], context: Context) -> NDArray[np.float64]:
        """For each option, the mean over its shapes and that over its EM."""
        pictures = {picture.key: picture for question in questions for picture in question.pictures}
        # The folder's name changes with the content of the weights.
        found = context.cache.remember_all(context.folder.name, pictures, lambda new: self._embed(new, context))
        vectors = {key: np.frombuffer(base64.b64decode(text), np.float16) for key, text in found.items()}
        return np.array([_side_by_side(question, vectors) for question in questions], float)

    def _embed(self, pictures: Sequence[Picture], context: Context) -> Iterator[str]:
        if self._backbone is None:
            self._backbone = pretrained(self._weights, context.study_folder)
            self._backbone.fc = torch.nn.Identity()
            self._backbone.to(DEVICE, memory_format=torch.channels_last).eval()
        for batch in torch.stack(decoded(pictures, SIZE_PX, "RGB")).split(BATCH):
            with torch.inference_mode():
                vectors = self._backbone(normalised(batch)).half().cpu().numpy()
            yield from (base64.b64encode(vector.tobytes()).decode() for vector in vectors)


def _side_by_side(question: Question, vectors: Mapping[str, NDArray[np.float16]]) -> NDArray[np.float64]:
    """A choice with one option has zeros in place of the second."""
    groups = (group for option in question.options for group in (option.pictures, option.slices) if group)
    means = np.ravel([np.mean([vectors[picture.key] for picture in group], axis=0, dtype=float) for group in groups])
    return np.pad(means, (0, len(means))) if question.task.is_choice and len(question.options) == 1 else means
