"""A 2.5 um cube of FIB-25 (fly medulla; imaged and proofread by Janelia FlyEM, CC BY)."""

import gzip
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from connectomebench.sources.downloads import Arrays, Download, Original, read_slice

NEUROPROOF = "janelia-flyem/neuroproof_examples/ce839e17deaf4c01153827c6d028dfecfbb4b958/training_sample2"
FFN = "google/ffn/6f61f6e4b1ba09208ecd01bc93fc43aa7437d3fa/results/fib25"
SIDE, FIRST_SLICE = 250, 2600


def _labels(paths: Sequence[Path]) -> Arrays:
    proofread, watershed, flood_filling = paths
    with np.load(flood_filling) as archive:  # Its other arrays are pickles, and stay unread.
        segmentation = archive["segmentation"]
    return {"proofread": _bodies(proofread), "watershed": _bodies(watershed), "flood_filling": segmentation}


def _bodies(path: Path) -> NDArray[np.uint32]:
    """`stack` holds supervoxels, and `transforms` maps each to its body."""
    import h5py

    with h5py.File(io.BytesIO(gzip.decompress(path.read_bytes()))) as file:
        stack, (supervoxels, bodies) = file["stack"][:], file["transforms"][:].T
    body_of = np.zeros(int(max(stack.max(), supervoxels.max())) + 1, np.uint32)
    body_of[supervoxels] = bodies
    result: NDArray[np.uint32] = body_of[stack]
    return result


def _em(paths: Sequence[Path]) -> Arrays:
    return {"em": np.stack([read_slice(path, SIDE) for path in paths])}


LABELS = Download(
    "fib25.npz",
    (SIDE, SIDE, SIDE),
    {
        "proofread": "cab143ccfad7ef027f8efa9114c5d71313d6997098fc6a78085b0caae08d0fc0",
        "watershed": "77bb3d26d5155e41351b30f4020775e66cbacfb321e195bf3a26b779f8a77d81",
        "flood_filling": "de4ad49a3c80fa822655fbf8a10a2d372dc491da57816b34d6b80f3d293dadec",
    },
    (
        Original(NEUROPROOF, "groundtruth.h5.gz", "0cf869f51c49653d6ae4219ece2bcc20bea6026d1544108eeb5a9cfdd2b9f17a"),
        Original(
            NEUROPROOF,
            "oversegmented_stack_labels.h5.gz",
            "ec1b162bd7bd2bc96b4fba1ff62a981870deb8384a7cbaca76b4fadb87cd73a0",
        ),
        Original(FFN, "sample-training2.npz", "78136f6f2ddeb761e190cbe142196e68904a44845ea38cd38f6c72e6978b1950"),
    ),
    _labels,
)
EM = Download(
    "em.npz",
    (SIDE, SIDE, SIDE),
    {"em": "6660e2270cb80a92cb3317f53e2fe8c664508da3c70a7d56393f0de319fbeda0"},
    [Original(f"{NEUROPROOF}/grayscale_maps", f"iso.{FIRST_SLICE + z}.png") for z in range(SIDE)],
    _em,
)
