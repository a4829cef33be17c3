"""Paintera keeps fragments in its voxels, often as multisets, and the proofreader's merges in a table."""

import struct
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.volumes.formats.folders import Folder
from connectomebench.volumes.formats.grid import Cell, from_chunks
from connectomebench.volumes.formats.stored import Index, Stored

ENTRY = np.dtype([("id", "<u8"), ("count", "<i4")])
CODECS = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma", "zstd": "zstd", "blosc": "blosc"}


def assigned(scales: list[Stored], table: Stored) -> list[Stored]:
    """A fragment that the table leaves out is a segment of its own."""

    @cache
    def segments() -> pd.Series:
        fragments, ids = table.read((slice(None),)).astype(np.uint64).T
        return pd.Series(ids, fragments).groupby(level=0).last()

    def read(scale: Stored, index: Index) -> NDArray[Any]:
        voxels = np.array(scale.read(index), np.uint64)
        rows = segments().index.get_indexer(voxels.ravel()).reshape(voxels.shape)
        voxels[rows >= 0] = segments().to_numpy()[rows[rows >= 0]]
        return voxels

    def rows() -> NDArray[np.uint64]:
        return np.column_stack([segments().index, segments()])

    raw = (replace(scale, assignment=rows) for scale in scales)
    return [replace(scale, dtype=np.dtype(np.uint64), read=partial(read, scale), fragments=scale) for scale in raw]


def multisets(folder: Folder, attributes: Mapping[str, Any], compression: Mapping[str, Any]) -> Stored:
    """Each voxel counts the labels of the finest voxels within it, and is read as the commonest."""
    import numcodecs

    codec = "zlib" if compression.get("useZlib") else CODECS.get(compression["type"])

    def fetch(cell: Cell) -> NDArray[Any] | None:
        if (block := folder.read("/".join(map(str, cell)))) is None:
            return None
        # N5's header: the mode, the number of dimensions, the shape, and the length of the data.
        _, _, *shape, _ = struct.unpack_from(header := f">2H{len(cell) + 1}I", block)
        data = block[struct.calcsize(header) :]
        data = bytes(numcodecs.get_codec({"id": codec}).decode(data)) if codec else data
        return _commonest(data, prod(shape)).reshape(shape, order="F")

    return from_chunks(attributes["dimensions"], attributes["blockSize"], np.dtype(np.uint64), fetch)


def _commonest(data: bytes, voxels: int) -> NDArray[np.uint64]:
    """A block holds the answers, which newer writers leave out, then where each voxel's list starts, then the lists."""
    start = 4 + 8 * int.from_bytes(data[:4])
    places, lists = np.unique(np.frombuffer(data, ">i4", voxels, start), return_inverse=True)
    labels = np.zeros(len(places), np.uint64)
    for number, place in enumerate((places.astype(int) + start + 4 * voxels).tolist()):
        if len(entries := np.frombuffer(data, ENTRY, struct.unpack_from("<i", data, place)[0], place + 4)):
            labels[number] = entries["id"][entries["count"].argmax()]
    return labels[lists]
