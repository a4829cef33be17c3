"""Divides items: into a seeded subset, into folds for a solver that trains, and into the exported dataset's splits.

An edit leaks into another if both show the same segment, or the same neuron in either colour (`_shown`). Folds keep
such edits apart within a task. The exported splits do so across all tasks, and across datasets that may be of one
brain, and leave out an edit that would bridge two splits.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from connectomebench.core.files import digest, seeded
from connectomebench.core.records import Dataset, Item, Task

FOLDS = 5
FOLD_COUNTS = (FOLDS, 10, 20)
"""Tried in turn, since each neuron in a test fold bars others' edits from training."""
LEAST_TRAINING_SHARE = 0.5
DOMINANT_SHARE, DOMINANT_EDITS = 1 / 3, 10
PLACES = 5
OVERFILL = 1.05

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")
SHARES = ((0.2, 0.1), (0.15, 0.08), (0.1, 0.05), (0.1, 0.02), (0.06, 0.02), (0.03, 0.02))
"""Of the edits, for test and validation. They are tried in turn, until enough is kept."""
LEAST_KEPT = 2 / 3
CHOICE_SHARE = 1 / 3
"""Of the test edits, where there are binary tasks too."""
PUBLIC_ID = r"q[0-9a-f]{15}"


@dataclass(frozen=True)
class Split:
    train: list[Item]
    test: list[Item]
    validation: Sequence[Item] = ()
    vote: int = 0
    """Tells apart models that are tested on the same items."""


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
    shown: set[Hashable]
    items: list[Item]
    turn: int


def subset(items: Sequence[Item], seed: int, max_edits: int | None, max_items: int | None) -> list[Item]:
    """The same for every solver, with the answers taking turns. A smaller subset starts each larger one."""
    ordered = sorted(items, key=lambda item: (seeded(seed, item.edit), item.id))
    if max_edits:
        edits = set(list(dict.fromkeys(item.edit for item in ordered))[:max_edits])
        ordered = [item for item in ordered if item.edit in edits or item.task is Task.SEGMENT_TYPE]
    by_answer = _grouped(ordered, lambda item: item.answer)
    turns = zip_longest(*(by_answer[answer] for answer in sorted(by_answer)))
    return [item for turn in turns for item in turn if item][:max_items]


def folds(items: Sequence[Item], count: int, by_neuron: bool, seed: int) -> list[list[Item]]:
    """Up to `count` folds of similar size and mix of answers. With `by_neuron`, no neuron's edits are in two."""
    groups = _grouped(items, lambda item: item.neuron if by_neuron else item.id)
    return _dealt(groups, count, seed, _neurons if by_neuron else lambda item: ())


def held_out_in_turn(parts: Sequence[list[Item]]) -> list[Split]:
    return [Split([item for part in parts if part is not test for item in part], test) for test in parts]


def dominant_neurons(items: Sequence[Item]) -> set[str]:
    """Those that are in so many edits that holding them out would leave little to train on."""
    edits = Counter(neuron for _, neuron in {(item.edit, neuron) for item in items for neuron in _neurons(item)})
    least = max(DOMINANT_EDITS, DOMINANT_SHARE * len({item.edit for item in items}))
    return {neuron for neuron, count in edits.items() if count > least}


class Separation:
    """Keeps what leaks into a task's test items out of training. A dominant neuron counts as one for each place."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items, self._dominant = items, dominant_neurons(items)
        self._places = _places(items) if self._dominant else {}
        edits = _grouped(items, lambda item: item.edit)
        self._shown = {edit: _shown(own, self._parts) for edit, own in edits.items()}

    def apart_from(self, test: Sequence[Item], others: Sequence[Item]) -> list[Item]:
        """Those of `others` whose edits share nothing with the test items' edits."""
        barred = set().union(*(self._shown[item.edit] for item in test))
        return [item for item in others if barred.isdisjoint(self._shown[item.edit])]

    def splits(self, seed: int) -> list[Split]:
        """Each item is tested once."""
        groups = _grouped(self._items, self._group)
        for count in FOLD_COUNTS:
            tests = _dealt(groups, count, seed, self._parts)
            splits = [Split(self.apart_from(test, self._items), test) for test in tests]
            if sum(len(s.train) * len(s.test) for s in splits) >= LEAST_TRAINING_SHARE * len(self._items) ** 2:
                break
        return splits

    def _group(self, item: Item) -> str:
        return f"{item.neuron} {self._places[item.edit]}" if item.neuron in self._dominant else item.neuron

    def _parts(self, item: Item) -> set[tuple[str, int]]:
        return {(neuron, self._places[item.edit] if neuron in self._dominant else 0) for neuron in _neurons(item)}


def public_id(dataset: str, item: Item) -> str:
    """It changes with the item's scenes, so that answers to other pictures are refused. The letter keeps it text."""
    return "q" + digest(dataset, item.id, [scene.key for scene in item.scenes])[:15]


def entries(datasets: Sequence[Dataset], seed: int) -> list[Entry]:
    """In the order of their ids. A dataset that is divided in space has its splits already."""
    tissues = _tissues(datasets)
    edits = {dataset.name: list(_edits(dataset, tissues[dataset.name], seed)) for dataset in datasets}
    splits = _by_neuron([edit for dataset in datasets if not dataset.part for edit in edits[dataset.name]])
    splits |= {edit: str(dataset.part) for dataset in datasets if dataset.part for edit in edits[dataset.name]}
    found = []
    for dataset in datasets:
        repeats = _repeats([edit for edit in edits[dataset.name] if splits.get(edit) == TEST])
        for edit in edits[dataset.name]:
            for item in edit.items:
                neuron, split = f"{tissues[dataset.name]}/{item.neuron}", splits.get(edit, "")
                name = public_id(dataset.name, item)
                found.append(Entry(name, dataset.whole, item, neuron, "" if item.id in repeats else split))
    return sorted(found, key=lambda entry: entry.id)


