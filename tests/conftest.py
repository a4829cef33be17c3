import fcntl
import os
import pickle
import re
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings

# The tests fill the cores themselves, so libraries' own threads would only compete.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", LP_NUM_THREADS="0")

from support import ROOT, TINY, cli, need, solver, tiny, write_study

from connectomebench.core import machine, retries
from connectomebench.core.files import digest, sha256
from connectomebench.core.parallel import Workers

# Its LLVM crashes beside OSMesa's. Only tests hold both in one process, and only a GPU needs it.
sys.modules["triton"] = None

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each command would compile all that it imports.
for name in list(os.environ):
    is_ours = re.fullmatch(r"BUDGET_USD|FULL|ALL_ITEMS|REQUIRE_ALL|STUDY|OUT|RUNNER|MAKE\w+|CONNECTOMEBENCH_\w+", name)
    if is_ours or re.search(r"OPENAI|ANTHROPIC|CAVE_TOKEN|HF_TOKEN|_API_KEY", name):
        del os.environ[name]


class InProcess(ThreadPoolExecutor):
    """Takes the place of worker processes under `cli`, which take a second to start. `command` has real ones."""

    def submit(self, *work):
        return super().submit(*pickle.loads(pickle.dumps(work)))


@pytest.fixture(scope="session", autouse=True)
def hurry():
    with pytest.MonkeyPatch.context() as patch, InProcess(1) as pool:
        patch.setattr(Workers, "_started", lambda workers: pool)
        patch.setattr(retries, "FIRST_WAIT_S", 0.001)
        patch.setattr(retries, "LONGEST_WAIT_S", 0.01)
        yield


@pytest.fixture(autouse=True)
def no_page(request, monkeypatch):
    """The page takes seconds to draw, so `cli` draws it only for tests that are marked as reading it."""
    if not request.node.get_closest_marker("page"):
        monkeypatch.setattr("connectomebench.report.page.write_page", lambda *_: None)


@pytest.fixture(autouse=True)
def loopback_only(request, monkeypatch):
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host is None or machine.is_loopback(f"//{host}"), f"a test reached for {host}"
        return look_up(host, *arguments, **options)

    if "download" not in request.fixturenames:
        monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def download():
    """Fetches a small real model. Only tests that ask for this may leave loopback."""
    from connectomebench.public import UnavailableError, model_folder

    def fetch(model):
        try:
            return model_folder(model)
        except UnavailableError as error:
            need(False, str(error))

    return fetch


@pytest.fixture(scope="session")
def once(pytestconfig):
    """Builds a folder once for all workers and suites, and again when the code or a dependency has changed."""
    files = [*ROOT.glob("tests/*.py"), *(ROOT / "src").rglob("*.*"), *(ROOT / "baselines").rglob("*.py")]
    files += [ROOT / "pyproject.toml", *ROOT.glob("docker/locks/*")]
    code = digest([sha256(path) for path in sorted(files) if path.suffix not in (".pyc", "")])

    def build(name, fill):
        home = pytestconfig.cache.mkdir(name)
        with (home / "lock").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lock.seek(0)
            if lock.read() != code:
                lock.truncate(0)
                shutil.rmtree(home / "made", ignore_errors=True)
                fill(home / "made")
                lock.write(code)
        return home / "made"

    return build


@pytest.fixture(scope="session")
def phantom(once):
    from connectomebench.sources.phantom import write_phantom

    return once("phantom", lambda folder: write_phantom(folder, seed=1, shape_zyx=(130, 160, 160), per_class=3))


@pytest.fixture(scope="session")
def scrap(once):
    """The smallest phantom that gives all five tasks."""
    from connectomebench.sources.phantom import write_phantom

    return once("scrap", lambda folder: write_phantom(folder, seed=1, shape_zyx=(80, 100, 100), per_class=1))


@pytest.fixture(scope="session")
def drawn(phantom, once):
    def draw(folder):
        shutil.copytree(phantom, folder)
        cli("reproduce", tiny(folder, solver("size-only")), "--out", folder)  # This leaves pixel counts in the cache.
        (folder / "work/tiny/replies.sqlite").unlink()
        shutil.rmtree(folder / "results")
        write_study(folder, TINY)

    return once("drawn", draw)


@pytest.fixture
def lab(drawn, tmp_path):
    """A folder with a small phantom, prepared and drawn. `support.tiny` writes studies that reuse that work."""
    return shutil.copytree(drawn, tmp_path / "lab")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    need(path, "Chromium is not on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet, chromium_sandbox=os.getuid() != 0)


@pytest.fixture
def cave_account(monkeypatch, tmp_path):
    from standins.cave import TOKEN

    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CAVE_TOKEN", TOKEN)
    monkeypatch.setattr("webbrowser.open", lambda url: pytest.fail("a browser was opened"))
