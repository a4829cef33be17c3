import shutil

import pytest
from standins.published import write_copy
from support import api_study, cli


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    write_copy(folder / "copy")
    cli("prep", api_study(folder), "--out", folder)
    return folder


@pytest.fixture
def folder(prepared, tmp_path):
    """A prepared copy of the published stand-in, whose pictures are small."""
    return shutil.copytree(prepared, tmp_path / "lab")
