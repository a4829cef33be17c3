"""What this machine has."""

import ctypes
import os
import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from itertools import zip_longest
from typing import Any
from urllib.parse import urlsplit

import psutil

LOCKED_CUDA = 13
"""Of the torch in the lock files."""
LOCKED_ARCHITECTURES = ("compute_75",)
"""Stands for what the locked torch and vLLM have code for, where they cannot be asked."""
LEAST_DRIVER = {11: 450, 12: 525, 13: 580}
"""For each major version of CUDA, from its release notes."""
LEAST_MACOS_FOR_TORCH = 14


@dataclass(frozen=True)
class Card:
    """An NVIDIA GPU."""

    index: int
    """As nvidia-smi counts."""
    gb: float
    capability: tuple[int, ...] = ()
    """CUDA's compute capability, if it is known."""
    uuid: str = ""


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cards() -> list[Card]:
    """Those that CUDA may use. Like CUDA, it reads CUDA_VISIBLE_DEVICES up to the first name that fits no card."""
    every, _ = _nvidia()
    if (names := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(every)
    visible: list[Card] = []
    for name in names.replace(" ", "").split(","):
        named = [card for card in every if name == str(card.index) or (name and card.uuid.startswith(name))]
        if not (found := every if name.startswith("MIG-") else named):  # A slice does not name its card.
            break
        visible.append(found[0])
    return visible


def gpus_gb() -> tuple[float, ...]:
    """The memory of each card, less those that are too old for torch and have a newer one beside them."""
    usable = [card for card in cards() if _can_run(card.capability, _architectures_of_torch())]
    return tuple(card.gb for card in usable or cards())


def old_driver(cuda: int | None = None) -> str:
    """Why software for this CUDA, by default torch, could use none of the GPUs that are here, if so."""
    if not (visible := cards()):
        return ""
    major, (_, driver) = cuda or _cuda_of_torch(), _nvidia()
    mend = "use a build for an older CUDA (see docs/models.md)"
    if driver and int(driver.split(".")[0]) < (least := LEAST_DRIVER.get(major, 0)):
        return f"the NVIDIA driver is {driver}, and CUDA {major} needs {least} or later: update the driver, or {mend}"
    architectures = LOCKED_ARCHITECTURES if cuda else _architectures_of_torch()
    if not architectures:
        return "this torch was built without CUDA: install one with it (see docs/models.md)"
    if any(_can_run(card.capability, architectures) for card in visible):
        return ""
    capability = ".".join(map(str, max(card.capability for card in visible)))
    return f"this build has no code for a GPU of compute capability {capability}: {mend}"


def torch_has_gpu() -> bool:
    """For the plan, which may be made where torch is not."""
    return bool(cards()) and not old_driver()


def torch_gpus() -> list[int]:
    """Torch's own numbers for the GPUs that it can compute on. It calls one available even with no code for it."""
    import torch

    numbers = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    architectures = torch.cuda.get_arch_list()
    return [n for n in numbers if torch.version.hip or _can_run(torch.cuda.get_device_capability(n), architectures)]


def torch_device() -> str:
    return next((f"cuda:{number}" for number in torch_gpus()), "cpu")


def ask_card(question: Callable[[Any], Any], index: int) -> Any:
    """NVML's answer, or None: cards differ in what they report."""
    import pynvml

    try:
        return question(pynvml.nvmlDeviceGetHandleByIndex(index))
    except pynvml.NVMLError:
        return None


def torch_is_unsupported() -> str:
    """Why the locked torch cannot be installed here, if so."""
    macos = platform.mac_ver()[0]
    if macos and (platform.machine() != "arm64" or int(macos.split(".")[0]) < LEAST_MACOS_FOR_TORCH):
        return f"torch has no build for an Intel Mac, or for macOS before {LEAST_MACOS_FOR_TORCH}"
    return ""


@cache
def _nvidia() -> tuple[tuple[Card, ...], str]:
    """Every card, and the driver's version. A card that reports no memory of its own shares the machine's."""
    if os.environ.get("CONNECTOMEBENCH_GPUS_MIB"):
        return _told_cards(), os.environ.get("CONNECTOMEBENCH_DRIVER", "")
    import pynvml

    try:
        pynvml.nvmlInit()
        count, driver = pynvml.nvmlDeviceGetCount(), pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError:
        return (), ""

    def card(index: int) -> Card:
        memory = ask_card(pynvml.nvmlDeviceGetMemoryInfo, index)
        capability = ask_card(pynvml.nvmlDeviceGetCudaComputeCapability, index) or ()
        uuid = ask_card(pynvml.nvmlDeviceGetUUID, index) or ""
        return Card(index, memory.total / 1e9 if memory else memory_gb(), capability, uuid)

    return tuple(map(card, range(count))), driver


def _told_cards() -> tuple[Card, ...]:
    """A container without GPUs is told the host's, in nvidia-smi's words: "[Not Supported]" may stand for any."""
    told = (os.environ.get(f"CONNECTOMEBENCH_GPUS_{fact}", "") for fact in ("MIB", "CAPABILITY", "UUID"))
    rows = zip_longest(*(re.findall(r"\[.*?\]|\S+", words) for words in told), fillvalue="")
    return tuple(
        Card(index, int(mib) * 2**20 / 1e9 if mib.isdigit() else memory_gb(), _numbers(capability), uuid)
        for index, (mib, capability, uuid) in enumerate(rows)
    )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _can_run(capability: tuple[int, ...], architectures: Sequence[str]) -> bool:
    """`sm_` code runs on later cards of its major version, and `compute_` code on all later cards."""
    return not capability or any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    )


def _architectures_of_torch() -> Sequence[str]:
    """Importing torch takes seconds, so ask only about a card that is here."""
    if not find_spec("torch"):
        return LOCKED_ARCHITECTURES
    import torch

    return list(torch.cuda.get_arch_list())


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
        "gpus_gb": [round(card.gb) for card in cards()],
    }
