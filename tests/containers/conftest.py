import subprocess

import pytest
from support import need


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "containers":
            item.add_marker("containers")


@pytest.fixture(scope="session", autouse=True)
def engine():
    import docker

    need(
        subprocess.run("docker version && docker compose version", shell=True, capture_output=True).returncode == 0,
        "no Docker engine answers",
    )
    return docker.from_env()


@pytest.fixture
def build():
    def image(tag, folder):
        subprocess.run(["docker", "build", "--quiet", "--network=host", "--tag", tag, folder], check=True)
        return tag

    return image
