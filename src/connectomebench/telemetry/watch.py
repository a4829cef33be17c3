"""Watches a stage from a thread. Nothing that goes wrong in here fails the stage."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from threading import Event, Thread

from connectomebench.core.terminal import Tally
from connectomebench.telemetry.log import Sample, StageRecord, append, now
from connectomebench.telemetry.probes import Usage, gpu_usage, own_usage

INTERVAL_S = 1.0


@cache
def run_id() -> str:
    """Shared by the stages of one `make`."""
    return os.environ.get("CONNECTOMEBENCH_RUN") or datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")


class _Watcher:
    def __init__(self, folder: Path, stage: str, probe: Callable[[], Usage]) -> None:
        self.folder, self.stage, self.probe = folder, stage, probe
        self.cpu_s = self.peak_mb = 0.0
        self.stopped = Event()
        self._last: tuple[float, Usage] | None = None

    def keep_sampling(self) -> None:
        while not self.stopped.wait(INTERVAL_S):
            self.sample()

    def sample(self) -> None:
        with suppress(Exception):
            usage, time_s = self.probe(), time.monotonic()
            last, self._last = self._last, (time_s, usage)
            self.peak_mb = max(self.peak_mb, usage.memory_mb)
            if last:
                spent_s = usage.cpu_s - last[1].cpu_s
                self.cpu_s += spent_s
                percent = round(max(0, 100 * spent_s / (time_s - last[0])), 1)
                memory_mb = round(usage.memory_mb, 1)
                append(
                    self.folder, Sample(now(), run_id(), self.stage, percent, memory_mb, usage.processes, *gpu_usage())
                )


@contextmanager
def watching(folder: Path, stage: str, probe: Callable[[], Usage] = own_usage) -> Iterator[Tally]:
    """Logs samples while the block runs, and the stage's record however it ends. The block fills in the tally."""
    tally, watcher = Tally(), _Watcher(folder, stage, probe)
    start, started_s, outcome = now(), time.monotonic(), "failed"
    watcher.sample()
    thread = Thread(target=watcher.keep_sampling, daemon=True)
    thread.start()
    try:
        yield tally
        outcome = "ok"
    except KeyboardInterrupt:
        outcome = "interrupted"
        raise
    finally:
        watcher.stopped.set()
        thread.join(INTERVAL_S)
        watcher.sample()
        used = (round(value, 2) for value in (time.monotonic() - started_s, watcher.cpu_s, watcher.peak_mb))
        wall_s, cpu_s, peak_mb = used
        with suppress(OSError):
            counts = (tally.done, tally.reused, tally.failed)
            append(folder, StageRecord(start, run_id(), stage, wall_s, cpu_s, peak_mb, *counts, outcome))
