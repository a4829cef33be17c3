"""Reads a label volume from npy, npz, HDF5, TIFF or a cloud-volume URL."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, UnavailableError, suggest

MAX_VOXELS = 10**9
SUFFIXES = ("npy", "npz", "h5", "hdf5", "hdf", "tif", "tiff")

Labels = NDArray[np.integer]


@dataclass(frozen=True)
class _Opened:
    """What a file's header tells, before any voxel is read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], Labels]


@dataclass(frozen=True)
class VolumeFile:
    where: str
    """The study file and its field, for messages."""
    location: Path | str
    key: str = ""

    @classmethod
    def named(cls, reference: str, folder: Path, where: str) -> "VolumeFile":
        """`reference` is a URL, or a path with an optional `:array` after it."""
        if "://" in reference:
            return cls(where, reference)
        match = re.fullmatch(rf"(.+\.(?:{'|'.join(SUFFIXES)}))(?::(.*))?", reference, re.IGNORECASE)
        if not match:
            raise BadInputError(f"{where}: '{reference}' must be a URL or end in .{', .'.join(SUFFIXES)}")
        return cls(where, folder / Path(match[1]).expanduser(), match[2] or "")

    def __str__(self) -> str:
        return f"{self.location}:{self.key}".removesuffix(":")

    def error(self, problem: str) -> BadInputError:
        return BadInputError(f"{self.where}: {self} {problem}")

    def shape(self) -> tuple[int, ...]:
        """Refuses what is no label volume, from the header alone."""
        with self._opened() as volume:
            if len(volume.shape) != 3 or min(volume.shape) < 2:
                raise self.error(f"has the shape {volume.shape}; give a 3-D volume of labels")
            if volume.dtype.kind not in "iu":
                raise self.error(f"holds {volume.dtype} values; save the labels as integers")
            if math.prod(volume.shape) > MAX_VOXELS:
                raise self.error(f"has the shape {volume.shape}; crop or downsample it to {MAX_VOXELS:,} voxels")
            return volume.shape

    def read_zyx(self, axes: str) -> Labels:
        with self._opened() as volume:
            return np.ascontiguousarray(volume.read().transpose([axes.index(axis) for axis in "zyx"]))

    @contextmanager
    def _opened(self) -> Iterator[_Opened]:
        if isinstance(self.location, str):
            opener = self._cloud_volume
        elif not self.location.is_file():
            raise self.error("does not exist; paths start at the study file's folder")
        else:
            openers = {".npy": self._npy, ".npz": self._npz, ".tif": self._tiff, ".tiff": self._tiff}
            opener = openers.get(self.location.suffix.lower(), self._hdf5)
        try:
            yield from opener()
        except (BadInputError, UnavailableError, MemoryError):
            raise
        except Exception as error:  # Each library has errors of its own for a damaged file.
            raise self.error(f"cannot be read ({error}); save or copy it again") from None

    def _choose(self, names: Sequence[str]) -> str:
        key = self.key.strip("/")
        if key in names or (not key and len(names) == 1):
            return key or names[0]
        if key:
            raise self.error(f"names no array in that file; {suggest(key, names)}")
        raise self.error(f"holds {len(names)} arrays; add a colon and one of: {', '.join(names)}")

    def _npy(self) -> Iterator[_Opened]:
        array = np.load(self.location, mmap_mode="r")
        yield _Opened(array.shape, array.dtype, lambda: array)

    def _npz(self) -> Iterator[_Opened]:
        with zipfile.ZipFile(self.location) as archive:
            name = self._choose([name.removesuffix(".npy") for name in archive.namelist()]) + ".npy"
            with archive.open(name) as file:
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            yield _Opened(shape, dtype, lambda: np.lib.format.read_array(archive.open(name)))

    def _hdf5(self) -> Iterator[_Opened]:
        import h5py

        with h5py.File(self.location) as file:
            names: list[str] = []
            file.visit(names.append)
            array = file[self._choose([name for name in names if isinstance(file[name], h5py.Dataset)])]
            yield _Opened(array.shape, array.dtype, lambda: array[:])

    def _tiff(self) -> Iterator[_Opened]:
        import tifffile

        with tifffile.TiffFile(self.location) as file:
            stack = file.series[0]
            if len(file.series) > 1:  # Written page by page.
                yield _Opened((len(file.pages), *stack.shape), stack.dtype, lambda: file.asarray(slice(None)))
            else:
                yield _Opened(stack.shape, stack.dtype, stack.asarray)

    def _cloud_volume(self) -> Iterator[_Opened]:
        if missing := machine.missing_extra("cave", "cloudvolume"):
            raise UnavailableError(f"{self.where}: a URL {missing}")
        from cloudvolume import CloudVolume

        volume = CloudVolume(self.location, use_https=True, progress=False)
        shape = tuple(map(int, volume.shape[:3]))
        yield _Opened(shape, np.dtype(volume.dtype), lambda: np.asarray(volume[volume.bounds])[..., 0])
