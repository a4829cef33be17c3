"""Works through edits or segments in a seeded order, in parallel, and remembers how each ended."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

from pydantic_core import to_json

from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import digest, seeded
from connectomebench.core.parallel import Workers, shards
from connectomebench.core.records import Census, Item
from connectomebench.core.terminal import Tally, progress
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import parse_record
from connectomebench.sources.recipe import Offer
from connectomebench.sources.segmentation import Omissions, RejectedError

SHARD_SIZE = 16
BEYOND_QUOTA = "not needed for max_edits"
HOPELESS = 16
"""If the server rejects this many candidates before it gives any, the fault is not theirs."""


class Candidate(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def neuron(self) -> object: ...


C = TypeVar("C", bound=Candidate)


@dataclass(frozen=True)
class Outcome:
    id: str
    items: tuple[Item, ...]
    omissions: Omissions


@dataclass(frozen=True)
class Sampling(Generic[C]):
    label: str
    key: str
    """Of everything, apart from a candidate's id, that decides its items."""
    offer: Offer
    make_items: Callable[[C], tuple[Item, ...]]
    quota: int | None = None

    def run(self, workspace: Workspace, workers: Workers, tally: Tally) -> tuple[list[Item], Census]:
        """The items of the first `quota` candidates that give any, whichever worker finishes first."""
        order = sorted(self.offer.candidates, key=lambda candidate: seeded(workspace.study.seed, candidate.id))
        quota = min(self.quota or len(order), len(order))
        outcomes: dict[str, Outcome] = {}
        omissions, kept, tried = Omissions(), 0, 0
        omissions.add(self.offer.left_out)
        self._require_soundness(omissions, 0)
        with progress(self.label, quota) as advance:
            while kept < quota and tried < len(order):
                batch = order[tried : tried + quota - kept]
                tried += len(batch)
                for outcome in self._outcomes(batch, workspace, workers, tally):
                    outcomes[outcome.id] = outcome
                    omissions.add(outcome.omissions)
                    self._require_soundness(omissions, len(outcomes))
                    kept += bool(outcome.items)
                    advance(bool(outcome.items))
        omissions.counts[BEYOND_QUOTA] += len(order) - tried
        tally.failed += len(omissions.faults)
        items = [item for candidate in order[:tried] for item in outcomes[candidate.id].items]
        counts = dict(sorted((+omissions.counts).items()))
        return items, Census(kept + omissions.counts.total(), kept, counts, tuple(sorted(omissions.faults)))

    def _require_soundness(self, omissions: Omissions, tried: int) -> None:
        faults, entries = omissions.faults, len(self.offer.candidates) + self.offer.left_out.counts.total()
        rejected = omissions.counts[RejectedError.reason] - self.offer.left_out.counts[RejectedError.reason]
        if rejected == tried >= HOPELESS:
            raise UnavailableError(f"{self.label}: none of the first {tried} can be had, such as {faults[-1]}")
        if len(faults) > max(1, self.offer.most_faulty * entries):
            raise BadInputError(
                f"{self.label}: at least {len(faults)} of {entries} entries are faulty, which is over "
                f"{self.offer.most_faulty:.0%}; check the copy, or pin another revision. The first is {faults[0]}"
            )

    def _outcomes(self, batch: list[C], workspace: Workspace, workers: Workers, tally: Tally) -> Iterator[Outcome]:
        todo = []
        for candidate in batch:
            text = workspace.cache.get(digest(self.key, candidate.id))
            outcome = parse_record(text, Outcome) if text else None
            if outcome and all(workspace.can_show(scene) for item in outcome.items for scene in item.scenes):
                tally.reused += 1
                yield outcome
            else:
                todo.append(candidate)
        size = max(self.offer.threads, min(SHARD_SIZE, len(todo) // (2 * workers.size)))
        jobs = shards(todo, by=lambda candidate: str(candidate.neuron), size=size)
        for finished in workers.map(
            partial(_sample_shard, self.make_items, self.offer.threads), jobs, self.offer.most_workers
        ):
            sound = [done for done in finished if not done.omissions.faults]  # A fault may pass, so it is not kept.
            workspace.cache.put((digest(self.key, done.id), to_json(done).decode()) for done in sound)
            tally.done += len(sound)
            yield from finished


def _sample_shard(make_items: Callable[[C], tuple[Item, ...]], threads: int, shard: list[C]) -> list[Outcome]:
    def sample(candidate: C) -> Outcome:
        items: tuple[Item, ...] = ()
        omissions = Omissions()
        with omissions.excusing(candidate.id):
            items = make_items(candidate)
        return Outcome(candidate.id, items, omissions)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(sample, shard))
