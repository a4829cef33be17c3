"""The source for the paper's finished pictures."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.records import VIEWS, Item, Scene, Subject
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.events import MergeEvent, exactly_timed
from connectomebench.sources.published import entries
from connectomebench.sources.published.files import AbsentError, Files, download_seconds
from connectomebench.sources.published.importer import STRAY_PIXELS, Importer
from connectomebench.sources.published.rows import edit_records
from connectomebench.sources.published.spec import PublishedSpec
from connectomebench.sources.published.splits import OUTPUT, split_errors
from connectomebench.sources.segmentation import Omissions
from connectomebench.sources.source import LackingError, Offer, Source
from connectomebench.tasks.colours import colour_counts

SCENES_CHECKED = 10
MOST_FAULTY = 0.1
FILES_PER_ENTRY = {Subject.SEGMENT: 3, Subject.SPLIT: 7, Subject.MERGE: 6}
PICTURE_S = 0.03
# Of the real dataset: a neuron of its merge errors or of its segments.
LANDMARKS = {"fly": b"720575940620919646", "mouse": b"864691134965949727"}
STRICT_NOTE = (
    "Of the strict rules, these apply to finished pictures: edits without a distractor are dropped, backgrounds are "
    "white, choices are asked in both orders, every vote counts, and folds are grouped by neuron. These need meshes "
    "and do not: matched wrong options, one rule for every centre, and one scale with a scale bar."
)


class FromPublished(Source[PublishedSpec]):
    SCENES_PER_EDIT, IS_OPTIONAL = 0, True

    @cached_property
    def files(self) -> Files:
        return Files.open(self.spec, self.workspace)

    def paths(self) -> list[Path]:
        return [self._path(self.spec.folder)] if self.spec.folder else []

    def inputs(self) -> dict[str, str]:
        files = Files.known(self.spec, self.workspace)
        if files.repository:
            return {"repository": files.repository, "revision": files.revision}
        folder, species = files.folder, self.spec.species
        tables = sorted([*folder.glob(f"{species}_*.jsonl"), *folder.glob(f"training_data/*{species}*.jsonl")])
        pictures = [
            (path.name, path.stat()) for path in sorted(folder.glob(f"{OUTPUT}/{species}_*/**/*.png")) if path.exists()
        ]
        listing = digest([(name, state.st_size, state.st_mtime_ns) for name, state in pictures])
        return {path.name: self.workspace.file_hash(path) for path in tables} | {"listing of pictures": listing}

    def check(self) -> None:
        _ = self.files

    def offer(self, subject: Subject) -> Offer:
        files, study, omissions = self.files, self.workspace.study, Omissions()
        key = digest(self.content, "pictures", study.protocol, study.seed)
        importer = Importer(files, self.workspace.pictures, study.rules, study.seed, key)
        readers: dict[Subject, tuple[Any, Any]] = {
            Subject.SEGMENT: (entries.segments, importer.segment),
            Subject.SPLIT: (split_errors, importer.split_error),
            Subject.MERGE: (entries.merge_errors, importer.merge_error),
        }
        read, make_items = readers[subject]
        try:
            found = list(read(files, self.spec.species, omissions))
        except AbsentError as error:
            raise LackingError(str(error)) from None
        return Offer(found, omissions, importer=make_items, most_faulty=MOST_FAULTY)

    def merge_events(self, default: Datastack) -> tuple[Datastack, list[MergeEvent]]:
        records = {edit.operation_id: edit for edit in edit_records(self.files, self.spec.species, Subject.MERGE)}
        events = [
            MergeEvent(operation, int(edit.before_root_ids[0]), edit.interface_point, 1000 * edit.timestamp - 1)
            for operation, edit in records.items()
            if edit.interface_point
        ]
        return default, exactly_timed(default, events)

    def seconds(self, edits: Mapping[Subject, int], cores: int) -> float:
        files = sum(FILES_PER_ENTRY[subject] * count for subject, count in edits.items())
        return max(files * PICTURE_S / cores, 0 if self.spec.folder else download_seconds(files))

    def notes(self, items: list[Item]) -> Iterator[str]:
        self._require_orange([item.scenes[0] for item in items if item.task.subject == Subject.SPLIT][:SCENES_CHECKED])
        if self.files.repository:
            yield f"From {self.files.repository}, revision {self.files.revision}."
        if self.workspace.study.rules.matched_negatives:
            yield STRICT_NOTE

    @cached_property
    def stand_in(self) -> str:
        if self.files.is_from_loopback:
            return "a stand-in for the published dataset"
        if self.spec.synthetic or self.files.is_from_home:
            return super().stand_in
        count, neuron = self.spec.known_count(Subject.MERGE), LANDMARKS[self.spec.species]
        try:
            merges, segments = (
                self.files.read(f"{self.spec.species}_{kind}_annotations.jsonl") for kind in ("merge_error", "segment")
            )
        except AbsentError:
            merges = segments = b""
        is_genuine = len(merges.strip().splitlines()) == count and neuron in merges + segments
        return "" if is_genuine else "a copy that is not the published dataset"

    def _require_orange(self, scenes: Sequence[Scene]) -> None:
        """One scene may hide its orange segment, but several cannot."""
        pngs = (self.workspace.pictures.path(scene, view).read_bytes() for scene in scenes for view in VIEWS)
        if scenes and not any(colour_counts(png)[1] > STRAY_PIXELS for png in pngs):
            raise BadInputError(
                f"{self.files.where(OUTPUT)}: expected blue and orange in split-error pictures, found no orange"
            )
