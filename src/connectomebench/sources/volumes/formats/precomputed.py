"""Neuroglancer's precomputed format, and whatever else cloud-volume opens."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.core import machine
from connectomebench.core.errors import UnavailableError
from connectomebench.sources.volumes.formats.stored import Index, Stored
from connectomebench.sources.volumes.references import Reference

CACHE_BYTES = 10**8


def open_precomputed(reference: Reference) -> list[Stored]:
    if missing := machine.missing_extra("cave", "cloudvolume"):
        raise UnavailableError(f"{reference.where}: precomputed data {missing}")
    from cloudvolume import CloudVolume

    place = reference.location if isinstance(reference.location, str) else f"file://{reference.location}"
    url = machine.seen_from_here(f"{place}/{reference.key}".rstrip("/"))
    # Writers leave out chunks that are empty.
    volume = CloudVolume(url, use_https=True, progress=False, fill_missing=True, lru_bytes=CACHE_BYTES)
    scales = []
    for mip in volume.available_mips:
        shape = (*map(int, volume.meta.volume_size(mip)), volume.num_channels)
        stored = Stored(shape, np.dtype(volume.dtype), partial(_read, volume, mip), axes=("x", "y", "z", "c"))
        size_nm = np.array(volume.meta.resolution(mip), float)
        scales.append(stored.placed(size_nm, ["nm"], size_nm * np.array(volume.meta.voxel_offset(mip))))
    return scales


def _read(volume: Any, mip: int, index: Index) -> NDArray[Any]:
    from cloudvolume import Bbox

    block = Bbox.from_slices(index[:3]) + volume.meta.voxel_offset(mip)
    volume.mip = mip  # It checks the block against the bounds of this one, whichever is asked for.
    return np.asarray(volume.download(block, mip=mip))
