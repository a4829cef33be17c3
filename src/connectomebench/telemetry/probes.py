"""Ways to read what is being used: by this process and its children, by a container, by the GPUs."""

import resource
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

from connectomebench.core import machine

MB = 1e6


@dataclass(frozen=True)
class Usage:
    cpu_s: float
    """Since the start."""
    memory_mb: float
    processes: int


def own_usage() -> Usage:
    cpu_s = sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    me = psutil.Process()
    memory, processes = me.memory_info().rss, 1
    for child in me.children(recursive=True):
        with suppress(psutil.Error):  # It has just ended.
            cpu_s += sum(child.cpu_times()[:4])
            memory += child.memory_info().rss
            processes += 1
    return Usage(cpu_s, memory / MB, processes)


def container_usage(stats: dict[str, Any]) -> Usage:
    """From the Docker SDK's `container.stats`. Like `docker stats`, it leaves out cache that could be dropped."""
    memory = stats["memory_stats"]
    details = memory.get("stats", {})
    droppable = details.get("total_inactive_file", details.get("inactive_file", 0))  # cgroup v1, then v2
    cpu_s = stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9
    return Usage(cpu_s, (memory["usage"] - droppable) / MB, stats.get("pids_stats", {}).get("current", 0))


def gpu_usage() -> tuple[float | None, float | None]:
    """Mean utilisation and total memory in use, by any program, over the NVIDIA GPUs that this run may use."""
    import pynvml

    def readings(question: Any) -> list[Any]:
        return list(filter(None, (machine.ask_card(question, card.index) for card in machine.cards())))

    busy = [rates.gpu for rates in readings(pynvml.nvmlDeviceGetUtilizationRates)]
    used = [memory.used for memory in readings(pynvml.nvmlDeviceGetMemoryInfo)]
    return sum(busy) / len(busy) if busy else None, sum(used) / MB if used else None
