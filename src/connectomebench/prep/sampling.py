"""Works through edits or segments in a seeded order, in parallel, and remembers how each ended."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

from pydantic_core import to_json

from connectomebench.files import digest, seeded
from connectomebench.parallel import Workers, shards
from connectomebench.records import Census, Item
from connectomebench.sources.segmentation import LeftOutError
from connectomebench.terminal import Tally, progress
from connectomebench.workspace import Workspace
from connectomebench.workspace.stores import parse_record

SHARD_SIZE = 16
BEYOND_QUOTA = "not needed for max_edits"


class Candidate(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def neuron(self) -> object: ...


C = TypeVar("C", bound=Candidate)


@dataclass(frozen=True)
class Outcome:
    id: str
    items: tuple[Item, ...] = ()
    left_out: str = ""


@dataclass(frozen=True)
class Sampling(Generic[C]):
    label: str
    key: str
    """Of everything, apart from a candidate's id, that decides its items."""
    candidates: Sequence[C]
    make_items: Callable[[C], tuple[Item, ...]]
    quota: int | None = None
    left_out: dict[str, int] | None = None
    """What the source set aside before offering candidates."""
    threads: int = 1
    """In each worker, for work that waits on a server."""
    most_workers: int | None = None

    def run(self, workspace: Workspace, workers: Workers, tally: Tally) -> tuple[list[Item], Census]:
        """The items of the first `quota` candidates that give any, whichever worker finishes first."""
        order = sorted(self.candidates, key=lambda candidate: seeded(workspace.study.seed, candidate.id))
        quota = min(self.quota or len(order), len(order))
        items: list[Item] = []
        left_out, kept, tried = Counter(self.left_out), 0, 0
        with progress(self.label, quota) as advance:
            while kept < quota and tried < len(order):
                batch = order[tried : tried + quota - kept]
                tried += len(batch)
                outcomes = self._outcomes(batch, workspace, workers, tally, advance)
                for outcome in (outcomes[candidate.id] for candidate in batch):
                    items += outcome.items
                    kept += bool(outcome.items)
                    left_out[outcome.left_out] += not outcome.items
        left_out[BEYOND_QUOTA] += len(order) - tried
        return items, Census(kept + left_out.total(), kept, dict(+left_out))

    def _outcomes(
        self, batch: list[C], workspace: Workspace, workers: Workers, tally: Tally, advance: Callable[[int], None]
    ) -> dict[str, Outcome]:
        outcomes = {}
        for candidate in batch:
            if text := workspace.cache.get(digest(self.key, candidate.id)):
                outcome = parse_record(text, Outcome)
                if all(workspace.can_show(scene) for item in outcome.items for scene in item.scenes):
                    outcomes[candidate.id] = outcome
                    advance(bool(outcome.items))
        tally.reused += len(outcomes)
        todo = [candidate for candidate in batch if candidate.id not in outcomes]
        size = max(self.threads, min(SHARD_SIZE, len(todo) // (2 * workers.size)))
        jobs = shards(todo, by=lambda candidate: str(candidate.neuron), size=size)
        for finished in workers.map(partial(_sample_shard, self.make_items, self.threads), jobs, self.most_workers):
            workspace.cache.put((digest(self.key, done.id), to_json(done).decode()) for done in finished)
            outcomes |= {done.id: done for done in finished}
            tally.done += len(finished)
            advance(sum(bool(done.items) for done in finished))
        return outcomes


def _sample_shard(make_items: Callable[[C], tuple[Item, ...]], threads: int, shard: list[C]) -> list[Outcome]:
    def sample(candidate: C) -> Outcome:
        try:
            return Outcome(candidate.id, make_items(candidate))
        except LeftOutError as reason:
            return Outcome(candidate.id, left_out=str(reason))

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(sample, shard))
