"""From a question's pictures to the network's input."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from PIL import Image

from connectomebench.public import Picture, Question, Subject, machine
from resnet_baseline import appendix_g
from resnet_baseline.network import DEVICE


def ordered(question: Question) -> list[Picture | None]:
    """A choice with one option has blanks in place of the second."""
    pictures: list[Picture | None] = [
        picture
        for option in question.options
        for picture in sorted(option.pictures, key=lambda picture: appendix_g.VIEW_ORDER.index(picture.view))
    ]
    return pictures + [None] * ((6 if question.task.is_choice else 3) - len(pictures))


def decoded(pictures: Sequence[Picture], size_px: int, mode: str) -> list[Any]:
    """Bytes, as height x width x channels."""

    def decode(picture: Picture) -> Any:
        image = picture.rgb(appendix_g.BACKGROUND).convert(mode).resize((size_px, size_px), Image.Resampling.BILINEAR)
        return torch.from_numpy(np.atleast_3d(np.array(image)))

    with ThreadPoolExecutor(machine.cores()) as threads:
        return list(threads.map(decode, pictures))


def normalised(batch: Any) -> Any:
    """Bytes travel to the GPU, which does the arithmetic. Permuting leaves them channels-last."""
    mean, std = (torch.tensor(v * (batch.shape[-1] // 3), device=DEVICE) for v in (appendix_g.MEAN, appendix_g.STD))
    return ((batch.to(DEVICE) / 255 - mean) / std).permute(0, 3, 1, 2)


class NetworkInputs:
    """Keeps one task's pictures, decoded and resized, through all its epochs and folds."""

    def __init__(self, size_px: int) -> None:
        self._size_px = size_px
        self._pixels: dict[str, Any] = {}

    def load(self, questions: Sequence[Question]) -> None:
        self._in_colour = questions[0].task.subject == Subject.SPLIT
        pictures = {picture.key: picture for question in questions for picture in question.pictures}
        self._pixels = {key: pixels for key, pixels in self._pixels.items() if key in pictures}
        new = {key: picture for key, picture in pictures.items() if key not in self._pixels}
        self._pixels |= zip(
            new, decoded(list(new.values()), self._size_px, "RGB" if self._in_colour else "L"), strict=True
        )

    def batch(self, questions: Sequence[Question]) -> Any:
        """Two colours need RGB, so those views go side by side. Grey views are stacked as channels."""
        blank = torch.zeros_like(next(iter(self._pixels.values())))
        views = ([self._pixels[picture.key] if picture else blank for picture in ordered(q)] for q in questions)
        return normalised(torch.stack([torch.cat(row, dim=1 if self._in_colour else 2) for row in views]))
