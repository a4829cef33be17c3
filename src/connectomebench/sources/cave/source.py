"""The source for a CAVE datastack."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest, seeded
from connectomebench.core.records import YES, Item, Subject, Task
from connectomebench.core.tables import read_table
from connectomebench.sources.cave.datastack import Datastack, Json, to_time
from connectomebench.sources.cave.events import MergeEvent
from connectomebench.sources.cave.history import Operation, edits_of, lineage_segments, logged_operations
from connectomebench.sources.cave.segmentation import Cave, LineageSegment
from connectomebench.sources.cave.spec import CaveSpec
from connectomebench.sources.cave.transport import CONNECTIONS
from connectomebench.sources.meshes import read_letter
from connectomebench.sources.published.files import Files
from connectomebench.sources.published.rows import edit_records
from connectomebench.sources.segmentation import Edit, Omissions
from connectomebench.sources.source import Offer, Source

POLITE_WORKERS = 4


class FromCave(Source[CaveSpec]):
    OPENING_S, EDIT_S = 30, 10

    @cached_property
    def stack(self) -> Datastack:
        return Datastack(self.spec, self.workspace.scratch("cave"))

    @property
    def segmentation(self) -> Cave:
        return Cave(self.stack, None if self.workspace.study.rules.matched_negatives else self.spec.min_vertices)

    def extras(self) -> list[str]:
        return ["cave"]

    def paths(self) -> list[Path]:
        names = (self.spec.labels, self.spec.published_edits and self.spec.published_edits.folder)
        return [self._path(name) for name in names if name]

    def inputs(self) -> dict[str, str]:
        spec = self.spec
        pinned = {
            "datastack": spec.datastack,
            "version": str(spec.version or ""),
            "timestamp": str(spec.timestamp or ""),
        }
        return pinned | ({"labels": digest(sorted(self._labels.items()))} if spec.labels else {})

    def check(self) -> None:
        _ = self.stack.info, self.stack.pinned_ms

    def offer(self, subject: Subject) -> Offer:
        if subject == Subject.SEGMENT:
            return Offer(self._segments(), most_workers=POLITE_WORKERS)
        # Whole neurons take gigabytes each, so only the work around clicks goes on side by side.
        threads = CONNECTIONS if self.workspace.study.rules.matched_negatives else 1
        return Offer(*self.edits(subject), self.segmentation, threads=threads, most_workers=POLITE_WORKERS)

    def merge_events(self, default: Datastack) -> tuple[Datastack, list[MergeEvent]]:
        """Those that prep has made items of."""
        if not self.spec.version or Task.MERGE_BINARY not in self.workspace.study.tasks:
            raise BadInputError(f"{self.where} needs a version, and the study the task merge-binary")
        edits, dataset = (
            {edit.id: edit for edit in self.edits(Subject.MERGE)[0]},
            self.workspace.load_dataset(self.spec),
        )
        is_strict, events = self.workspace.study.rules.matched_negatives, []
        for item in dataset.labelled(Task.MERGE_BINARY) if dataset else ():
            edit = edits[item.edit]
            if item.answer == YES:  # A strict scene is not centred on its error.
                point_nm = edit.near_nm if is_strict and edit.near_nm else item.scenes[0].box.center_nm
                events.append(MergeEvent(edit.id, edit.whole, point_nm, edit.time_ms - 1))
        return self.stack, events

    def edits(self, subject: Subject) -> tuple[list[Edit], Omissions]:
        operations = self._published(subject) if self.spec.published_edits else logged_operations(self._logs, subject)
        return edits_of(self.stack, operations, subject)

    def notes(self, items: list[Item]) -> Iterator[str]:
        pinned = to_time(self.stack.pinned_ms).isoformat(timespec="milliseconds")
        yield f"{len(self._neurons)} neurons of {self.spec.datastack}, as they stood at {pinned}."
        if unknown := [str(root) for root in self._neurons if root not in self._logs]:
            yield f"Left out, since the server rejected them or timed out on their logs: {', '.join(unknown)}."
        if unedited := sum(not log for log in self._logs.values()):
            yield f"{unedited} of the neurons were never edited."
        yield "A mesh fragment that the server leaves out of its own list cannot be noticed, and shows as a gap."

    @property
    def stand_in(self) -> str:
        return self.stack.stand_in or super().stand_in

    @cached_property
    def _neurons(self) -> list[int]:
        spec = self.spec
        if spec.published_edits:
            return sorted(
                {edit.neuron for subject in (Subject.SPLIT, Subject.MERGE) for edit in self._published(subject)}
            )
        if not spec.neuron_table:
            return sorted(set(map(int, spec.root_ids)))
        found = {row[spec.neuron_column] for row in self.stack.rows(spec.neuron_table, [spec.neuron_column])} - {None}
        if not all(isinstance(root, int) for root in found):
            raise BadInputError(
                f"{self.where}: neuron_column names {spec.neuron_column}, which does not hold whole ids"
            )
        return sorted(sorted(found - {0}, key=lambda root: seeded(self.workspace.study.seed, root))[: spec.neurons])

    @cached_property
    def _logs(self) -> dict[int, list[Json]]:
        return self.stack.logs(self._neurons)

    @cached_property
    def _labels(self) -> dict[int, str]:
        labels: dict[int, str] = {}
        for row in read_table(self._path(self.spec.labels), ("segment_id", "label")) if self.spec.labels else ():
            if labels.setdefault(row.id("segment_id"), read_letter(row)) != read_letter(row):
                raise row.error(f"segment {row.id('segment_id')} has another label in an earlier row; delete one")
        return labels

    def _published(self, subject: Subject) -> Iterator[Operation]:
        if place := self.spec.published_edits:
            known = Files.known(place, self.workspace)
            files = known if known.revision else Files.open(place, self.workspace)
            for edit in edit_records(files, self.spec.species, subject):
                yield Operation(int(edit.operation_id), int(edit.neuron_id), tuple(map(int, edit.before_root_ids)))

    def _segments(self) -> list[LineageSegment]:
        """Those drawn from the lineages, and all that the label table names."""
        seed, neuron_of = self.workspace.study.seed, dict[int, int]()
        for neuron, log in self._logs.items():
            pinned = [row for row in log if row["timestamp"] <= self.stack.pinned_ms]
            neuron_of |= dict.fromkeys(lineage_segments(pinned, seed), neuron)
        drawn = sorted(neuron_of, key=lambda root: seeded(seed, root))[: self.spec.max_segments]
        return [
            LineageSegment(self.segmentation, str(root), str(neuron_of.get(root, root)), self._labels.get(root, ""))
            for root in dict.fromkeys([*drawn, *self._labels])
        ]
