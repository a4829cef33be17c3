"""The `resnet` solver: the paper's Appendix G, or a quick recipe on a frozen backbone."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from connectomebench.public import (
    Context,
    Estimate,
    Item,
    Learner,
    Protocol,
    Question,
    Reply,
    Split,
    Subject,
    Task,
    Training,
    ViewKind,
    Workload,
    folds,
    held_out_in_turn,
    machine,
)
from resnet_baseline import appendix_g

if TYPE_CHECKING:
    from resnet_baseline.fine_tuning import FineTuning
    from resnet_baseline.quick import Quick

# Measured on a CPU. The GPU's worth in cores is a guess.
CORE_SECONDS_PER_STEP, CORE_SECONDS_PER_QUICK_SCENE = 2.0, 0.15
CORES_PER_GPU = 400


class ResNet(Learner):
    described_as: ClassVar[str] = "an image classifier, trained on the pictures of other neurons"
    service: ClassVar[str] = "resnet"
    locks: ClassVar[tuple[str, ...]] = ("torch",)

    weights: str = appendix_g.WEIGHTS
    """A Hugging Face repository, or a .safetensors file."""
    recipe: Literal["full", "quick"] = "full"
    epochs: int = Field(default=appendix_g.EPOCHS, gt=0)
    size_px: int = Field(default=appendix_g.SIZE_PX, ge=64, le=1024)

    @property
    def reads_views(self) -> tuple[ViewKind, ...]:  # type: ignore[override]
        """The paper's recipe has inputs for the shapes alone."""
        return tuple(ViewKind) if self.recipe == "quick" else (ViewKind.SHAPE,)

    def obstacle(self) -> str:
        missing = machine.missing_extra("open", "torch", "torchvision", "safetensors")
        return missing or (machine.old_driver() if self.recipe == "full" else "")

    def stand_in(self) -> str:
        return "the quick recipe: a frozen backbone on small pictures" if self.recipe == "quick" else ""

    def model_paths(self) -> list[str]:
        return [self.weights] if self.weights.endswith(".safetensors") else []

    def estimate(self, workload: Workload) -> Estimate:
        cores = CORES_PER_GPU if machine.torch_has_gpu() else machine.cores()
        if self.recipe == "quick":  # A choice shows the scenes of its binary task again.
            uses = 1 if workload.task is Task.SEGMENT_TYPE else 3.2
            scenes = 0 if workload.task.is_choice else workload.examples / uses
            return Estimate(seconds=2 + scenes * CORE_SECONDS_PER_QUICK_SCENE / cores)
        side_by_side = workload.pictures if workload.task.subject == Subject.SPLIT else 1
        area = side_by_side * (self.size_px / appendix_g.SIZE_PX) ** 2
        return Estimate(seconds=workload.examples * self.epochs * area * CORE_SECONDS_PER_STEP / cores)

    def splits(self, items: Sequence[Item], protocol: Protocol, seed: int) -> list[Split]:
        if self.recipe == "quick" and protocol.clean_folds:  # Its models are cheap, so every item can be tested.
            return super().splits(items, protocol, seed)

        def in_turn(pool: Sequence[Item]) -> list[Split]:
            return held_out_in_turn(folds(pool, appendix_g.FOLDS, protocol.clean_folds, appendix_g.SEED))

        if protocol.clean_folds:
            outer = max(super().splits(items, protocol, seed), key=lambda split: len(split.train) * len(split.test))
        else:
            outer = in_turn(items)[0]
        is_segments = items[0].task is Task.SEGMENT_TYPE
        if not outer.train or (is_segments and not protocol.clean_folds):
            return [Split(outer.train, outer.test, outer.test)]  # The paper's one held-out set serves both ends.
        inner = in_turn(outer.train)[: 1 if is_segments else None]
        return [Split(split.train, outer.test, split.test, vote) for vote, split in enumerate(inner)]

    def predict(self, training: Training, questions: Sequence[Question], context: Context) -> list[Reply]:
        classes = sorted({example.answer for example in training.examples})
        chances = self._engine.chances(training, classes, questions, context)
        return [Reply.answering(classes[row.index(max(row))], max(row)) for row in chances]

    @cached_property
    def _engine(self) -> "Quick | FineTuning":
        from resnet_baseline.fine_tuning import FineTuning
        from resnet_baseline.quick import Quick

        return Quick(self.weights) if self.recipe == "quick" else FineTuning(self.weights, self.epochs, self.size_px)
