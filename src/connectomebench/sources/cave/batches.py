"""Fetches something for each of many ids, where one bad id fails its whole batch."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from connectomebench.core.errors import UnavailableError
from connectomebench.core.terminal import say
from connectomebench.core.workspace.cached_files import FileCache
from connectomebench.sources.cave.transport import ask
from connectomebench.sources.segmentation import RejectedError

BATCHES_AT_ONCE = 4
HOPELESS = 8
"""So many ids rejected, and none given, is a fault of the server or the study."""

T = TypeVar("T")


@dataclass
class Batcher(Generic[T]):
    what: str
    fetch: Callable[[list[int]], dict[int, T]]
    size: int
    downloads: FileCache
    found: dict[int, T] = field(default_factory=dict)
    rejected: dict[int, str] = field(default_factory=dict)
    """With the server's words. The next run asks again, since it may have been an outage, but asks for each alone."""

    def get(self, ids: Iterable[int], connect: Callable[[], object]) -> dict[int, T]:
        """`connect` runs before the first request, so that a server that fails there does not look like a bad id."""
        kept = {name: self.downloads.get(self.what, name) for name in ids}
        self.found = {name: json.loads(data) for name, data in kept.items() if data is not None}
        if missing := [name for name in kept if name not in self.found]:
            connect()
            suspects = {name for name in missing if self.downloads.get("rejected", self.what, name)}
            others = [name for name in missing if name not in suspects]
            batches = [others[n : n + self.size] for n in range(0, len(others), self.size)]
            with ThreadPoolExecutor(BATCHES_AT_ONCE) as threads:
                list(threads.map(self._by_halves, [*batches, *([name] for name in sorted(suspects))]))
        self._require_any(least_rejected=2)
        return {name: self.found[name] for name in kept if name in self.found}

    def _by_halves(self, ids: list[int]) -> None:
        self._require_any(HOPELESS)
        try:
            found = ask(lambda: self.fetch(ids), is_of_many_ids=len(ids) > 1)
        except RejectedError as error:
            if half := len(ids) // 2:
                self._by_halves(ids[:half])
                self._by_halves(ids[half:])
            else:
                self.rejected[ids[0]] = str(error)
                self.downloads.put(b"rejected", "rejected", self.what, ids[0])
                say(f"  the {self.what} of {ids[0]} is left out: {error}")
            return
        for name, value in found.items():
            data = json.dumps(value).encode()
            self.downloads.put(data, self.what, name)
            self.found[name] = json.loads(data)

    def _require_any(self, least_rejected: int) -> None:
        if not self.found and len(rejected := dict(self.rejected)) >= least_rejected:
            raise UnavailableError(
                f"no {self.what} for any of {len(rejected)} ids, such as {min(rejected)}: {rejected[min(rejected)]}. "
                "Check the datastack, or run again later"
            )