def _repeats(tested: Sequence[_Edit]) -> set[str]:
    """The ids of the items to leave out, so that no two test rows show the same picture.

    A choice shows both of its edit's binary items, and would tell that just one of them is a yes. So an edit keeps
    either those or its choice, and as many choices have the answer 1 as 2.
    """
    repeats: set[str] = set()
    for stratum in {edit.stratum for edit in tested}:
        own = [edit.items for edit in sorted(tested, key=lambda edit: edit.turn) if edit.stratum == stratum]
        with_both = [items for items in own if items[0].scenes[0].is_site and len({item.task for item in items}) > 1]
        choices = _grouped((i for items in with_both for i in items if i.task.is_choice), lambda item: item.answer)
        count = min(math.ceil(len(with_both) * CHOICE_SHARE / 2), len(choices["1"]), len(choices["2"]))
        as_choice = {item.edit for answer in "12" for item in choices[answer][:count]}
        repeats |= {i.id for items in with_both for i in items if i.task.is_choice != (i.edit in as_choice)}
    return repeats


def _by_neuron(edits: Sequence[_Edit]) -> dict[_Edit, str]:
    total, tried = sum(len(edit.items) for edit in edits), []
    for shares in SHARES:
        splits = _divided(edits, *shares)
        tried.append((sum(len(edit.items) for edit in splits), splits))
        if tried[-1][0] >= LEAST_KEPT * total:
            break
    _, splits = max(tried, key=lambda attempt: attempt[0])
    return splits


def may_share_neurons(one: Dataset, other: Dataset) -> bool:
    """Boxes of one brain may be saved as different files, and then only their ids tell."""
    ids = [set().union(*map(_neurons, each.items)) for each in (one, other)]
    files = [set(each.inputs.values()) for each in (one, other)]
    return one.species.lower() == other.species.lower() and bool(files[0] & files[1] or ids[0] & ids[1])


def _neurons(item: Item) -> set[str]:
    return {item.neuron, *item.neurons}


def _shown(items: Iterable[Item], neurons: Callable[[Item], Iterable[Hashable]] = _neurons) -> set[Hashable]:
    return {name for item in items for name in (*item.segments, *neurons(item))}


def _grouped(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _places(items: Sequence[Item]) -> dict[str, int]:
    """Which of equally full slabs each edit lies in, along the axis on which the edits spread most."""
    centres = {item.edit: item.scenes[0].box.center_nm if item.scenes else (0, 0, 0) for item in reversed(items)}
    axis = int(np.std(list(centres.values()), axis=0).argmax())
    ranked = sorted(centres, key=lambda edit: (centres[edit][axis], edit))
    return {edit: rank * PLACES // len(ranked) for rank, edit in enumerate(ranked)}


def _dealt(
    groups: Mapping[str, list[Item]], count: int, seed: int, shown: Callable[[Item], Iterable[object]]
) -> list[list[Item]]:
    """Largest first, each group joins the fold with room that already shows most of what it shows."""
    everything = [item for group in groups.values() for item in group]
    uses, room = Counter(name for item in everything for name in shown(item)), OVERFILL * len(everything) / count
    dealt: list[list[Item]] = [[] for _ in range(count)]
    seen: list[set[object]] = [set() for _ in range(count)]
    for name in sorted(groups, key=lambda n: (-len(groups[n]), groups[n][0].answer, seeded(seed, "fold", n))):
        group = groups[name]
        names = {shown_name for item in group for shown_name in shown(item)}
        costs = [
            (bool(fold) and len(fold) + len(group) > room, sum(uses[new] for new in names - known), len(fold))
            for fold, known in zip(dealt, seen, strict=True)
        ]
        best = costs.index(min(costs))
        dealt[best] += group
        seen[best] |= names
    return [fold for fold in dealt if fold]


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
    labelled = (item for item in dataset.items if item.answer)
    for items in _grouped(labelled, lambda item: f"{item.task.subject} {item.edit}").values():
        first = items[0]
        stratum = (dataset.name, first.task.subject, first.answer if first.task is Task.SEGMENT_TYPE else "")
        shown: set[Hashable] = {(tissue, name) for name in _shown(items)}
        yield _Edit(stratum, shown, items, seeded(seed, "split", dataset.name, first.edit))


def _divided(edits: Sequence[_Edit], *shares: float) -> dict[_Edit, str]:
    counts, free = Counter(edit.stratum for edit in edits), list(edits)
    splits: dict[_Edit, str] = {}
    for split, share in zip((TEST, VALIDATION), shares, strict=True):
        taken = _grown(free, {stratum: share * count for stratum, count in counts.items()})
        splits |= {edit: split for edit in free if edit.shown <= taken}
        free = [edit for edit in free if taken.isdisjoint(edit.shown)]
    return splits | dict.fromkeys(free, TRAIN)


def _grown(edits: Sequence[_Edit], quotas: Mapping[tuple[str, ...], float]) -> set[Hashable]:
    """What one split shows. It grows by the edit that bars the fewest others, from the stratum that lags most."""
    showing = defaultdict(list)
    for edit in edits:
        for name in edit.shown:
            showing[name].append(edit)
    costs = {edit: sum(len(showing[name]) for name in edit.shown) for edit in edits}
    queues: dict[tuple[str, ...], list[tuple[int, int, _Edit]]] = {stratum: [] for stratum in quotas}
    for edit, cost in costs.items():
        heapq.heappush(queues[edit.stratum], (cost, edit.turn, edit))
    taken: set[Hashable] = set()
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
