"""The `transformers` solver: any open image-text model, decoded greedily."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from connectomebench import machine
from connectomebench.records import Reply
from connectomebench.solvers.base import Answerer, Context, Estimate, Request, Workload
from connectomebench.study import Count, Length

if TYPE_CHECKING:
    from connectomebench.solvers.open_engine import Engine

BYTES_PER_WEIGHT = 2
WORKING_MEMORY_SHARE = 1.2
GPU_BATCH = 8

# Measured with SmolVLM-256M on a CPU. The GPU's factor is a guess.
CORE_SECONDS_PER_TILE_AND_BILLION = 14.0
CORE_SECONDS_PER_TOKEN_AND_BILLION = 0.25
CORES_PER_GPU = 2000
TYPICAL_TILES, TYPICAL_TOKENS = 10, 300
MAX_CPU_BILLIONS = 4


class OpenModel(Answerer):
    service: ClassVar[str] = "open"

    model: str
    revision: str | None = None
    mode: Literal["generate", "likelihood"] = "generate"
    """With `likelihood` it picks the most probable of the allowed answers, for models that ignore answer tags."""
    tiling: bool = True
    max_tokens: Count = 1024
    trust_remote_code: bool = Field(default=False, exclude=True)
    batch_size: Count | None = Field(default=None, exclude=True)
    billions: Length | None = Field(default=None, exclude=True)
    """How many weights it has, for the plan. Read from the model's name if that tells."""

    @property
    def size_billions(self) -> float | None:
        return self.billions or billions_in_name(self.model)

    def obstacle(self) -> str:
        if missing := machine.missing_extra("open", "torch", "torchvision", "transformers", "accelerate"):
            return missing
        return "" if (self.size_billions or 0) <= MAX_CPU_BILLIONS else gpu_shortfall(self.size_billions)

    def needs(self) -> str:
        return gpu_need(self.size_billions)

    def download_gb(self) -> float:
        return (self.size_billions or 0) * BYTES_PER_WEIGHT

    def estimate(self, workload: Workload) -> Estimate:
        tiles = workload.pictures * (TYPICAL_TILES if self.tiling else 1)
        tokens = TYPICAL_TOKENS if self.mode == "generate" else 0
        per_billion = tiles * CORE_SECONDS_PER_TILE_AND_BILLION + tokens * CORE_SECONDS_PER_TOKEN_AND_BILLION
        on_gpu = machine.gpus_gb() or (self.size_billions or 0) > MAX_CPU_BILLIONS
        cores = CORES_PER_GPU if on_gpu else machine.cores()
        return Estimate(seconds=workload.requests * per_billion * (self.size_billions or 1) / cores)

    def answer_all(self, requests: Sequence[Request], context: Context) -> Iterator[tuple[str, Reply]]:
        return self._engine.answer(requests)

    def close(self) -> None:
        if engine := vars(self).pop("_engine", None):
            engine.close()

    @cached_property
    def _engine(self) -> "Engine":
        from connectomebench.hub import model_folder

        folder = model_folder(self.model, self.revision, self.trust_remote_code)
        from connectomebench.solvers.open_engine import Engine

        return Engine(
            folder,
            by_likelihood=self.mode == "likelihood",
            tiling=self.tiling,
            max_tokens=self.max_tokens,
            batch_size=self.batch_size or (GPU_BATCH if machine.gpus_gb() else 1),
            trust_remote_code=self.trust_remote_code,
        )


def billions_in_name(model: str) -> float | None:
    match = re.search(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z])", model.rsplit("/", 1)[-1].lower())
    return float(match[1]) / (1 if match[2] == "b" else 1000) if match else None


def gpu_gb(billions: float) -> float:
    return billions * BYTES_PER_WEIGHT * WORKING_MEMORY_SHARE


def gpu_need(billions: float | None) -> str:
    if billions is None:
        return "unknown GPU memory (set billions)"
    return f"{gpu_gb(billions):.0f} GB of GPU memory" if billions > MAX_CPU_BILLIONS else ""


def gpu_shortfall(billions: float | None) -> str:
    have = sum(machine.gpus_gb())
    if billions is None or gpu_gb(billions) <= have:
        return ""
    return f"it needs {gpu_gb(billions):.0f} GB of GPU memory, and this machine has {have:.0f} GB"
