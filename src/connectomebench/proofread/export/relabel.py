"""A copy of the automatic volume in which each segment has its neuron's id."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorstore

from connectomebench.core.files import digest, write_json
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally, progress
from connectomebench.proofread.decisions.result import CUT
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import grown
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.volume import Numbers

STORED_SIDE, WRITTEN_SIDE = 64, 192
WIDEST_BORDER = 4


def relabel(
    layout: Layout,
    mapping: list[tuple[str, str]],
    path: Path,
    workers: Workers,
    tally: Tally,
    supervoxels: pd.DataFrame | None = None,
) -> None:
    """As a zarr array, which appears only when whole. Its folder becomes an OME-Zarr group that holds it.

    `mapping` and `supervoxels` are a Result's.
    """
    cut = None if supervoxels is None else supervoxels[supervoxels.is_cut].set_index("supervoxel")
    path = path.parent.resolve() / path.name  # tensorstore refuses a path with "..".
    notes = _notes(layout)
    notes["key"] = digest(layout.automatic.content, layout.region, mapping, notes, *_cut_key(layout, cut))
    if not (path / "zarr.json").exists() or json.loads((path / "zarr.json").read_text())["attributes"] != notes:
        with draft_of(path) as draft, workers:  # They must stop before a draft is removed.
            _create(draft, layout.region, notes)
            segments, neurons = np.array(list(_whole_or_largest(mapping, cut)), np.uint64).reshape(-1, 2).T
            blocks = list(layout.region.chunks(WRITTEN_SIDE))
            with progress("chunks", len(blocks)) as advance:
                for _ in workers.map(partial(_copy, layout, pd.Series(neurons, segments), cut, draft), blocks):
                    tally.done += 1
                    advance(1)
    write_json(path.with_name("zarr.json"), _ome_group(layout, path.name))


def _cut_key(layout: Layout, cut: pd.DataFrame | None) -> tuple[object, ...]:
    return () if cut is None else (layout.by_supervoxels.automatic.content, cut.index.tolist(), cut.neuron.tolist())


def _whole_or_largest(mapping: list[tuple[str, str]], cut: pd.DataFrame | None) -> Iterator[tuple[object, object]]:
    """What no supervoxel of a cut segment reaches goes with its largest part."""
    yield from (row for row in mapping if row[1] != CUT)
    if cut is not None:
        largest = cut[cut.part == cut.segment].drop_duplicates("segment")
        yield from zip(largest.segment, largest.neuron, strict=True)


def _notes(layout: Layout) -> dict[str, Any]:
    """funlib reads the first five, Neuroglancer `dimension_units`, and we `voxel_offset`."""
    voxel_nm, low = layout.voxel_nm[::-1], layout.region.low[::-1]
    return {
        "axis_names": list("zyx"),
        "types": ["space"] * 3,
        "units": ["nm"] * 3,
        "voxel_size": list(voxel_nm),
        "offset": np.multiply(low, voxel_nm).round(6).tolist(),
        "dimension_units": [f"{nm} nm" for nm in voxel_nm],
        "voxel_offset": list(low),
    }


def _ome_group(layout: Layout, array: str) -> dict[str, Any]:
    """Neuroglancer takes an offset only from such a group. OME gives that of the first voxel's centre."""
    voxel_nm = layout.voxel_nm[::-1]
    steps = [
        {"type": "scale", "scale": voxel_nm},
        {"type": "translation", "translation": (np.add(layout.region.low[::-1], 0.5) * voxel_nm).tolist()},
    ]
    multiscale = {
        "axes": [{"name": axis, "type": "space", "unit": "nanometer"} for axis in "zyx"],
        "datasets": [{"path": array, "coordinateTransformations": steps}],
    }
    ome = {"version": "0.5", "multiscales": [multiscale]}
    return {"zarr_format": 3, "node_type": "group", "attributes": {"ome": ome}}


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".draft-{path.name}")
    shutil.rmtree(draft, ignore_errors=True)  # That of a killed run.
    try:
        yield draft
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)
    except ValueError as error:  # tensorstore's, for whatever the system refuses.
        if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)  # Or it would keep a full disk full.


def _create(path: Path, region: Block, notes: dict[str, Any]) -> None:
    metadata = {
        "shape": region.shape[::-1],
        "data_type": "uint64",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [STORED_SIDE] * 3}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "zstd"}],
        "dimension_names": list("zyx"),
        "attributes": notes,
    }
    tensorstore.open(_spec(path) | {"metadata": metadata}, create=True, delete_existing=True).result()


def _spec(path: Path) -> dict[str, Any]:
    return {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}


def _copy(layout: Layout, neurons: pd.Series, cut: pd.DataFrame | None, path: Path, block: Block) -> None:
    numbers, segments = layout.automatic.labels(block)
    rows, ids = neurons.index.get_indexer(segments), segments.copy()
    ids[rows >= 0] = neurons.to_numpy()[rows[rows >= 0]]
    voxels = ids[numbers]
    if cut is not None and cut.segment.isin(segments).any():
        rows = _nearest_supervoxels(layout, cut.index, block)
        is_own = (rows >= 0) & (cut.segment.to_numpy()[rows] == segments[numbers])
        voxels[is_own] = cut.neuron.to_numpy()[rows[is_own]]
    tensorstore.open(_spec(path)).result()[block.within(layout.region)].write(voxels).result()


def _nearest_supervoxels(layout: Layout, supervoxels: pd.Index, block: Block) -> Numbers:
    """For each voxel, a place in `supervoxels`, or -1. They are grown into any border between them."""
    window = block.grown(WIDEST_BORDER) & layout.region
    numbers, ids = layout.by_supervoxels.automatic.labels(window)
    places = (supervoxels.get_indexer(ids) + 1).astype(np.int32)[numbers]
    return np.asarray(grown(places, WIDEST_BORDER)[block.within(window)] - 1)
