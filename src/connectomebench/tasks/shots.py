"""Chooses the worked examples that a solver with `shots` is shown before each question."""

from connectomebench.core.files import seeded
from connectomebench.core.records import NO, YES, Dataset, Item, Subject, Task

SITES_PER_SHOT = {Subject.SPLIT: 25, Subject.MERGE: 4}
"""How much of a training part is prepared to choose from. Few touching pairs are of one neuron."""


def sites_for(shots: int, subject: Subject) -> int:
    return SITES_PER_SHOT[subject] * shots


def example_items(training: Dataset, tested: Dataset, subject: Subject, shots: int, seed: int) -> list[Item]:
    """Binary items, half of each answer, in a seeded order. None if the training part has too few.

    Segments run through both parts. One that shows just the segments of a test item would tell its answer, and is never
    taken. Those that share no segment with the test items come first, and among them those that share no neuron.
    """
    questions = [item for item in tested.items if item.task.subject == subject]
    asked = {frozenset(segments) for item in questions for segments in _segments_by_scene(item)}
    segments, neurons = set().union(*asked), {neuron for item in questions for neuron in item.neurons}
    sites = training.first(Task(f"{subject}-binary"), sites_for(shots, subject))
    usable = [item for item in sites if frozenset(item.segments) not in asked]
    usable.sort(key=lambda item: (not segments.isdisjoint(item.segments), not neurons.isdisjoint(item.neurons)))
    counts = {YES: (shots + 1) // 2, NO: shots // 2}
    chosen = [item for answer, n in counts.items() for item in [i for i in usable if i.answer == answer][:n]]
    return sorted(chosen, key=lambda item: seeded(seed, "shot", item.id)) if len(chosen) == shots else []


def _segments_by_scene(item: Item) -> list[tuple[str, ...]]:
    each = len(item.segments) // len(item.scenes)
    return [item.segments[number * each : (number + 1) * each] for number in range(len(item.scenes))]
