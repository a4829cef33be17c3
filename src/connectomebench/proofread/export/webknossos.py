"""The neurons as a webKnossos agglomerate file: a graph of the ids 1 to n, whose connected parts they are."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorstore
from numpy.typing import NDArray

from connectomebench.core.files import write_json
from connectomebench.core.tables import write_table
from connectomebench.proofread.export.record import EditRecord
from connectomebench.proofread.graph.base_layer import BaseLayer
from connectomebench.proofread.graph.sums import Whole

ROWS_IN_ANY_CASE, ROWS_PER_ID = 10**6, 4
"""The file has a row for each number up to the largest id, so wide gaps between ids make it too large."""
CHUNK_ROWS = 2**15
GROUP = {"voxelytics": {"artifact_schema_version": 4, "artifact_class": "AgglomerateViewArtifact"}}


def why_renumbered(layer: BaseLayer) -> str:
    """Empty if the file can use the lab's own ids."""
    if not layer.is_complete:
        return "the volume may hold ids that were not read"
    if (last := layer.ids.max(initial=0)) > max(ROWS_IN_ANY_CASE, ROWS_PER_ID * len(layer.ids)):
        return f"it needs a row for every id up to {last}"
    return ""


def write_agglomerate(record: EditRecord, folder: Path) -> None:
    """With other ids it has another name, so that nobody attaches it to the layer that it does not fit."""
    layer = record.layer
    if why_renumbered(layer):
        numbers = np.arange(1, len(layer.ids) + 1)
        path, dtype = folder / "renumbered-agglomerate", "uint32"
        write_table(folder / "renumbered.csv", ("id", "number"), zip(layer.ids.tolist(), numbers, strict=True))
    else:
        numbers = layer.ids.astype(np.int64)
        path, dtype = folder / "agglomerate", "uint64" if layer.bits == 64 else "uint32"
    write_json(path / "zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": GROUP})
    for name, array in _arrays(record, numbers, dtype).items():
        _write_array(path / name, array)


def _arrays(record: EditRecord, numbers: Whole, dtype: str) -> dict[str, NDArray[Any]]:
    """A number that no supervoxel has is an agglomerate of its own. Agglomerate 0 is empty."""
    firsts = np.arange(numbers.max(initial=0) + 1)
    firsts[numbers] = numbers[record.neurons]
    agglomerates = np.unique(firsts, return_inverse=True)[1]
    members = np.argsort(agglomerates, kind="stable")[1:]
    count = agglomerates.max() + 1
    starts = _offsets(agglomerates[members], count)
    ranks, positions = np.zeros_like(firsts), np.zeros((len(firsts), 3), np.int32)
    ranks[members], positions[numbers] = np.arange(len(members)) - starts[agglomerates[members]], record.layer.inmost
    edges = np.sort(numbers[np.vstack([record.kept, *(join.ends for join in record.joins)])])
    affinities = np.append(np.ones(len(record.kept)), [join.probability for join in record.joins])
    order = np.lexsort((edges[:, 1], edges[:, 0], agglomerates[edges[:, 0]]))
    return {
        "segment_to_agglomerate": agglomerates.astype(np.uint64),
        "agglomerate_to_segments": members.astype(dtype),
        "agglomerate_to_segments_offsets": starts.astype(np.uint64),
        "agglomerate_to_positions": positions[members],
        "agglomerate_to_edges": ranks[edges[order]].astype(dtype),
        "agglomerate_to_edges_offsets": _offsets(agglomerates[edges[:, 0]], count).astype(np.uint64),
        "agglomerate_to_affinities": affinities[order].astype(np.float32),
    }


def _offsets(agglomerates: Whole, count: int) -> Whole:
    return np.append(0, np.bincount(agglomerates, minlength=count).cumsum())


def _write_array(path: Path, array: NDArray[Any]) -> None:
    metadata = {
        "shape": array.shape,
        "data_type": array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [CHUNK_ROWS, *array.shape[1:]]}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "zstd"}],
    }
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}, "metadata": metadata}
    # A chunk of zeros is stored too, so that no reader takes it for missing.
    tensorstore.open(spec | {"store_data_equal_to_fill_value": True}, create=True).result().write(array).result()
