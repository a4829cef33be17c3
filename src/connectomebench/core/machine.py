"""What this machine has."""

import ctypes
import os
import platform
import re
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from urllib.parse import urlsplit

import psutil

LOCKED_CUDA = 13
"""Of the torch in the lock files."""
LEAST_DRIVER = {11: 450, 12: 525, 13: 580}
"""For each major version of CUDA, from its release notes."""
LEAST_MACOS_FOR_TORCH = 14


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def gpus_gb() -> tuple[float, ...]:
    """The memory of each NVIDIA GPU that CUDA may use."""
    cards, _ = _nvidia()
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return cards
    names = [name for name in visible.replace(" ", "").split(",") if name not in ("", "-1")]
    if all(map(str.isdigit, names)):
        return tuple(cards[int(name)] for name in names if int(name) < len(cards))
    return cards[: len(names)]  # They are named by UUID.


def old_driver(cuda: int | None = None) -> str:
    """Why software for this CUDA, by default torch's, would see none of the GPUs that are here, if so."""
    if not gpus_gb():
        return ""
    cuda, (_, driver) = cuda or _cuda_of_torch(), _nvidia()
    if not driver or int(driver.split(".")[0]) >= (least := LEAST_DRIVER.get(cuda, 0)):
        return ""
    return (
        f"the NVIDIA driver is {driver}, and CUDA {cuda} needs {least} or later: update the driver, or use a build "
        "for an older CUDA (see docs/models.md)"
    )


def torch_has_gpu() -> bool:
    return bool(gpus_gb()) and not old_driver()


def torch_is_unsupported() -> str:
    """Why the locked torch cannot be installed here, if so."""
    macos = platform.mac_ver()[0]
    if macos and (platform.machine() != "arm64" or int(macos.split(".")[0]) < LEAST_MACOS_FOR_TORCH):
        return f"torch has no build for an Intel Mac, or for macOS before {LEAST_MACOS_FOR_TORCH}"
    return ""


def _nvidia() -> tuple[tuple[float, ...], str]:
    """The memory of every card, and the driver's version. A container without GPUs is told the host's."""
    if told := os.environ.get("CONNECTOMEBENCH_GPUS_MIB"):
        return tuple(float(mib) * 2**20 / 1e9 for mib in told.split()), os.environ.get("CONNECTOMEBENCH_DRIVER", "")
    import pynvml

    try:
        pynvml.nvmlInit()
        cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        sizes = tuple(pynvml.nvmlDeviceGetMemoryInfo(card).total / 1e9 for card in cards)
        return sizes, pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError:
        return (), ""


@cache
def _cuda_of_torch() -> int:
    """From its metadata, since importing it takes seconds. 0 for a build without CUDA."""
    try:
        torch = distribution("torch")
    except PackageNotFoundError:
        return LOCKED_CUDA
    match = re.search(r"[+-]cu(\d\d)", " ".join([torch.version, *(torch.requires or ())]))
    return int(match[1]) if match else 0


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
        return parts._replace(netloc=f"{host}:{parts.port}" if parts.port else host).geturl()
    return url


def release_memory() -> None:
    """Hands freed memory back, where the C library would keep it while the workers need it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def missing_extra(extra: str, *modules: str) -> str:
    """What to install, if any of an extra's modules is absent and Make will not provide it."""
    if is_planning_for_containers() or all(find_spec(module) for module in modules):
        return ""
    if extra == "open" and (cause := torch_is_unsupported()):
        return f"{cause}: use RUNNER=docker, or another machine"
    if "CONNECTOMEBENCH_INSTALLS" in os.environ:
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
