"""Works through a volume's chunks, on any number of workers, and adds up their tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from connectomebench.core import machine
from connectomebench.core.files import digest
from connectomebench.core.geometry import MAX_GAP_NM
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally, progress
from connectomebench.core.workspace.cached_files import Arrays, load_arrays, path_by_key, save_arrays
from connectomebench.volumes.chunks import FACES, Chunk, Tables, add_contacts, chunks, measure, unpacked
from connectomebench.volumes.layout import Layout

ROWS_AT_ONCE = 10**6
BYTES_PER_ROW = 400
"""At the peak, while the tables are added up."""


@dataclass(frozen=True)
class Scanner:
    folder: Path
    """Each chunk's tables are kept here, so that an interrupted scan continues."""
    workers: Workers
    tally: Tally
    label: str

    def each(self, work: Callable[[Chunk], Arrays], todo: Sequence[Chunk]) -> Iterator[Arrays]:
        missing = []
        with progress(self.label, len(todo)) as advance:
            for chunk in todo:
                if tables := load_arrays(_path(self.folder, chunk)):
                    self.tally.reused += 1
                    advance(1)
                    yield tables
                else:
                    missing.append(chunk)
            for tables in self.workers.map(partial(_work_and_keep, work, self.folder), missing):
                self.tally.done += 1
                advance(1)
                yield tables


def scan(layout: Layout, grow_voxels: int, side: int, scanner: Scanner) -> Tables:
    """`parts` has a row for each segment and body in each chunk, and `contacts` one for each pair of segments."""
    region = layout.region
    tables = _added(layout, scanner, list(chunks(region, side, grow_voxels)))
    if blank := blank_slices(tables["filled"].z, layout):  # Only the chunks near them are read again.
        tables["contacts"] = _added(layout, scanner, list(chunks(region, side, grow_voxels, blank)))["contacts"]
    contacts = tables["contacts"]
    contacts[["x", "y", "z"]] = unpacked(contacts.pop("place").to_numpy(), region).astype(np.int32)
    for role in layout.greys:
        contacts[role] /= contacts[FACES].sum(axis=1)
    return tables


def blank_slices(filled: Iterable[int], layout: Layout) -> frozenset[int]:
    """Those that are taken for lost sections. A wider gap parts what lies on its two sides."""
    gaps = (range(below + 1, above) for below, above in pairwise(filled))
    return frozenset(z for gap in gaps if len(gap) * layout.voxel_nm[2] <= MAX_GAP_NM for z in gap)


def _added(layout: Layout, scanner: Scanner, todo: Sequence[Chunk]) -> Tables:
    parts, contacts, filled = [], [], set()
    part_rows = contact_rows = 0
    for records in scanner.each(partial(_records, layout), todo):
        tables = {name: pd.DataFrame(rows) for name, rows in records.items()}
        parts.append(tables["parts"])
        contacts.append(tables["contacts"])
        filled |= set(tables["filled"].z)
        part_rows, contact_rows = part_rows + len(parts[-1]), contact_rows + len(contacts[-1])
        if contact_rows > ROWS_AT_ONCE + 2 * len(contacts[0]):
            contacts = [add_contacts(contacts)]
            contact_rows = len(contacts[0])
        if (part_rows + contact_rows) * BYTES_PER_ROW > machine.memory_gb() * 1e9:
            raise layout.automatic.reference.error(
                f"has over {contact_rows:,} contacts, too many for this machine's {machine.memory_gb():.0f} GB of "
                "memory; set a box, and check that it holds labels and no picture"
            )
    every_part = pd.concat(parts, ignore_index=True)
    return {"parts": every_part, "contacts": add_contacts(contacts), "filled": pd.DataFrame({"z": sorted(filled)})}


def _records(layout: Layout, chunk: Chunk) -> Arrays:
    return {name: table.to_records(index=False) for name, table in measure(layout, chunk).items()}


def _path(folder: Path, chunk: Chunk) -> Path:
    return path_by_key(folder, digest(chunk), ".npz")


def _work_and_keep(work: Callable[[Chunk], Arrays], folder: Path, chunk: Chunk) -> Arrays:
    tables = work(chunk)
    save_arrays(_path(folder, chunk), tables)
    return tables
