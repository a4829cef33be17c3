"""The dataset's segments and edits, each with the names of its pictures."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from connectomebench.errors import BadInputError
from connectomebench.geometry import Box, Point
from connectomebench.records import NON_CLASSES, VIEWS
from connectomebench.sources.labels import ALL_LABELS, label_letter
from connectomebench.sources.published.files import Files
from connectomebench.sources.published.rows import (
    EditRecord,
    FolderNote,
    MergeErrorRow,
    SegmentRow,
    edit_records,
    record,
    rows,
)

FOLDER = re.compile(r"merge_(\d+)_(-?\d+)_(-?\d+)_(-?\d+)")


@dataclass(frozen=True)
class Drawn:
    segments: tuple[str, ...]
    paths: tuple[str, ...]
    """Front, side and top."""


@dataclass(frozen=True)
class Segment:
    id: str
    neuron: str
    where: str
    box: Box
    letter: str
    drawn: Drawn


@dataclass(frozen=True)
class MergeError:
    id: str
    neuron: str
    where: str
    center_nm: Point
    drawn: tuple[Drawn, ...]
    """The one with the error first."""


@dataclass(frozen=True)
class SplitError:
    id: str
    neuron: str
    folder: str
    center_nm: Point
    records: tuple[EditRecord, ...]
    """Those that fit its folder's name."""

    def drawn(self, files: Files) -> tuple[Drawn, ...]:
        """The true partner first. It takes a download, so it is left to the workers."""
        name = f"{self.folder}/generation_metadata.json"
        note = record(files, name, FolderNote)
        options = note.image_paths.options
        joined = {root for edit in self.records for root in edit.before_root_ids} - {note.base_neuron_id}
        if len(options) > 2 or len(joined & set(options)) != 1:
            raise BadInputError(
                f"{files.where(name)}: expected up to two options, one in {sorted(joined)}, found {list(options)}"
            )
        return tuple(
            Drawn((note.base_neuron_id, option), tuple(getattr(options[option].zoomed, view) for view in VIEWS))
            for option in sorted(options, key=lambda option: option not in joined)
        )


def segments(files: Files, species: str, left_out: Counter[str]) -> Iterator[Segment]:
    seen = set()
    for where, row in rows(files, f"{species}_segment_annotations.jsonl", SegmentRow):
        if not (letter := label_letter(row.label)):
            raise BadInputError(f"{where}: expected a class like {', '.join(ALL_LABELS.values())}, found {row.label!r}")
        name = f"segment-{row.proofread_root_id}-{row.current_root_id}"
        if name in seen or letter in NON_CLASSES:
            left_out["a duplicate" if name in seen else f"labelled '{NON_CLASSES[letter]}'"] += 1
        else:
            box = Box((row.xmin, row.ymin, row.zmin), (row.xmax, row.ymax, row.zmax))
            drawn = Drawn((row.current_root_id,), (row.front_path, row.side_path, row.top_path))
            yield Segment(name, row.proofread_root_id, where, box, letter, drawn)
        seen.add(name)


def merge_errors(files: Files, species: str, left_out: Counter[str]) -> Iterator[MergeError]:
    neurons = defaultdict(set)
    for _, edit in edit_records(files, species, "merge"):
        neurons[edit.operation_id].add(edit.neuron_id)
    seen = set()
    for where, row in rows(files, f"{species}_merge_error_annotations.jsonl", MergeErrorRow):
        fields = row.model_dump()
        options = [
            Drawn((fields[f"option_{n}_neuron_id"],), tuple(fields[f"option_{n}_{view}_path"] for view in VIEWS))
            for n in (1, 2)
        ]
        error, proofread = sorted(options, key=lambda option: option.segments != (row.neuron_with_merge_error,))
        if error.segments != (row.neuron_with_merge_error,) or error.segments == proofread.segments:
            found = [option.segments[0] for option in options]
            raise BadInputError(
                f"{where}: expected exactly one option to be {row.neuron_with_merge_error}, found {found}"
            )
        neuron = proofread.segments[0]
        if row.operation_id in neurons and neuron not in neurons[row.operation_id]:
            expected = sorted(neurons[row.operation_id])
            raise BadInputError(
                f"{where}: expected the other option to be the edit's neuron {expected}, found {neuron}"
            )
        if (name := f"cut-{row.operation_id}-{neuron}") in seen:
            left_out["a duplicate"] += 1
        else:
            yield MergeError(name, neuron, where, row.split_coords, (error, proofread))
        seen.add(name)


def split_folder(species: str) -> str:
    return f"output/{species}_merge_2048nm"


def split_errors(files: Files, species: str, folders: Sequence[str], left_out: Counter[str]) -> Iterator[SplitError]:
    records = [edit for _, edit in edit_records(files, species, "split")]
    by_place = defaultdict(list)
    for edit in records:
        for root in edit.before_root_ids if edit.interface_point else ():
            by_place[root, *_truncated(edit.interface_point or ())].append(edit)
    drawn = set()
    for name in folders:
        folder, match = f"{split_folder(species)}/{name}", FOLDER.fullmatch(name)
        if not match:
            raise BadInputError(
                f"{files.where(folder)}: expected a folder named merge_<base>_<x>_<y>_<z>, found {name}"
            )
        if not (fitting := by_place.get(match.groups())):
            raise BadInputError(
                f"{files.where(folder)}: expected a row of training_data/{species}_256nm.jsonl with this base "
                "among its before_root_ids and this interface_point, found none"
            )
        drawn |= set(map(id, fitting))
        x, y, z = map(float, match.groups()[1:])
        yield SplitError(f"join-{name.removeprefix('merge_')}", fitting[0].neuron_id, folder, (x, y, z), tuple(fitting))
    left_out["no pictures were published"] += len(records) - len(drawn)


def _truncated(place: Iterable[float]) -> Iterator[str]:
    return (str(int(value)) for value in place)
