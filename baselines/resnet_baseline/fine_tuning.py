"""The full recipe: fine-tunes every layer, keeps the best epoch, and resumes from the last."""

import copy
import csv
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from connectomebench.public import Context, Example, Question, Task, Training, replacing, say
from resnet_baseline import appendix_g
from resnet_baseline.inputs import NetworkInputs
from resnet_baseline.network import DEVICE, adapted, pretrained

CURVE = ("training", "task", "epoch", "train_loss", "validation_loss", "validation_accuracy", "head_rate", "seconds")


class FineTuning:
    def __init__(self, weights: str, epochs: int, size_px: int) -> None:
        self._weights, self._epochs, self._inputs = weights, epochs, NetworkInputs(size_px)

    def chances(
        self, training: Training, classes: Sequence[str], questions: Sequence[Question], context: Context
    ) -> list[list[float]]:
        self._inputs.load([*(e.question for e in (*training.examples, *training.validation)), *questions])
        torch.manual_seed(appendix_g.SEED)
        channels = self._inputs.batch(questions[:1]).shape[1]
        network = adapted(pretrained(self._weights, context.study_folder), channels, len(classes))
        trainer = Trainer(network, self._inputs, training, classes)
        checkpoint = context.folder / f"{training.key}.checkpoint"
        trainer.resume(checkpoint)
        while trainer.epoch < self._epochs:
            started_s = time.monotonic()
            figures = trainer.run_epoch()
            trainer.save(checkpoint)
            row = (training.key[:8], questions[0].task, trainer.epoch, *figures, round(time.monotonic() - started_s, 2))
            _log(context.folder / "curves.csv", row)
            say(f"    epoch {trainer.epoch} of {self._epochs}: validation accuracy {figures[2]:.3f}")
        network.load_state_dict(trainer.best)
        chances = trainer.logits(questions).softmax(dim=1).tolist()
        checkpoint.unlink()
        return list(chances)


class Trainer:
    def __init__(self, network: Any, inputs: NetworkInputs, training: Training, classes: Sequence[str]) -> None:
        self.network, self._inputs, self._classes, self._examples = network, inputs, list(classes), training.examples
        self._validation = [example for example in training.validation if example.answer in classes]
        is_segments = self._examples[0].question.task is Task.SEGMENT_TYPE
        self.batch_size = appendix_g.SEGMENT_BATCH if is_segments else appendix_g.OTHER_BATCH
        labels = self._labels(self._examples)
        class_weights = len(labels) / (len(classes) * labels.bincount())
        self.loss = torch.nn.CrossEntropyLoss(class_weights)
        self.draw_weights = class_weights[labels].cpu()
        backbone = [weight for name, weight in network.named_parameters() if not name.startswith("fc.")]
        self.optimizer = torch.optim.AdamW(
            [{"params": network.fc.parameters(), "lr": appendix_g.HEAD_RATE}, {"params": backbone}],
            lr=appendix_g.BACKBONE_RATE,
            weight_decay=appendix_g.WEIGHT_DECAY,
        )
        self.scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimizer, factor=appendix_g.PLATEAU_FACTOR, patience=appendix_g.PLATEAU_PATIENCE
        )
        self._scaler = torch.amp.GradScaler("cuda", enabled=DEVICE != "cpu")
        self.epoch, self.best_accuracy, self.best = 0, -1.0, network.state_dict()

    def run_epoch(self) -> tuple[float, float, float, float]:
        """The training loss, the validation loss and accuracy, and the head's learning rate."""
        # Seeded by the epoch, so that a resumed run draws what an unbroken one would.
        random = torch.Generator().manual_seed(appendix_g.SEED + self.epoch)
        drawn = torch.multinomial(self.draw_weights, len(self._examples), replacement=True, generator=random)
        losses = [self.step([self._examples[n] for n in batch.tolist()]) for batch in drawn.split(self.batch_size)]
        judged = self._validation or self._examples
        logits, labels = self.logits([example.question for example in judged]), self._labels(judged)
        loss, accuracy = float(self.loss(logits, labels)), float((logits.argmax(dim=1) == labels).float().mean())
        self.scheduler.step(loss)
        if accuracy > self.best_accuracy or not self._validation:
            self.best_accuracy, self.best = accuracy, copy.deepcopy(self.network.state_dict())
        self.epoch += 1
        return float(torch.stack(losses).mean()), loss, accuracy, self.optimizer.param_groups[0]["lr"]

    def step(self, examples: Sequence[Example]) -> Any:
        self.network.train()
        loss = self.loss(self._forward([example.question for example in examples]), self._labels(examples))
        self.optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self.optimizer)
        self._scaler.update()
        return loss.detach()

    def logits(self, questions: Sequence[Question]) -> Any:
        self.network.eval()
        with torch.no_grad():
            return torch.cat(
                [self._forward(questions[n : n + self.batch_size]) for n in range(0, len(questions), self.batch_size)]
            )

    def save(self, path: Path) -> None:
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save([[part.state_dict() for part in self._parts], self.epoch, self.best_accuracy, self.best], file)

    def resume(self, path: Path) -> None:
        if not path.exists():
            return
        try:
            states, self.epoch, self.best_accuracy, self.best = torch.load(path, "cpu", weights_only=True)
        except Exception:  # torch has several errors for a damaged file.
            say(f"    {path} was damaged, so this training starts again")
            return
        for part, state in zip(self._parts, states, strict=True):
            if state:  # A CPU scales no gradients, so its scaler saves nothing.
                part.load_state_dict(state)

    @property
    def _parts(self) -> tuple[Any, ...]:
        return self.network, self.optimizer, self.scheduler, self._scaler

    def _forward(self, questions: Sequence[Question]) -> Any:
        batch = self._inputs.batch(questions)
        with torch.autocast("cuda", enabled=DEVICE != "cpu"):
            return self.network(batch).float()

    def _labels(self, examples: Sequence[Example]) -> Any:
        return torch.tensor([self._classes.index(example.answer) for example in examples], device=DEVICE)


def _log(path: Path, row: Sequence[object]) -> None:
    with path.open("a", newline="") as file:
        csv.writer(file).writerows([row] if file.tell() else [CURVE, row])
