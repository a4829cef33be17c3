"""The `cnn` solver: a small network that learns from the pictures, from nothing."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from connectomebench.public import (
    Context,
    Estimate,
    Learner,
    Question,
    Reply,
    Training,
    Workload,
    labelled_options,
    machine,
    replies_from,
)

BATCH, MOST_EPOCHS = 32, 10
CORE_SECONDS_PER_STEP, CORE_SECONDS_PER_PICTURE = 0.2, 0.005
CORES_PER_GPU = 20
"""A guess."""


class Cnn(Learner):
    """A choice is made by scoring each option alone."""

    described_as: ClassVar[str] = "a small convolutional network, trained on the pictures of other sites"
    service: ClassVar[str] = "resnet"
    locks: ClassVar[tuple[str, ...]] = ("torch",)

    steps: int = Field(default=750, gt=0)
    """The most for one model. With few examples it takes fewer."""

    def obstacle(self) -> str:
        return machine.missing_extra("open", "torch")

    def estimate(self, workload: Workload) -> Estimate:
        cores = CORES_PER_GPU if machine.torch_has_gpu() else machine.cores()
        reading = (workload.examples + workload.questions) * workload.pictures * CORE_SECONDS_PER_PICTURE
        return Estimate(seconds=(reading + self._steps(workload.examples) * CORE_SECONDS_PER_STEP) / cores)

    def predict(self, training: Training, questions: Sequence[Question], context: Context) -> list[Reply]:
        from cnn_baseline.panels import panels_of
        from cnn_baseline.training import chances, trained

        options, labels = labelled_options(training.examples)
        classes = sorted(set(labels))
        checkpoint = context.folder / f"{training.key}.checkpoint"
        numbers = [classes.index(label) for label in labels]
        network = trained(panels_of(options), numbers, self._steps(len(options)), BATCH, context.seed, checkpoint)
        found = chances(network, panels_of([option for question in questions for option in question.options]))
        checkpoint.unlink(missing_ok=True)
        return replies_from(found, classes, questions)

    def _steps(self, examples: int) -> int:
        return min(self.steps, 1 + MOST_EPOCHS * examples // BATCH)
