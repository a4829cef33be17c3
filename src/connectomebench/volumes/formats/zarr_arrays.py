"""zarr 2 and 3 arrays. zarr-python decodes them, since it knows the most codecs."""

import asyncio
import re
import warnings
from dataclasses import replace
from typing import Any, NoReturn

import numcodecs.registry
import zarr
from imagecodecs.numcodecs import register_codecs
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from connectomebench.volumes.formats.folders import Folder
from connectomebench.volumes.formats.stored import Stored

register_codecs(verbose=False)
numcodecs.registry.codec_registry.pop("pickle", None)  # It would run what a file tells it to.
warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr version 3 specification")


def open_array(folder: Folder) -> Stored:
    older = {} if folder.json("zarr.json") else folder.json(".zarray")
    store = _Files(folder, may_be_nested=bool(older) and not older.get("dimension_separator"))
    array = zarr.open_array(store, mode="r", zarr_format=2 if older else 3)
    read: Any = array.__getitem__
    stored = Stored(array.shape, array.dtype, read, chunk=array.chunks)
    names = getattr(array.metadata, "dimension_names", None) or ()
    return replace(stored, fill=array.fill_value or 0).named(names).with_attributes(dict(array.attrs))


class _Files(Store):
    """A folder, as zarr-python reads from it."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, folder: Folder, may_be_nested: bool) -> None:
        super().__init__(read_only=True)
        self._folder, self._may_be_nested = folder, may_be_nested

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        data = await asyncio.to_thread(self._folder.read, key, _part(byte_range))
        # Before zarr 2.8, nothing said that an array's chunks lie in folders.
        if data is None and self._may_be_nested and re.fullmatch(r"\d+(\.\d+)+", key):
            data = await asyncio.to_thread(self._folder.read, key.replace(".", "/"))
        if data == b"":  # zarr-python would take an empty shard for a missing one.
            raise ValueError(f"its file {key} is empty")
        return None if data is None else prototype.buffer.from_bytes(data)

    def __eq__(self, other: object) -> bool:
        return self is other

    def _unused(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError

    get_partial_values = exists = set = delete = list = list_dir = list_prefix = _unused


def _part(request: ByteRequest | None) -> slice:
    match request:
        case RangeByteRequest(start, end):
            return slice(start, end)
        case OffsetByteRequest(offset):
            return slice(offset, None)
        case SuffixByteRequest(length):
            return slice(-length, None)
    return slice(None)
