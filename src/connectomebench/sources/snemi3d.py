"""SNEMI3D's training volume (mouse cortex; Kasthuri et al. 2015). It states no licence, so each user fetches it."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.sources.downloads import Arrays, Download, Original, read_slice

AGGLOMERATION = "seung-lab/Agglomeration/2515c980a8e626418428500ce36ab1f2e08274d2/deps/datasets/SNEMI3D/ds_train"
ICON = "Rhoana/icon_archived/9ccb0971b4bfe3cc7c092ec3a082760aec70d8d5/data/reference/images"
SHAPE = (88, 333, 333)
HEADER_BYTES = 32
"""Of an array that Julia has saved. Bare voxels follow, so no Julia object is read."""
SLICES = {"train": range(6, 80), "validate": range(80, 90), "test": range(90, 94)}
SLICE_PX, CROP, BINNING = 1024, slice(12, 1011), 3
"""The labels cover this part of each slice, at a third of its resolution."""


def _labels(paths: Sequence[Path]) -> Arrays:
    automatic, proofread = paths
    return {"automatic": _voxels(automatic, "<u4"), "proofread": _voxels(proofread, "<u2")}


def _voxels(path: Path, dtype: str) -> NDArray[Any]:
    return np.frombuffer(gzip.decompress(path.read_bytes()), dtype, offset=HEADER_BYTES).reshape(SHAPE)


def _em(paths: Sequence[Path]) -> Arrays:
    return {"em": np.stack([binned(read_slice(path, SLICE_PX)) for path in paths])}


def binned(section: NDArray[np.uint8]) -> NDArray[np.uint8]:
    blocks = section[CROP, CROP].reshape(SHAPE[1], BINNING, SHAPE[2], BINNING)
    return np.asarray(blocks.mean(axis=(1, 3)).round(), np.uint8)


LABELS = Download(
    "snemi3d.npz",
    SHAPE,
    {
        "automatic": "06a2d228fe31c6ecaa8b317845d481300ec3a1408780e3d1fa30425c2c848a7f",
        "proofread": "b600512870b45cec72109b4dea8424cfb83820d9ae9002838521860f554c7872",
    },
    (
        Original(
            AGGLOMERATION, "machine_labels.jls.gz", "a27da557a0576e6a2dcf95b0becbed4cf1dcaa09afdedc0fe6aacac26f7b88a7"
        ),
        Original(
            AGGLOMERATION, "human_labels.jls.gz", "793e8bbc9022bc92c623933beaf25ddbe60ae251e353fcdd4db31e9e10be61fc"
        ),
    ),
    _labels,
)
EM = Download(
    "em.npz",
    SHAPE,
    {"em": "8dfa0a5fd0c9fc741d25c9becd119ebac326dd61879b939064c18601b3eff133"},
    [Original(f"{ICON}/{folder}", f"train-input_{z:04}.tif") for folder, numbers in SLICES.items() for z in numbers],
    _em,
)
