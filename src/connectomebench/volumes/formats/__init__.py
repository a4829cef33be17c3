"""Opens a volume with the library that knows its format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from connectomebench.core.errors import BenchError
from connectomebench.volumes.formats import hdf5, n5, numpy_files, precomputed, tiff, zarr_groups
from connectomebench.volumes.formats.stored import Stored
from connectomebench.volumes.references import Format, Reference

OPENERS = {
    Format.NPY: numpy_files.open_npy,
    Format.NPZ: numpy_files.open_npz,
    Format.HDF5: hdf5.open_hdf5,
    Format.TIFF: tiff.open_stack,
    Format.SLICES: tiff.open_slices,
    Format.ZARR: zarr_groups.open_zarr,
    Format.N5: n5.open_n5,
    Format.PRECOMPUTED: precomputed.open_precomputed,
}


def open_scales(reference: Reference) -> list[Stored]:
    """The volume at each of its resolutions, the finest first. No voxel is read."""
    with reading(reference):
        return OPENERS[reference.format](reference)


@contextmanager
def reading(reference: Reference) -> Iterator[None]:
    try:
        yield
    except (BenchError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        cause = str(error).partition(" [")[0][:300] or type(error).__name__
        mend = "check the URL and your access" if isinstance(reference.location, str) else "check that it is whole"
        if "codec" in cause.lower() and re.search("not available|unknown|object_codec", cause, re.IGNORECASE):
            mend = "save it with a usual codec, such as zstd"
        elif "permission denied" in cause.lower():
            mend = "check your access"
        raise reference.error(f"cannot be read as {reference.format} ({cause}); {mend}") from None
