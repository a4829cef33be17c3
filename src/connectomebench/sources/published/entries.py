"""The dataset's segments and merge errors, each with the names of its pictures."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from connectomebench.core.geometry import Box, Point
from connectomebench.core.records import NON_CLASSES, VIEWS, Subject
from connectomebench.sources.labels import ALL_LABELS, label_letter
from connectomebench.sources.published.files import AbsentError, Files
from connectomebench.sources.published.rows import MergeErrorRow, SegmentRow, edit_records, lines, parsed
from connectomebench.sources.segmentation import DamagedError, LeftOutError, Omissions


@dataclass(frozen=True)
class Drawn:
    segments: tuple[str, ...]
    paths: tuple[str, ...]
    """Front, side and top."""


@dataclass(frozen=True)
class SegmentEntry:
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


def segments(files: Files, species: str, omissions: Omissions) -> Iterator[SegmentEntry]:
    seen: set[str] = set()
    for where, line in lines(files, f"{species}_segment_annotations.jsonl"):
        with omissions.excusing():
            row = parsed(line, SegmentRow, where)
            if not (letter := label_letter(row.label)):
                known = ", ".join(ALL_LABELS.values())
                raise DamagedError(f"{where}: expected a class like {known}, found {row.label!r}")
            name = _first(f"segment-{row.proofread_root_id}-{row.current_root_id}", seen)
            if letter in NON_CLASSES:
                raise LeftOutError(f"labelled '{NON_CLASSES[letter]}'")
            box = Box((row.xmin, row.ymin, row.zmin), (row.xmax, row.ymax, row.zmax))
            drawn = Drawn((row.current_root_id,), (row.front_path, row.side_path, row.top_path))
            yield SegmentEntry(name, row.proofread_root_id, where, box, letter, drawn)


def merge_errors(files: Files, species: str, omissions: Omissions) -> Iterator[MergeError]:
    neurons = defaultdict(set)
    with suppress(AbsentError):  # The records only confirm the rows.
        for edit in edit_records(files, species, Subject.MERGE):
            neurons[edit.operation_id].add(edit.neuron_id)
    seen: set[str] = set()
    for where, line in lines(files, f"{species}_merge_error_annotations.jsonl"):
        with omissions.excusing():
            row = parsed(line, MergeErrorRow, where)
            error, proofread = _options(row, where)
            neuron = proofread.segments[0]
            if row.operation_id in neurons and neuron not in neurons[row.operation_id]:
                expected = sorted(neurons[row.operation_id])
                raise DamagedError(
                    f"{where}: expected the other option to be the edit's neuron {expected}, found {neuron}"
                )
            name = _first(f"cut-{row.operation_id}-{neuron}", seen)
            yield MergeError(name, neuron, where, row.split_coords, (error, proofread))


def _options(row: MergeErrorRow, where: str) -> tuple[Drawn, Drawn]:
    """The one with the error first."""
    fields = row.model_dump()
    options = [
        Drawn((fields[f"option_{n}_neuron_id"],), tuple(fields[f"option_{n}_{view}_path"] for view in VIEWS))
        for n in (1, 2)
    ]
    error, proofread = sorted(options, key=lambda option: option.segments != (row.neuron_with_merge_error,))
    if error.segments != (row.neuron_with_merge_error,) or error.segments == proofread.segments:
        found = [option.segments[0] for option in options]
        raise DamagedError(f"{where}: expected exactly one option to be {row.neuron_with_merge_error}, found {found}")
    return error, proofread


def _first(name: str, seen: set[str]) -> str:
    if name in seen:
        raise LeftOutError("a duplicate")
    seen.add(name)
    return name
