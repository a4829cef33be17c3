"""Runs shards of work in worker processes, or on a Dask cluster."""

import multiprocessing
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Self, TypeVar

from connectomebench.core import machine
from connectomebench.core.errors import BenchError, UnavailableError
from connectomebench.core.terminal import say

T = TypeVar("T")
R = TypeVar("R")

# Work is spread over processes, so threads inside each would only compete.
ONE_THREAD = {"LP_NUM_THREADS": "0", "VTK_SMP_MAX_THREADS": "1", "OMP_NUM_THREADS": "1"}
GB_PER_WORKER = 1.0
CONNECT_S, POLL_S = 10, 5


@dataclass
class Workers:
    """A pool that starts on first use, so that a stage with nothing to do costs nothing."""

    count: int | None = None
    cluster: str = ""
    """The address of a Dask scheduler whose workers take the place of local processes."""
    shared: Path = Path()
    """A folder that a cluster's workers must see too."""
    _pool: Executor | None = None
    _client: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._client:
            self._client.close()
        elif self._pool:
            for child in multiprocessing.active_children() if kind else ():
                child.kill()
            self._pool.shutdown(cancel_futures=True)
        self._pool = self._client = None

    @property
    def size(self) -> int:
        if self._client:
            return max(1, sum(self._client.nthreads().values()))
        return self.count or max(1, min(machine.cores(), int(machine.memory_gb() / GB_PER_WORKER)))

    def map(self, work: Callable[[T], R], jobs: Iterable[T], most: int | None = None) -> Iterator[R]:
        """Yields results as they finish. Few jobs wait at a time, so memory does not grow with their number."""
        waiting = iter(jobs)
        running: set[Future[R]] = set()
        task = partial(_on_cluster, self.shared, version("connectomebench"), work) if self.cluster else work
        try:
            while True:
                for job in islice(waiting, max(0, min(2 * self.size, most or sys.maxsize) - len(running))):
                    running.add(self._started().submit(task, job))
                if not running:
                    return
                finished, running = wait(running, POLL_S, FIRST_COMPLETED)
                for future in finished:
                    yield future.result()
        except Exception as error:
            # By name, since Dask is imported only for a cluster.
            if not isinstance(error, BrokenProcessPool | CancelledError) and type(error).__name__ != "KilledWorker":
                raise
            raise BenchError(
                "a worker died, most likely for lack of memory, or the cluster was lost. Finished work is kept: "
                "run again, with fewer workers (WORKERS=1 or --workers 1) if memory is short"
            ) from None

    def _started(self) -> Executor:
        if self._pool is None and self.cluster:
            self._client = _connect(self.cluster)
            self._pool = self._client.get_executor(pure=False)
        elif self._pool is None:
            # Or glibc keeps what the readers' threads free, which comes to 600 MB a worker.
            os.environ.setdefault("MALLOC_ARENA_MAX", "1")
            self._pool = ProcessPoolExecutor(self.size, multiprocessing.get_context("spawn"), _start_worker)
        return self._pool


def _connect(address: str) -> Any:
    if missing := machine.missing_extra("cluster", "distributed"):
        raise UnavailableError(f"--cluster {missing}")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnavailableError(f"no Dask scheduler answers at {address} ({error}); check the address") from None
    say(f"  {address} has {len(client.nthreads())} workers; more may join at any time")
    return client


def _on_cluster(shared: Path, release: str, work: Callable[[T], R], job: T) -> R:
    if not shared.exists() or release != version("connectomebench"):
        raise BenchError(f"the worker on {platform.node()} must see {shared} and have connectomebench {release}")
    os.environ.update(ONE_THREAD)
    return work(job)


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
