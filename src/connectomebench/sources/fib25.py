"""Fetches a 2.5 um cube of FIB-25 (fly medulla; imaged and proofread by Janelia FlyEM, CC BY)."""

import gzip
import io
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import replacing, sha256
from connectomebench.core.retries import Failure, persist

MIRROR = "CONNECTOMEBENCH_MIRROR"
HOST = "https://raw.githubusercontent.com"
NEUROPROOF = "janelia-flyem/neuroproof_examples/ce839e17deaf4c01153827c6d028dfecfbb4b958/training_sample2"
FFN = "google/ffn/6f61f6e4b1ba09208ecd01bc93fc43aa7437d3fa/results/fib25"
FILES = {
    "groundtruth.h5.gz": (NEUROPROOF, "0cf869f51c49653d6ae4219ece2bcc20bea6026d1544108eeb5a9cfdd2b9f17a"),
    "oversegmented_stack_labels.h5.gz": (
        NEUROPROOF,
        "ec1b162bd7bd2bc96b4fba1ff62a981870deb8384a7cbaca76b4fadb87cd73a0",
    ),
    "sample-training2.npz": (FFN, "78136f6f2ddeb761e190cbe142196e68904a44845ea38cd38f6c72e6978b1950"),
}
TIMEOUT_S, ATTEMPTS = 30, 3


def write_fib25(folder: Path) -> None:
    """Writes fib25.npz, with the arrays `proofread`, `watershed` and `flood_filling` in z, y, x order."""
    target = folder / "fib25.npz"
    if target.exists():
        return
    proofread, watershed, flood_filling = (_fetch(name, folder) for name in FILES)
    with np.load(flood_filling) as archive, replacing(target) as draft:
        np.savez_compressed(
            draft, proofread=_bodies(proofread), watershed=_bodies(watershed), flood_filling=archive["segmentation"]
        )


def _fetch(name: str, folder: Path) -> Path:
    import pooch
    from requests import RequestException

    place, checksum = FILES[name]
    if mirror := os.environ.get(MIRROR):
        path = Path(mirror) / name
        if not path.is_file():
            raise BadInputError(f"{MIRROR} is {mirror}, which lacks {name}; put the file there or unset it")
        if sha256(path) != checksum:
            raise BadInputError(f"{path} does not have the published checksum {checksum}; download it again")
        return path
    url = f"{HOST}/{place}/{name}"
    pooch.get_logger().setLevel("WARNING")

    def download() -> Path:
        try:
            return Path(pooch.retrieve(url, checksum, name, folder, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_S)))
        except (RequestException, ValueError) as error:  # The second is a wrong checksum.
            raise Failure(type(error).__name__, ATTEMPTS) from None

    try:
        return persist(download)
    except Failure as failure:
        raise UnavailableError(
            f"cannot download {url} ({failure.text}). Without a route to it, "
            f"put {', '.join(FILES)} in a folder and name that in {MIRROR}"
        ) from None


def _bodies(path: Path) -> NDArray[np.uint32]:
    """`stack` holds supervoxels, and `transforms` maps each to its body."""
    import h5py

    with h5py.File(io.BytesIO(gzip.decompress(path.read_bytes()))) as file:
        stack, (supervoxels, bodies) = file["stack"][:], file["transforms"][:].T
    body_of = np.zeros(int(max(stack.max(), supervoxels.max())) + 1, np.uint32)
    body_of[supervoxels] = bodies
    result: NDArray[np.uint32] = body_of[stack]
    return result
