"""What this machine has."""

import os
import platform
from functools import cache
from importlib.util import find_spec

import psutil


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def gpus_gb() -> tuple[float, ...]:
    """The memory of each NVIDIA GPU."""
    import pynvml

    try:
        pynvml.nvmlInit()
        cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return tuple(pynvml.nvmlDeviceGetMemoryInfo(card).total / 1e9 for card in cards)
    except pynvml.NVMLError:
        return ()


def memory_gb() -> float:
    return psutil.virtual_memory().total / 1e9


def missing_extra(extra: str, *modules: str) -> str:
    """What to install, if any of an extra's modules is absent."""
    if all(find_spec(module) for module in modules):
        return ""
    return f"needs the '{extra}' extra: in a clone, run pip install '.[{extra}]'"


def describe() -> dict[str, object]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "cores": cores(),
        "memory_gb": round(memory_gb(), 1),
        "gpus_gb": [round(size) for size in gpus_gb()],
    }
