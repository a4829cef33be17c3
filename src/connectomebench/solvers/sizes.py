"""How much an open model downloads, and how much GPU memory it needs."""

import re
from collections.abc import Sequence

from pydantic import Field

from connectomebench.core import machine
from connectomebench.core.settings import Length
from connectomebench.solvers.base import Answerer

BYTES_PER_WEIGHT = 2
WORKING_MEMORY_SHARE = 1.2
MAX_CPU_BILLIONS = 4


class Sized(Answerer):
    """A model whose weights come to this machine."""

    model: str
    billions: Length | None = Field(default=None, exclude=True)
    """How many weights it has, for the plan. Read from the model's name if that tells."""

    @property
    def size_billions(self) -> float | None:
        return self.billions or billions_in_name(self.model)

    def download_gb(self) -> float:
        return (self.size_billions or 0) * BYTES_PER_WEIGHT

    def needs(self) -> str:
        if self.size_billions is None:
            return "unknown GPU memory (set billions)"
        return f"{self._gpu_gb:.0f} GB of GPU memory" if self.size_billions > MAX_CPU_BILLIONS else ""

    def gpu_shortfall(self, cards_gb: Sequence[float]) -> str:
        """`cards_gb` has the memory of each card that the model would be spread over."""
        if self._gpu_gb <= sum(cards_gb):
            return ""
        need, cards = f"it needs {self._gpu_gb:.0f} GB of GPU memory", len(machine.gpus_gb())
        if len(cards_gb) < cards:
            return f"{need}, and can use {len(cards_gb)} of these {cards} cards, with {sum(cards_gb):.0f} GB"
        return f"{need}, and this machine has {sum(cards_gb):.0f} GB"

    @property
    def _gpu_gb(self) -> float:
        return self.download_gb() * WORKING_MEMORY_SHARE


def billions_in_name(model: str) -> float | None:
    match = re.search(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z])", model.rsplit("/", 1)[-1].lower())
    return float(match[1]) / (1 if match[2] == "b" else 1000) if match else None
