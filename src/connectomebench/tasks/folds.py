"""Folds for solvers that train, such that nothing which a test item shows was seen in training."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from connectomebench.core.files import seeded
from connectomebench.core.records import Item

COUNTS = (5, 10, 20)
"""The numbers of folds that are tried in turn, since each neuron in a test fold bars others' edits from training."""
LEAST_TRAINING_SHARE = 0.5
DOMINANT_SHARE, DOMINANT_EDITS = 1 / 3, 10
PLACES = 5
OVERFILL = 1.05

Part = tuple[str, int]
"""A neuron, and which part of it if it is split by place."""


def folds(items: Sequence[Item], count: int, by_neuron: bool, seed: int) -> list[list[Item]]:
    """Up to `count` folds of similar size and mix of answers. With `by_neuron`, no neuron's edits are in two."""
    groups = defaultdict(list)
    for item in items:
        groups[item.neuron if by_neuron else item.id].append(item)
    return _dealt(groups, count, seed, _neurons if by_neuron else lambda item: ())


def dominant_neurons(items: Sequence[Item]) -> set[str]:
    """Those that are in so many edits that holding them out would leave little to train on."""
    edits = Counter(neuron for _, neuron in {(item.edit, neuron) for item in items for neuron in _neurons(item)})
    least = max(DOMINANT_EDITS, DOMINANT_SHARE * len({item.edit for item in items}))
    return {neuron for neuron, count in edits.items() if count > least}


class Separation:
    """What each edit of a task shows: its segments, and its neurons in either colour."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items, self._dominant = items, dominant_neurons(items)
        self._places = _places(items) if self._dominant else {}
        self._shown: dict[str, set[object]] = defaultdict(set)
        for item in items:
            self._shown[item.edit] |= {*item.segments, *self._parts(item)}

    def apart_from(self, test: Sequence[Item], others: Sequence[Item]) -> list[Item]:
        """Those of `others` whose edits share nothing with the test items' edits."""
        barred = set().union(*(self._shown[item.edit] for item in test))
        return [item for item in others if barred.isdisjoint(self._shown[item.edit])]

    def splits(self, seed: int) -> list[tuple[list[Item], list[Item]]]:
        """Training and test items, with each item tested once."""
        groups = defaultdict(list)
        for item in self._items:
            place = f" {self._places[item.edit]}" if item.neuron in self._dominant else ""
            groups[item.neuron + place].append(item)
        for count in COUNTS:
            splits = [(self.apart_from(test, self._items), test) for test in _dealt(groups, count, seed, self._parts)]
            if sum(len(train) * len(test) for train, test in splits) >= LEAST_TRAINING_SHARE * len(self._items) ** 2:
                break
        return splits

    def _parts(self, item: Item) -> set[Part]:
        return {(neuron, self._places[item.edit] if neuron in self._dominant else 0) for neuron in _neurons(item)}


def _neurons(item: Item) -> set[str]:
    return {item.neuron, *item.neurons}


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
