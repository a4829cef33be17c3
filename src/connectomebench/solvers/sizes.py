"""How much an open model downloads, and how much GPU memory it needs."""

import re
from collections.abc import Sequence

from connectomebench import machine

BYTES_PER_WEIGHT = 2
WORKING_MEMORY_SHARE = 1.2
MAX_CPU_BILLIONS = 4


def download_gb(billions: float | None) -> float:
    return (billions or 0) * BYTES_PER_WEIGHT


def billions_in_name(model: str) -> float | None:
    match = re.search(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z])", model.rsplit("/", 1)[-1].lower())
    return float(match[1]) / (1 if match[2] == "b" else 1000) if match else None


def gpu_gb(billions: float) -> float:
    return billions * BYTES_PER_WEIGHT * WORKING_MEMORY_SHARE


def gpu_need(billions: float | None) -> str:
    if billions is None:
        return "unknown GPU memory (set billions)"
    return f"{gpu_gb(billions):.0f} GB of GPU memory" if billions > MAX_CPU_BILLIONS else ""


def gpu_shortfall(billions: float | None, cards_gb: Sequence[float]) -> str:
    """`cards_gb` has the memory of each card that the model would be spread over."""
    if billions is None or gpu_gb(billions) <= sum(cards_gb):
        return ""
    need, cards = f"it needs {gpu_gb(billions):.0f} GB of GPU memory", len(machine.gpus_gb())
    if len(cards_gb) < cards:
        return f"{need}, and can use {len(cards_gb)} of these {cards} cards, with {sum(cards_gb):.0f} GB"
    return f"{need}, and this machine has {sum(cards_gb):.0f} GB"
