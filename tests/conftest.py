import os
import re
import shutil
import socket

import pytest
from hypothesis import settings
from support import TINY, cli, need, write_study

from connectomebench import machine

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

for name in list(os.environ):
    is_ours = re.fullmatch(r"BUDGET_USD|FULL|ALL_ITEMS|REQUIRE_ALL|STUDY|OUT|RUNNER|MAKE\w+|CONNECTOMEBENCH_\w+", name)
    if is_ours or re.search(r"OPENAI|ANTHROPIC|CAVE_TOKEN|HF_TOKEN|_API_KEY", name):
        del os.environ[name]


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
def phantom(tmp_path_factory):
    from connectomebench.phantom import write_phantom

    folder = tmp_path_factory.mktemp("phantom") / "data"
    write_phantom(folder, seed=1, shape_zyx=(130, 160, 160), per_class=3)
    return folder


@pytest.fixture(scope="session")
def drawn(phantom):
    cli("render", write_study(phantom, TINY), "--out", phantom)
    return phantom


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
