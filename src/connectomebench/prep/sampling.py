"""Works through edits or segments in a seeded order, in parallel, and remembers how each ended."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from pydantic_core import to_json

from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import digest, seeded
from connectomebench.core.parallel import Workers, shards
from connectomebench.core.records import BEYOND_QUOTA, Census, Item
from connectomebench.core.terminal import Tally, progress
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import parse_record
from connectomebench.prep.matching import Matcher
from connectomebench.prep.scenes import Lineup, Staged
from connectomebench.sources.segmentation import Edit, Omissions, RejectedError
from connectomebench.sources.source import Offer

SHARD_SIZE, MOST_AT_ONCE = 16, 4096
HOPELESS = 16
"""If the server rejects this many candidates before it gives any, the fault is not theirs."""


class Candidate(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def neuron(self) -> object: ...


T = TypeVar("T")
Items = tuple[Item, ...]


@dataclass(frozen=True)
class Attempt(Generic[T]):
    id: str
    made: T | None
    omissions: Omissions


@dataclass(frozen=True)
class Matched:
    """An edit with the two options that it will show."""

    edit: Edit
    options: tuple[Staged, Staged]

    @property
    def id(self) -> str:
        return self.edit.id

    @property
    def neuron(self) -> int:
        return self.edit.neuron


@dataclass
class Sampling:
    workspace: Workspace
    workers: Workers
    tally: Tally
    label: str
    key: str
    """Of everything, apart from a candidate, that decides its items."""
    offer: Offer
    omissions: Omissions = field(default_factory=Omissions)
    _soundly_tried: int = 0

    def run(
        self, make_items: Callable[[Any], Items], quota: int | None, line_up: Callable[[Edit], Lineup] | None = None
    ) -> tuple[list[Item], Census]:
        """The items of the first `quota` candidates that give any, whichever worker finishes first.

        With `line_up`, a wrong option is picked for each edit, and `make_items` gets the two as `Matched`.
        """
        order = sorted(self.offer.candidates, key=lambda candidate: seeded(self.workspace.study.seed, candidate.id))
        quota = min(quota or len(order), len(order))
        made: dict[str, Items] = {}
        matcher, tried = Matcher(), 0
        self.omissions.add(self.offer.left_out)
        self._require_soundness()
        with progress(self.label, quota) as advance:
            while len(made) < quota and tried < len(order):
                batch = order[tried : tried + min(quota - len(made), MOST_AT_ONCE)]
                tried += len(batch)
                if line_up:
                    batch = self._matched(batch, line_up, matcher)
                for name, items in self._each(batch, make_items, Items):
                    made[name] = items
                    advance(1)
        self.omissions.counts[BEYOND_QUOTA] += len(order) - tried
        counts, faults = self.omissions.counts, tuple(sorted(self.omissions.faults))
        self.tally.failed += len(faults)
        census = Census(len(made) + counts.total(), len(made), dict(sorted((+counts).items())), faults)
        return [item for candidate in order for item in made.get(candidate.id, ())], census

    def _matched(self, edits: list[Edit], line_up: Callable[[Edit], Lineup], matcher: Matcher) -> list[Matched]:
        lineups, matched = dict(self._each(edits, line_up, Lineup)), []
        for edit in edits:
            if lineup := lineups.get(edit.id):
                with self.omissions.excusing():
                    matched.append(Matched(edit, (lineup.true, matcher.choose(lineup))))
        return matched

    def _each(self, batch: Sequence[Candidate], make: Callable[[Any], T], kind: Any) -> Iterator[tuple[str, T]]:
        """What is made of each candidate that is not left out, by its id."""
        for outcome in self._outcomes(batch, make, Attempt[kind]):
            self.omissions.add(outcome.omissions)
            self._soundly_tried += not outcome.omissions.counts[RejectedError.reason]
            self._require_soundness()
            if outcome.made:
                yield outcome.id, outcome.made

    def _require_soundness(self) -> None:
        offer, faults = self.offer, self.omissions.faults
        entries = len(offer.candidates) + offer.left_out.counts.total()
        rejected = self.omissions.counts[RejectedError.reason] - offer.left_out.counts[RejectedError.reason]
        if rejected >= HOPELESS and not self._soundly_tried:
            raise UnavailableError(f"{self.label}: none of the first {rejected} can be had, such as {faults[-1]}")
        if len(faults) > max(1, offer.most_faulty * entries):
            raise BadInputError(
                f"{self.label}: at least {len(faults)} of {entries} entries are faulty, which is over "
                f"{offer.most_faulty:.0%}; check the copy, or pin another revision. The first is {faults[0]}"
            )

    def _outcomes(self, batch: Sequence[Candidate], make: Callable[[Any], T], kind: Any) -> Iterator[Attempt[T]]:
        cache, threads, todo = self.workspace.cache, self.offer.threads, []
        keys = {one.id: digest(self.key, one if isinstance(one, Matched) else one.id) for one in batch}
        for candidate in batch:
            text = cache.get(keys[candidate.id])
            if text and self._is_whole(outcome := parse_record(text, kind)):
                self.tally.reused += 1
                yield outcome
            else:
                todo.append(candidate)
        size = max(threads, min(SHARD_SIZE, len(todo) // (2 * self.workers.size)))
        jobs = shards(todo, by=lambda candidate: str(candidate.neuron), size=size)
        for finished in self.workers.map(partial(_sample_shard, make, threads), jobs, self.offer.most_workers):
            sound = [done for done in finished if not done.omissions.faults]  # A fault may pass, so it is not kept.
            cache.put((keys[done.id], to_json(done).decode()) for done in sound)
            self.tally.done += len(sound)
            yield from finished

    def _is_whole(self, outcome: Attempt[Any]) -> bool:
        items = outcome.made if isinstance(outcome.made, tuple) else ()
        return all(self.workspace.can_show(scene) for item in items for scene in item.scenes)


def _sample_shard(make: Callable[[Any], T], threads: int, shard: list[Candidate]) -> list[Attempt[T]]:
    def sample(candidate: Candidate) -> Attempt[T]:
        made, omissions = None, Omissions()
        with omissions.excusing(candidate.id):
            made = make(candidate)
        return Attempt(candidate.id, made, omissions)

    if threads == 1:  # Each new thread would keep a heap of its own.
        return list(map(sample, shard))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(sample, shard))
