"""npy and npz."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.volumes.formats.stored import Index, Stored, choose_array
from connectomebench.volumes.references import Reference

SLAB_BYTES = 2**24


def open_npy(reference: Reference) -> list[Stored]:
    array = np.load(reference.location, mmap_mode="r")
    return [Stored(array.shape, array.dtype, lambda index: read_npy(Path(reference.location), index))]


def read_npy(path: Path, index: Index) -> NDArray[Any]:
    """Mapped anew each time, or all that was ever read would count as this process's memory."""
    return np.array(np.load(path, mmap_mode="r")[index])


def open_npz(reference: Reference) -> list[Stored]:
    with zipfile.ZipFile(reference.location) as archive:
        name = choose_array(reference, [name.removesuffix(".npy") for name in archive.namelist()]) + ".npy"
        with archive.open(name) as file:
            shape, is_fortran, dtype = _header(file)

    def slabs() -> Iterator[NDArray[Any]]:
        with zipfile.ZipFile(reference.location) as archive, archive.open(name) as file:
            _header(file)
            while data := file.read(SLAB_BYTES):
                yield np.frombuffer(data, dtype)

    return [Stored(shape, dtype, slabs=slabs, is_fortran=is_fortran)]


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file)
