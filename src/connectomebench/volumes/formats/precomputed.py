"""Neuroglancer's precomputed format.

cloud-volume decodes its chunks, but does not fetch them: it takes a refused request for an empty chunk.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.core import machine
from connectomebench.core.errors import UnavailableError
from connectomebench.volumes.formats.folders import Folder, context
from connectomebench.volumes.formats.grid import Cell, from_chunks
from connectomebench.volumes.formats.stored import Stored
from connectomebench.volumes.references import GRAPHENE, Reference

PACKINGS = {"": None, ".gz": "gzip", ".br": "br", ".zstd": "zstd", ".xz": "xz", ".bz2": "bz2"}
"""On a disk, cloud-volume adds these to a chunk's name. They stay when the folder is served or uploaded."""


def open_precomputed(reference: Reference) -> list[Stored]:
    if missing := machine.missing_extra("cave", "cloudvolume"):
        raise UnavailableError(f"{reference.where}: precomputed data {missing}")
    named = Folder.of(reference)
    for layer in (named, *named.parents):
        info = layer.json("info")
        if "graph" in info:
            raise reference.error(GRAPHENE)
        if scales := [scale for scale in info.get("scales", ()) if named in (layer, layer / scale["key"])]:
            return [_scale(layer / scale["key"], info, scale) for scale in scales]
    raise reference.error("has no info file that lists scales; if it is zarr or N5, put zarr:// or n5:// before it")


def _scale(folder: Folder, info: dict[str, Any], scale: dict[str, Any]) -> Stored:
    from cloudvolume import chunks

    size, side, offset = np.array([scale["size"], scale["chunk_sizes"][0], scale.get("voxel_offset", (0, 0, 0))], int)
    dtype, channels = np.dtype(info["data_type"].lower()), info["num_channels"]
    shards = _shards(folder, scale["sharding"]) if scale.get("sharding") else None

    def fetch(cell: Cell) -> NDArray[Any] | None:
        low = side * cell[:3]
        high = np.minimum(low + side, size)
        name = "_".join(f"{first}-{last}" for first, last in zip(low + offset, high + offset, strict=True))
        data = _loose(folder, name) if shards is None else _in_shard(shards, cell[:3], -(-size // side))
        if data is None:
            return None
        if not data:
            raise ValueError(f"the file of its chunk {name} is empty")
        block = scale.get("compressed_segmentation_block_size", (8, 8, 8))
        return np.asarray(chunks.decode(data, scale["encoding"].lower(), (*(high - low), channels), dtype, block))

    stored = from_chunks((*size.tolist(), channels), (*side.tolist(), channels), dtype, fetch).named("xyzc")
    return stored.placed(scale["resolution"], ["nm"], offset * scale["resolution"])


def _loose(folder: Folder, name: str) -> bytes | None:
    from cloudfiles import compression

    for suffix, packing in PACKINGS.items():
        if (data := folder.read(name + suffix)) is not None:
            return bytes(compression.decompress(data, packing, name))
    return None


def _shards(folder: Folder, sharding: dict[str, Any]) -> Any:
    import tensorstore

    spec = {"driver": "neuroglancer_uint64_sharded", "base": folder.spec, "metadata": sharding}
    return tensorstore.KvStore.open(spec, context=context()).result()


def _in_shard(shards: Any, cell: Cell, grid: NDArray[Any]) -> bytes | None:
    from cloudvolume.datasource.precomputed.common import compressed_morton_code

    found = shards.read(int(compressed_morton_code(cell, grid)).to_bytes(8)).result()
    return bytes(found.value) if found.state == "value" else None
