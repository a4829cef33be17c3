"""Runs shards of work in worker processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from itertools import groupby, islice
from types import TracebackType
from typing import Self, TypeVar

from connectomebench import machine
from connectomebench.errors import BenchError

T = TypeVar("T")
R = TypeVar("R")

# Work is spread over processes, so threads inside each would only compete.
ONE_THREAD = {"LP_NUM_THREADS": "0", "VTK_SMP_MAX_THREADS": "1", "OMP_NUM_THREADS": "1"}
GB_PER_WORKER = 1.0


@dataclass
class Workers:
    """A pool that starts on first use, so that a stage with nothing to do costs nothing."""

    count: int | None = None
    cluster: str = ""
    """The address of a Dask scheduler whose workers take the place of local processes."""
    _pool: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._pool:
            for child in multiprocessing.active_children() if error else ():
                child.kill()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    @property
    def size(self) -> int:
        return self.count or max(1, min(machine.cores(), int(machine.memory_gb() / GB_PER_WORKER)))

    def map(self, work: Callable[[T], R], jobs: Iterable[T]) -> Iterator[R]:
        """Yields results as they finish. Few jobs wait at a time, so memory does not grow with their number."""
        waiting = iter(jobs)
        running: set[Future[R]] = set()
        try:
            while True:
                for job in islice(waiting, 2 * self.size - len(running)):
                    running.add(self._started().submit(work, job))
                if not running:
                    return
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for future in finished:
                    yield future.result()
        except BrokenProcessPool:
            raise BenchError(
                "a worker process died, most likely for lack of memory. Finished work is kept: "
                "run again with fewer workers (WORKERS=1 or --workers 1)"
            ) from None

    def _started(self) -> Executor:
        if self._pool is None:
            self._pool = ProcessPoolExecutor(self.size, multiprocessing.get_context("spawn"), _start_worker)
        return self._pool


def shards(jobs: Sequence[T], by: Callable[[T], str], size: int) -> Iterator[list[T]]:
    """Groups jobs that need the same meshes, in shards small enough to keep all workers busy."""
    shard: list[T] = []
    for _, group in groupby(sorted(jobs, key=by), key=by):
        for job in group:
            shard.append(job)
            if len(shard) == size:
                yield shard
                shard = []
        if len(shard) >= size // 2:
            yield shard
            shard = []
    if shard:
        yield shard


def _start_worker() -> None:
    os.environ.update(ONE_THREAD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
