import re
import shutil

import numpy as np
import pytest
from standins.files import Files
from support import cli, proofreading_study, start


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
def server(tmp_path):
    with Files(tmp_path) as files:
        yield files


@pytest.fixture
def tab(browser):
    """It may ask only loopback."""
    page, asked = browser.new_page(viewport={"width": 900, "height": 600}), []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert all(url.removeprefix("blob:").startswith(("http://127.0.0.1:", "data:")) for url in asked)


@pytest.fixture
def launch():
    """Starts a command that serves pages. Gives its process, and the address that it prints first."""
    started = []

    def launched(*arguments):
        started.append(process := start(*arguments))
        return process, next(found[0] for line in process.stdout if (found := re.search(r"http://\S+/v/\S+", line)))

    yield launched
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def ranked(ranked_once, tmp_path):
    """A folder in which a scorer has learned from one phantom, and ranked the joins of another."""
    return shutil.copytree(ranked_once, tmp_path / "lab")
