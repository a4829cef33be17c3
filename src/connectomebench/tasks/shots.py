"""Chooses the worked examples that a solver with `shots` is shown before each question."""

from collections.abc import Sequence

from connectomebench.core.files import seeded
from connectomebench.core.records import NO, YES, Item, Subject
from connectomebench.core.study import DatasetSpec

SITES_PER_SHOT = {Subject.SPLIT: 25, Subject.MERGE: 4}
"""How much of a volume's training part is prepared to choose from. Few touching pairs are of one neuron."""


def sites_for(shots: int, spec: DatasetSpec, subject: Subject) -> int:
    return SITES_PER_SHOT[subject] * shots if spec.volumes else shots


def example_items(sites: Sequence[Item], questions: Sequence[Item], shots: int, seed: int) -> list[Item]:
    """Of the training part's sites, half with each answer, in a seeded order. None if it has too few.

    Segments run through both parts. One that shows just the segments of a test item would tell its answer, and is never
    taken. Those that share no segment with the test items come first, and among them those that share no neuron.
    """
    asked = {frozenset(segments) for item in questions for segments in _segments_by_scene(item)}
    segments, neurons = set().union(*asked), {neuron for item in questions for neuron in item.neurons}
    usable = [item for item in sites if frozenset(item.segments) not in asked]
    usable.sort(key=lambda item: (not segments.isdisjoint(item.segments), not neurons.isdisjoint(item.neurons)))
    counts = {YES: (shots + 1) // 2, NO: shots // 2}
    chosen = [item for answer, n in counts.items() for item in [i for i in usable if i.answer == answer][:n]]
    return sorted(chosen, key=lambda item: seeded(seed, "shot", item.id)) if len(chosen) == shots else []


def _segments_by_scene(item: Item) -> list[tuple[str, ...]]:
    each = len(item.segments) // len(item.scenes)
    return [item.segments[number * each : (number + 1) * each] for number in range(len(item.scenes))]
