"""HDF5, with the common filters and links."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.sources.volumes.formats.stored import Index, Stored, choose_array
from connectomebench.sources.volumes.references import Reference

BLOSC = 32001


def open_hdf5(reference: Reference) -> list[Stored]:
    import h5py
    import hdf5plugin  # noqa: F401  (registers blosc, zstd, lz4 and more)

    with h5py.File(reference.location, locking=False) as file:
        name = reference.key
        if not name or not isinstance(file.get(name), h5py.Dataset):
            names: list[str] = []
            file.visit_links(names.append)
            for broken in (file.get(name, getlink=True) for name in names if file.get(name) is None):
                if isinstance(broken, h5py.ExternalLink):
                    raise _unreachable(reference, broken.filename)
            name = choose_array(reference, [name for name in names if isinstance(file.get(name), h5py.Dataset)])
        array, attributes = file[name], dict(file[name].attrs)
        home = Path(array.file.filename)
        sources = [source.file_name for source in array.virtual_sources()] if array.is_virtual else []
        linked = {home, *(home.parent / source for source in sources if source != ".")} - {reference.location}
        if absent := [path for path in linked if not path.is_file()]:  # It would be read as zeros.
            raise _unreachable(reference, absent[0])
        for source in array.virtual_sources() if array.is_virtual else ():
            with h5py.File(home if source.file_name == "." else home.parent / source.file_name, locking=False) as other:
                if source.dset_name not in other:
                    raise reference.error(f"links to {source.dset_name} in {other.filename}, which has no such array")
        tags = json.loads(attributes["axistags"])["axes"] if "axistags" in attributes else []  # From ilastik.
        axes = [tag["key"] for tag in tags] or [dimension.label for dimension in array.dims]

        def read(index: Index) -> NDArray[Any]:
            with h5py.File(reference.location, locking=False) as file:
                return _read_bare_blosc(file[name], index) if _is_bare_blosc(file[name]) else file[name][index]

        stored = Stored(array.shape, array.dtype, read, chunk=array.chunks or (), linked=tuple(sorted(linked)))
        return [stored.named(axes).with_attributes(attributes)]


def _is_bare_blosc(array: Any) -> bool:
    """Chunks that a writer compressed itself, leaving the filter without settings. The plugin crashes on those."""
    settings = array.id.get_create_plist()
    return bool(settings.get_nfilters() == 1 and settings.get_filter(0)[::2] == (BLOSC, ()))


def _read_bare_blosc(array: Any, index: Index) -> NDArray[Any]:
    from imagecodecs import blosc_decode

    spans = [*index, *(slice(0, length) for length in array.shape[len(index) :])]
    voxels = np.zeros([span.stop - span.start for span in spans], array.dtype)
    for part in array.iter_chunks(tuple(spans)):
        corner = tuple(span.start - span.start % side for span, side in zip(part, array.chunks, strict=True))
        if array.id.get_chunk_info_by_coord(corner).size:
            chunk = np.frombuffer(blosc_decode(array.id.read_direct_chunk(corner)[1]), array.dtype)
            voxels[_moved(part, [span.start for span in spans])] = chunk.reshape(array.chunks)[_moved(part, corner)]
    return voxels


def _moved(index: Index, origin: Sequence[int]) -> Index:
    return tuple(slice(span.start - at, span.stop - at) for span, at in zip(index, origin, strict=True))


def _unreachable(reference: Reference, target: object) -> Exception:
    return reference.error(
        f"links to {target}, which is not there. A container sees only the files that the study names: "
        "name that one, or use RUNNER=local"
    )
