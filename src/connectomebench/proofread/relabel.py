"""A copy of the automatic volume in which each segment has its neuron's id."""

import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorstore

from connectomebench.core.files import digest
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally, progress
from connectomebench.sources.volumes.blocks import Block
from connectomebench.sources.volumes.layout import Layout

STORED_SIDE, WRITTEN_SIDE = 64, 192


def relabel(layout: Layout, mapping: list[tuple[str, str]], path: Path, workers: Workers, tally: Tally) -> None:
    """As zarr, which appears only when whole."""
    key, region = digest(layout.automatic.content, layout.region, mapping), layout.region
    if (path / "zarr.json").exists() and json.loads((path / "zarr.json").read_text())["attributes"].get("key") == key:
        return
    draft = path.with_name(f".draft-{path.name}")
    notes = {"axis_names": list("zyx"), "voxel_size": layout.voxel_nm[::-1], "units": ["nm"] * 3, "key": key}
    metadata = {
        "shape": region.shape[::-1],
        "data_type": "uint64",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [STORED_SIDE] * 3}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "zstd"}],
        "dimension_names": list("zyx"),
        "attributes": notes | {"voxel_offset": region.low[::-1]},
    }
    tensorstore.open(_spec(draft) | {"metadata": metadata}, create=True, delete_existing=True).result()
    segments, neurons = np.array(mapping, np.uint64).reshape(-1, 2).T
    blocks = list(region.chunks(WRITTEN_SIDE))
    with progress("chunks", len(blocks)) as advance:
        for _ in workers.map(partial(_copy, layout, pd.Series(neurons, segments), draft), blocks):
            tally.done += 1
            advance(1)
    shutil.rmtree(path, ignore_errors=True)
    draft.rename(path)


def _spec(path: Path) -> dict[str, Any]:
    return {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}


def _copy(layout: Layout, neurons: pd.Series, path: Path, block: Block) -> None:
    numbers, ids = layout.automatic.labels(block)
    rows = neurons.index.get_indexer(ids)
    ids[rows >= 0] = neurons.to_numpy()[rows[rows >= 0]]
    tensorstore.open(_spec(path)).result()[block.within(layout.region)].write(ids[numbers]).result()
