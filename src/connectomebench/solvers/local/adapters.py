"""PEFT adapters: a folder or repository that holds only the changes to a base model."""

import json
from pathlib import Path
from typing import Any

from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import read_text
from connectomebench.core.hub import QUOTED_CHARACTERS

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
MAX_CONFIG_BYTES = 10**7


def is_adapter(folder: Path) -> bool:
    return (folder / CONFIG).is_file()


def base_of(folder: Path) -> str:
    """The model that the adapter was trained on, as its own file names it."""
    try:
        base = json.loads(read_text(folder / CONFIG, MAX_CONFIG_BYTES)).get("base_model_name_or_path")
    except (ValueError, AttributeError):
        raise BadInputError(f"{folder / CONFIG}: not an adapter's settings in JSON; save the adapter again") from None
    if not base or not isinstance(base, str):
        raise BadInputError(f"{folder / CONFIG}: names no base model; give one with the key base_model")
    return base


def require_safetensors(folder: Path) -> None:
    if not (folder / WEIGHTS).is_file():
        raise UnavailableError(
            f"the adapter {folder} has no {WEIGHTS}. Other weights are pickles, which can run code: "
            "save it with safe_serialization=True"
        )


def merged(model: Any, folder: Path) -> Any:
    """The model with the adapter's changes added to its weights, so that it runs like any other."""
    from peft import PeftConfig, PeftModel
    from safetensors import SafetensorError

    try:
        config = PeftConfig.from_pretrained(str(folder))
        if config.is_prompt_learning:
            raise ValueError("it holds learned prompt tokens, and only changes to weights, such as LoRA, are read")
        tuned = PeftModel(model, config)
        # With only a warning, the base model would be scored under the adapter's name.
        tuned.load_adapter(str(folder), "default", strict_adapter_check="error")
        return tuned.merge_and_unload()
    except (ValueError, RuntimeError, TypeError, KeyError, AttributeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:QUOTED_CHARACTERS]
        raise UnavailableError(f"the adapter {folder} cannot be laid over its base model: {cause}") from None
