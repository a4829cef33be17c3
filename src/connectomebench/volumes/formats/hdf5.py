"""HDF5, with the common filters and links."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.volumes.formats.grid import Cell, from_chunks
from connectomebench.volumes.formats.stored import Index, Stored, choose_array
from connectomebench.volumes.references import Reference

BLOSC = 32001


def open_hdf5(reference: Reference) -> list[Stored]:
    import h5py
    import hdf5plugin  # noqa: F401  (registers blosc, zstd, lz4 and more)

    if str(reference.location).lower().endswith(".mat") and not h5py.is_hdf5(reference.location):
        raise reference.error("is not in MATLAB's format 7.3; save it again with save(name, variable, '-v7.3')")
    with h5py.File(reference.location, locking=False) as file:
        name = reference.key
        if not name or not isinstance(file.get(name), h5py.Dataset):
            names: list[str] = []
            file.visit_links(names.append)
            for broken in (file.get(name, getlink=True) for name in names if file.get(name) is None):
                if isinstance(broken, h5py.ExternalLink):
                    raise _unreachable(reference, broken.filename)
            arrays = [name for name in names if isinstance(file.get(name), h5py.Dataset)]
            name = choose_array(reference, [name for name in arrays if not name.startswith("#")])  # MATLAB's own.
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
                return np.asarray(file[name][index])

        stored = _bare_blosc(array) if _is_bare_blosc(array) else Stored(array.shape, array.dtype, read)
        stored = replace(stored, chunk=array.chunks or (), linked=tuple(sorted(linked)))
        if not array.is_virtual and not array.id.get_storage_size():  # Nothing was ever written.
            stored = replace(stored, fill=array.fillvalue)
        return [stored.named(axes).with_attributes(attributes)]


def _is_bare_blosc(array: Any) -> bool:
    """Chunks that a writer compressed itself, leaving the filter without settings. The plugin crashes on those."""
    settings = array.id.get_create_plist()
    return bool(settings.get_nfilters() == 1 and settings.get_filter(0)[::2] == (BLOSC, ()))


def _bare_blosc(array: Any) -> Stored:
    import h5py
    from imagecodecs import blosc_decode

    path, name, side, dtype = array.file.filename, array.name, array.chunks, array.dtype

    def fetch(cell: Cell) -> NDArray[Any] | None:
        corner = tuple(np.multiply(cell, side))
        with h5py.File(path, locking=False) as file:
            if not (chunks := file[name].id).get_chunk_info_by_coord(corner).size:
                return None
            return np.frombuffer(blosc_decode(chunks.read_direct_chunk(corner)[1]), dtype).reshape(side)

    return from_chunks(array.shape, side, dtype, fetch)


def _unreachable(reference: Reference, target: object) -> Exception:
    return reference.error(
        f"links to {target}, which is not there. A container sees only the files that the study names: "
        "name that one, or use RUNNER=local"
    )
