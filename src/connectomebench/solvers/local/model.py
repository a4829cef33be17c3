"""The `transformers` solver: any open image-text model, decoded greedily."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, UnavailableError, near_names
from connectomebench.core.hub import model_folder, models_beside
from connectomebench.core.records import Reply
from connectomebench.core.settings import Count
from connectomebench.solvers.base import Context, Estimate, Request, Workload
from connectomebench.solvers.local.adapters import base_of, is_adapter, require_safetensors
from connectomebench.solvers.local.sizes import MAX_CPU_BILLIONS, Sized, billions_at_hand

if TYPE_CHECKING:
    from connectomebench.solvers.local.engine import Engine

# Measured with SmolVLM-256M on a CPU. The GPU's factor is a guess.
CORE_SECONDS_PER_TILE_AND_BILLION = 14.0
CORE_SECONDS_PER_TOKEN_AND_BILLION = 0.25
CORES_PER_GPU = 2000
TYPICAL_TILES, TYPICAL_TOKENS = 10, 300


class OpenModel(Sized):
    service: ClassVar[str] = "open"
    locks: ClassVar[tuple[str, ...]] = ("torch",)

    revision: str | None = None
    base_model: str | None = None
    """Where `model` is a PEFT adapter: what it is laid over, in place of the model that its own file names."""
    mode: Literal["generate", "likelihood"] = "generate"
    """With `likelihood` it picks the most probable of the allowed answers, for models that ignore answer tags."""
    tiling: bool = True
    background: Literal["white", "black"] = "black"
    """What shows through transparent pictures. Dropping the alpha channel, as InternVL's loader does, gives black."""
    max_tokens: Count = 1024
    trust_remote_code: bool = Field(default=False, exclude=True)
    batch_size: Count | None = Field(default=None, exclude=True)

    @property
    def size_billions(self) -> float | None:
        return self.billions or billions_at_hand(self.base_model or self.model)

    def obstacle(self) -> str:
        if missing := machine.missing_extra("open", "torch", "torchvision", "transformers", "accelerate", "peft"):
            return missing
        if (self.size_billions or math.inf) <= MAX_CPU_BILLIONS:
            return ""
        return machine.old_driver() or self.gpu_shortfall(machine.gpus_gb())

    def needs(self) -> str:
        if old_driver := machine.old_driver():
            return f"the CPU, since {old_driver}"
        return super().needs()

    @property
    def identity(self) -> str:
        """Version 1 weighed only the first token of each answer. What it wrote still counts."""
        return self.identity_at(2 if self.mode == "likelihood" else self.version)

    def model_paths(self) -> list[str]:
        is_local_adapter = self.model.startswith("/") and is_adapter(Path(self.model))
        base = self.base_model or (base_of(Path(self.model)) if is_local_adapter else "")
        return [name for name in (self.model, base) if name.startswith("/")]

    def download(self) -> None:
        try:
            self._folders()
        except UnavailableError as error:
            others = [] if self.model.startswith("/") else models_beside(self.model)
            raise BadInputError(f"{error}{near_names(self.model, others)}") from None

    def estimate(self, workload: Workload) -> Estimate:
        pictures = workload.pictures - workload.example_pictures * (1 - 1 / workload.requests)  # Those are read once.
        tiles = pictures * (TYPICAL_TILES if self.tiling else 1)
        tokens = TYPICAL_TOKENS if self.mode == "generate" else 0
        per_billion = tiles * CORE_SECONDS_PER_TILE_AND_BILLION + tokens * CORE_SECONDS_PER_TOKEN_AND_BILLION
        on_gpu = machine.torch_has_gpu() or (self.size_billions or 0) > MAX_CPU_BILLIONS
        cores = CORES_PER_GPU if on_gpu else machine.cores()
        return Estimate(seconds=workload.requests * per_billion * (self.size_billions or 1) / cores)

    def answer_all(self, requests: Sequence[Request], context: Context) -> Iterator[tuple[str, Reply]]:
        return self._engine.answer(requests)

    def close(self) -> None:
        if engine := vars(self).pop("_engine", None):
            engine.close()

    @cached_property
    def _engine(self) -> "Engine":
        if (self.size_billions or 0) > MAX_CPU_BILLIONS:
            import torch

            if not torch.cuda.is_available():  # Before a download that would be of no use.
                raise UnavailableError(f"torch {torch.__version__} cannot use this machine's GPUs: check the driver")
        folder, adapter = self._folders()
        from connectomebench.solvers.local.engine import Engine

        return Engine(folder, self, adapter)

    def _folders(self) -> tuple[Path, Path | None]:
        """That of the whole weights, and that of any adapter."""
        folder = model_folder(self.model, self.revision, self.trust_remote_code)
        if not is_adapter(folder):
            if self.base_model:
                raise UnavailableError(f"{self.model} is no PEFT adapter: leave base_model out")
            return folder, None
        require_safetensors(folder)
        try:
            base = model_folder(self.base_model or base_of(folder), with_code=self.trust_remote_code)
        except UnavailableError as error:
            raise UnavailableError(f"its base model cannot be had, and base_model can name another: {error}") from None
        if is_adapter(base):
            raise UnavailableError("its base model is an adapter too: merge that one first, and name it in base_model")
        return base, folder
