"""Who has rated, what they skipped, and the labels that they gave to segments. Ratings themselves are replies."""

import fcntl
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from connectomebench.core.errors import BenchError
from connectomebench.core.files import write_json
from connectomebench.core.records import NON_CLASSES, SEGMENT_CLASSES, UNSURE, Dataset
from connectomebench.core.workspace.stores import read_record

FORMAT = 2
NAMELESS = ""
MOST_NAMED = 20

Labels = dict[str, dict[str, str]]
"""A letter for each dataset and segment."""


@dataclass
class _Record:
    raters: list[str] = field(default_factory=list)
    labels: Labels = field(default_factory=dict)
    """Those given under no name, as all were in format 1."""
    labels_by: dict[str, Labels] = field(default_factory=dict)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """For each person, the tokens of the pages that they put off, the latest last."""
    format: int = FORMAT

    @property
    def everyones(self) -> dict[str, Labels]:
        return {NAMELESS: self.labels} | self.labels_by


@dataclass(frozen=True)
class People:
    path: Path

    def raters(self) -> list[str]:
        return self._read().raters

    def add_rater(self, name: str) -> None:
        if name not in self.raters():
            with self._changing() as record:
                record.raters = list(dict.fromkeys([*record.raters, name]))

    def skipped(self, person: str) -> list[str]:
        return self._read().skipped.get(person, [])

    def skip(self, person: str, token: str) -> None:
        with self._changing() as record:
            record.skipped[person] = [*(other for other in record.skipped.get(person, []) if other != token), token]

    def labels_of(self, person: str, dataset: str) -> dict[str, str]:
        """By segment, the latest last."""
        return self._read().everyones.get(person, {}).get(dataset, {})

    def set_label(self, person: str, dataset: str, segment: str, letter: str | None) -> None:
        with self._changing() as record:
            labels = record.labels_by.setdefault(person, {}).setdefault(dataset, {})
            labels.pop(segment, None)
            labels |= {segment: letter} if letter else {}

    def labelled_datasets(self) -> set[str]:
        return {name for own in self._read().everyones.values() for name, labels in own.items() if labels}

    def opinions(self, dataset: str) -> dict[str, dict[str, str]]:
        """For each segment, each person's letter."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for person, own in self._read().everyones.items():
            for segment, letter in own.get(dataset, {}).items():
                found[segment][person] = letter
        return dict(found)

    def labelled(self, dataset: Dataset) -> Dataset:
        """With the labels that most people gave to its unlabelled segments."""
        opinions = self.opinions(dataset.name)
        given = {item.segments[0]: opinions.get(item.segments[0], {}) for item in dataset.items if not item.answer}
        agreed = {segment: _majority(letters) for segment, letters in given.items()}
        items = (
            replace(item, answer=agreed[item.segments[0]])
            if not item.answer and agreed[item.segments[0]] in SEGMENT_CLASSES
            else item
            for item in dataset.items
        )
        return replace(dataset, items=tuple(items), notes=(*dataset.notes, *_notes(given)))

    def _read(self) -> _Record:
        record = read_record(self.path, _Record, FORMAT)
        if record is None and self.path.exists():
            raise BenchError(f"{self.path} is damaged. It holds people's labels, so mend or restore it")
        return record or _Record()

    @contextmanager
    def _changing(self) -> Iterator[_Record]:
        """Two rating pages may be served at once."""
        with self.path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            record = replace(self._read(), format=FORMAT)
            yield record
            write_json(self.path, record, indent=1)


def _majority(letters: dict[str, str]) -> str:
    """Empty unless over half of those who were sure agree."""
    counts = Counter(letter for letter in letters.values() if letter != UNSURE)
    if letters and not counts:
        return UNSURE
    return next((letter for letter, count in counts.items() if 2 * count > counts.total()), "")


def _notes(given: dict[str, dict[str, str]]) -> Iterator[str]:
    if count := sum(not letters for letters in given.values()):
        yield f"Segments with no label yet, which the rating page or a label table can give: {count}."
    if count := sum(_majority(letters) in NON_CLASSES for letters in given.values()):
        yield f"Segments left out since they were labelled 'none of these' or 'unsure' on the rating page: {count}."
    if disputed := [segment for segment, letters in given.items() if len(set(letters.values()) - {UNSURE}) > 1]:
        yield (
            f"Segments that people labelled differently: {len(disputed)}. All their labels are kept in people.json. "
            "A majority decides, and without one the segment is left out."
        )
    names = SEGMENT_CLASSES | NON_CLASSES
    for segment in disputed[:MOST_NAMED]:
        said = (f"{person or 'no name'}: {names.get(letter, letter)}" for person, letter in given[segment].items())
        yield f"Segment {segment} is disputed ({'; '.join(said)})."
