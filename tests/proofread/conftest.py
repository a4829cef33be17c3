import shutil

import numpy as np
import pytest
from support import cli, proofreading_study


@pytest.fixture(scope="session")
def ranked_once(phantom, scrap, once):
    def rank(folder):
        folder.mkdir()
        shutil.copy(phantom / "tissue.npz", folder)
        with np.load(scrap / "tissue.npz") as arrays:
            automatic, truth = (arrays[name].astype(np.uint64) for name in ("automatic", "proofread"))
        em = np.random.default_rng(0).integers(0, 60, automatic.shape) + 150 * (truth > 0)
        ids = np.where(automatic > 0, automatic + np.uint64(2**63), 0)
        np.savez_compressed(folder / "rest.npz", automatic=ids, truth=truth, em=em.astype(np.uint8))
        cli("step", proofreading_study(folder), "--out", folder, "--name", "proofread")

    return once("ranked", rank)


@pytest.fixture
def ranked(ranked_once, tmp_path):
    """A folder in which a scorer has learned from one phantom, and ranked the joins of another."""
    return shutil.copytree(ranked_once, tmp_path / "lab")
