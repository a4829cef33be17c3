"""The dataset's Parquet files. Of a shard, only the row groups that are needed are fetched.

The column `metadata` gives the answers away, and is never read.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from connectomebench.core.errors import BadInputError
from connectomebench.core.records import Subject
from connectomebench.sources.published.files import Files
from connectomebench.sources.segmentation import DamagedError

HASH = "combined_sample_hash"
LABELS = {Subject.SPLIT: "false_split_correction_label", Subject.MERGE: "false_merge_identification_label"}
INDEX_COLUMNS = {
    **dict.fromkeys((HASH, "sample_type", "species", "shard"), "string"),
    **dict.fromkeys(LABELS.values(), "double"),
    "has_em": "bool",
}
SHARD_COLUMNS = {
    HASH: "string",
    "geometry": "binary",
    **{f"em_{plane}_before": "struct<bytes: binary" for plane in ("xy", "xz", "yz", "best")},
}
MAX_GROUP_BYTES = 5 * 10**8


def read_index(files: Files, name: str) -> Any:
    """A data frame of the split's rows without their pictures, each with its `place` in its shard."""
    with _as_parquet(files, name):
        file = pq.ParquetFile(files.fetched(name))
        _require_columns(file, INDEX_COLUMNS, files.where(name))
        rows = file.read(list(INDEX_COLUMNS)).to_pandas()
    if empty := [column for column in (HASH, "sample_type", "species", "shard") if rows[column].isna().any()]:
        raise BadInputError(f"{files.where(name)}: expected a value in each row of {empty[0]}, found an empty one")
    return rows.assign(place=rows.groupby("shard").cumcount())


def read_row(files: Files, shard: str, name: str, place: int) -> dict[str, Any]:
    """It is looked for first where the index's order puts it."""
    with _as_parquet(files, shard):
        file, ranges = _open_shard(files, shard)
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        likeliest = place // groups[0].num_rows if groups else 0
        for number in sorted(range(len(groups)), key=lambda number: number != likeliest):
            ranges.hold(*_span(groups[number]))
            table = file.read_row_group(number, list(SHARD_COLUMNS), use_threads=False)
            if name in (names := table[HASH].to_pylist()):
                return dict(table.slice(names.index(name), 1).to_pylist()[0])
    raise DamagedError(f"{files.where(shard)}: expected the row {name}, which the index lists, found none")


@lru_cache(maxsize=8)
def _open_shard(files: Files, shard: str) -> tuple[Any, "Ranges"]:
    with _as_parquet(files, shard):
        ranges = Ranges(files, shard)
        file = pq.ParquetFile(ranges, pre_buffer=False)
    _require_columns(file, SHARD_COLUMNS, files.where(shard))
    return file, ranges


class Ranges(io.RawIOBase):
    """A file of which only what is read is fetched."""

    def __init__(self, files: Files, name: str) -> None:
        self._files, self._name, self._size = files, name, files.size(name)
        self._position, self._start, self._held = 0, 0, b""

    def hold(self, start: int, end: int) -> None:
        """Fetches in one request what is about to be read in many pieces."""
        if end - start > MAX_GROUP_BYTES:
            raise ValueError(f"a row group has over {MAX_GROUP_BYTES // 10**6} MB")
        if not self._start <= start <= end <= self._start + len(self._held):
            self._start, self._held = start, self._files.read_range(self._name, start, end)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._size if size < 0 else min(self._position + size, self._size)
        self.hold(start, end)
        self._position = end
        return self._held[start - self._start : end - self._start]

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position


def _span(group: Any) -> tuple[int, int]:
    columns = list(map(group.column, range(group.num_columns)))
    starts = [column.dictionary_page_offset or column.data_page_offset for column in columns]
    return min(starts), max(start + c.total_compressed_size for start, c in zip(starts, columns, strict=True))


def _require_columns(file: Any, wanted: Mapping[str, str], where: str) -> None:
    found = {field.name: str(field.type).replace("large_", "") for field in file.schema_arrow}
    for column, kind in wanted.items():
        if not found.get(column, "").startswith(kind):
            instead = f"one of {found[column]}" if column in found else f"only {', '.join(found)}"
            raise BadInputError(
                f"{where}: expected the column {column} of {kind.partition('<')[0]}, found {instead}. "
                'Only the second version of the dataset is read: set revision = "v2"'
            )


@contextmanager
def _as_parquet(files: Files, name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        if getattr(error, "errno", None):
            raise
        files.discard(name)
        _open_shard.cache_clear()
        raise DamagedError(
            f"{files.where(name)}: expected a Parquet file, found none that is whole ({error})"
        ) from None
