"""How much an open model downloads, and how much GPU memory it needs."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from pydantic import Field

from connectomebench.core import machine
from connectomebench.core.hub import PATIENCE_S, repository_revision
from connectomebench.core.settings import Length
from connectomebench.solvers.base import LanguageModel
from connectomebench.solvers.local.adapters import CONFIG, base_of, is_adapter

BYTES_PER_WEIGHT = 2
WORKING_MEMORY_SHARE = 1.2
MAX_CPU_BILLIONS = 4
MAX_HEADER_BYTES = 10**8


class Sized(LanguageModel):
    """A model whose weights come to this machine."""

    billions: Length | None = Field(default=None, exclude=True)
    """How many weights it has, for the plan. Read from a folder's files, or from the model's name if that tells."""

    @property
    def size_billions(self) -> float | None:
        return self.billions or billions_at_hand(self.model)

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


def billions_at_hand(model: str) -> float | None:
    """What is known without the network. An adapter is as large as its base model."""
    if model.startswith("/") and is_adapter(Path(model)):
        model = base_of(Path(model))
    return (_billions_in_folder(Path(model)) if model.startswith("/") else None) or _billions_in_name(model)


def billions_on_hub(model: str, revision: str | None) -> float | None:
    """As Hugging Face counts them in the model's files, or else in a copy that was downloaded before."""
    if not find_spec("huggingface_hub"):  # The steps that have it ask again.
        return None
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

    with suppress(Exception):  # Its client has many kinds of error, and the download will name the cause.
        repository_revision(model, "model", revision)  # It finds out quickly if there is no route.
        info = model_info(model, revision=revision, timeout=PATIENCE_S)
        if any(file.rfilename == CONFIG for file in info.siblings or ()):
            model, revision = base_of(Path(hf_hub_download(model, CONFIG, revision=revision)).parent), None
            info = model_info(model, timeout=PATIENCE_S)
        if info.safetensors:
            return info.safetensors.total / 1e9
    with suppress(ValueError):  # No repository has such a name, as the download will say.
        if isinstance(config := try_to_load_from_cache(model, "config.json", revision=revision), str):
            return _billions_in_folder(Path(config).parent)
    return None


@cache
def _billions_in_folder(folder: Path) -> float | None:
    """None if a file is missing or damaged. Loading the model says which."""
    index = folder / "model.safetensors.index.json"
    try:
        names = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
        return sum(_weights_in(folder / name) for name in names) / 1e9
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _weights_in(path: Path) -> int:
    """From its header alone, since the stages that plan have no safetensors library."""
    with path.open("rb") as file:
        header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), MAX_HEADER_BYTES)))
    return sum(math.prod(tensor["shape"]) for name, tensor in header.items() if name != "__metadata__")


def _billions_in_name(model: str) -> float | None:
    match = re.search(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z])", model.rsplit("/", 1)[-1].lower())
    return float(match[1]) / (1 if match[2] == "b" else 1000) if match else None
