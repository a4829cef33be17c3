"""What this machine has."""

import os
import platform
import re
from functools import cache
from importlib.util import find_spec
from urllib.parse import urlsplit

import psutil


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def gpus_gb() -> tuple[float, ...]:
    """The memory of each NVIDIA GPU."""
    if told := os.environ.get("CONNECTOMEBENCH_GPUS_MIB"):
        return tuple(float(mib) * 2**20 / 1e9 for mib in told.split())
    import pynvml

    try:
        pynvml.nvmlInit()
        cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return tuple(pynvml.nvmlDeviceGetMemoryInfo(card).total / 1e9 for card in cards)
    except pynvml.NVMLError:
        return ()


def memory_gb() -> float:
    return psutil.virtual_memory().total / 1e9


def is_planning_for_containers() -> bool:
    """The core container plans for the others. It has none of their packages or keys, and is told which keys exist."""
    return "CONNECTOMEBENCH_SET" in os.environ


def is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip()) or variable in os.environ.get("CONNECTOMEBENCH_SET", "").split()


def is_loopback(url: str) -> bool:
    return bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1", urlsplit(url).hostname or ""))


def seen_from_here(url: str) -> str:
    """A container on Docker Desktop reaches the host's loopback under another name."""
    if (host := os.environ.get("CONNECTOMEBENCH_LOOPBACK")) and is_loopback(url):
        parts = urlsplit(url)
        return parts._replace(netloc=host + f":{parts.port}" * bool(parts.port)).geturl()
    return url


def missing_extra(extra: str, *modules: str) -> str:
    """What to install, if any of an extra's modules is absent."""
    if is_planning_for_containers() or all(find_spec(module) for module in modules):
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
