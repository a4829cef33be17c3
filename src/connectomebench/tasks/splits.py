"""A study's items as others get them: under ids that tell nothing, in three splits that share nothing.

As in strict's folds, an edit goes whole, with every neuron and segment that it shows in either colour. Here that holds
across all tasks, and across datasets that may be of one brain. An edit that would bridge two splits is left out.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from connectomebench.core.files import digest, seeded
from connectomebench.core.records import Dataset, Item, Task

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")
SHARES = ((0.2, 0.1), (0.15, 0.08), (0.1, 0.05), (0.1, 0.02), (0.06, 0.02), (0.03, 0.02))
"""Of the edits, for test and validation. They are tried in turn, until enough is kept."""
LEAST_KEPT = 2 / 3
PUBLIC_ID = r"q[0-9a-f]{15}"


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    dataset: str
    item: Item
    neuron: str
    """Named so that the neurons of different tissues differ."""
    split: str
    """Empty if it is left out."""


@dataclass(frozen=True, eq=False)
class _Edit:
    stratum: tuple[str, ...]
    """Each split gets its share of each."""
    shown: frozenset[str]
    items: list[Item]
    turn: int


def public_id(dataset: str, item: Item) -> str:
    """It changes with the item's scenes, so that answers to other pictures are refused. The letter keeps it text."""
    return "q" + digest(dataset, item.id, [scene.key for scene in item.scenes])[:15]


def entries(datasets: Sequence[Dataset], seed: int) -> list[Entry]:
    """In the order of their ids."""
    tissues = _tissues(datasets)
    edits = [edit for dataset in datasets for edit in _edits(dataset, tissues[dataset.name], seed)]
    total, tried = sum(len(edit.items) for edit in edits), []
    for shares in SHARES:
        splits = _divided(edits, *shares)
        tried.append((sum(len(edit.items) for edit in splits), splits))
        if tried[-1][0] >= LEAST_KEPT * total:
            break
    _, splits = max(tried, key=lambda attempt: attempt[0])
    found = (
        Entry(public_id(name, item), name, item, f"{tissues[name]}/{item.neuron}", splits.get(edit, ""))
        for edit in edits
        for name in edit.stratum[:1]
        for item in edit.items
    )
    return sorted(found, key=lambda entry: entry.id)


def may_share_neurons(one: Dataset, other: Dataset) -> bool:
    """Boxes of one brain may be saved as different files, and then only their ids tell."""
    ids = [{name for item in each.items for name in (item.neuron, *item.neurons)} for each in (one, other)]
    files = [set(each.inputs.values()) for each in (one, other)]
    return one.species.lower() == other.species.lower() and bool(files[0] & files[1] or ids[0] & ids[1])


def _tissues(datasets: Sequence[Dataset]) -> dict[str, str]:
    """For each dataset, the first of those that may show the same neurons."""
    tissues = {dataset.name: dataset.name for dataset in datasets}
    for number, one in enumerate(datasets):
        for other in datasets[:number]:
            if may_share_neurons(one, other):
                old, new = tissues[one.name], tissues[other.name]
                tissues = {name: new if tissue == old else tissue for name, tissue in tissues.items()}
    return tissues


def _edits(dataset: Dataset, tissue: str, seed: int) -> Iterable[_Edit]:
    by_edit = defaultdict(list)
    for item in dataset.items:
        if item.answer:
            by_edit[item.task.subject, item.edit].append(item)
    for (subject, name), items in by_edit.items():
        shown = {f"{tissue}/{neuron}" for item in items for neuron in (item.neuron, *item.neurons)}
        shown |= {f"{tissue}/{segment}" for item in items for segment in item.segments}
        kind = items[0].answer if items[0].task is Task.SEGMENT_TYPE else ""
        yield _Edit((dataset.name, subject, kind), frozenset(shown), items, seeded(seed, "split", dataset.name, name))


def _divided(edits: Sequence[_Edit], *shares: float) -> dict[_Edit, str]:
    counts, free = Counter(edit.stratum for edit in edits), list(edits)
    splits: dict[_Edit, str] = {}
    for split, share in zip((TEST, VALIDATION), shares, strict=True):
        taken = _grown(free, {stratum: share * count for stratum, count in counts.items()})
        splits |= {edit: split for edit in free if edit.shown <= taken}
        free = [edit for edit in free if taken.isdisjoint(edit.shown)]
    return splits | dict.fromkeys(free, TRAIN)


def _grown(edits: Sequence[_Edit], quotas: Mapping[tuple[str, ...], float]) -> set[str]:
    """What one split shows. It grows by the edit that bars the fewest others, from the stratum that lags most."""
    showing = defaultdict(list)
    for edit in edits:
        for name in edit.shown:
            showing[name].append(edit)
    costs = {edit: sum(len(showing[name]) for name in edit.shown) for edit in edits}
    queues: dict[tuple[str, ...], list[tuple[int, int, _Edit]]] = {stratum: [] for stratum in quotas}
    for edit, cost in costs.items():
        heapq.heappush(queues[edit.stratum], (cost, edit.turn, edit))
    taken: set[str] = set()
    have: Counter[tuple[str, ...]] = Counter()
    while lagging := [stratum for stratum, queue in queues.items() if queue and have[stratum] < round(quotas[stratum])]:
        *_, cheapest = heapq.heappop(queues[min(lagging, key=lambda stratum: have[stratum] / quotas[stratum])])
        for name in cheapest.shown - taken:
            taken.add(name)
            for edit in showing[name]:
                costs[edit] -= len(showing[name])
                have[edit.stratum] += not costs[edit]
                heapq.heappush(queues[edit.stratum], (costs[edit], edit.turn, edit))
    return taken
