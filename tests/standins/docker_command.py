"""Stands in for the `docker` command. A service runs as a plain process, with only what its container would have:
the packages of its image's lock files, and the variables that compose.yaml passes on. Files are not hidden from it.

DOCKER_HOME is its folder, where `log` gets a line for each service. With HAS_TOOLKIT, `--gpus all` works.
"""

import os
import re
import subprocess
import sys
from importlib.metadata import distributions
from itertools import pairwise
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
MAIN = "from connectomebench.cli import main; main()"


def locks_of(target):
    """Those that the Dockerfile installs in this target, and in what it is built from."""
    stages = re.findall(r"FROM (\S+) AS (\S+)\n((?:.+\n)*)", (ROOT / "docker/Dockerfile").read_text())
    for parent, name, steps in stages:
        if name == target:
            return [*locks_of(parent), *re.findall(r"pip-add (\w+)", steps)]
    return []


def packages(target, home):
    """A folder of links to the image's packages."""
    if not (folder := home / target).exists():
        folder.mkdir()
        pins = "".join((ROOT / f"docker/locks/{lock}.txt").read_text() for lock in locks_of(target))
        names = {"connectomebench", *re.findall(r"^([\w.-]+)==", pins, re.MULTILINE)}
        for package in distributions():
            if re.sub(r"[_.]", "-", package.name.lower()) in names:
                tops = {line.split(",")[0].split("/")[0] for line in package.read_text("RECORD").splitlines()}
                for top in tops - {"..", *os.listdir(folder)}:  # noqa: PTH208
                    (folder / top).symlink_to(package.locate_file(top))
    return folder


def run_service(words, home):
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    start = next(n for n, word in enumerate(words) if word in services)
    service = services[words[start]]
    with (home / "log").open("a") as log:
        print(words[start], *(word for word in words[:start] if word.endswith(".yaml")), file=log)
    passed = {name: os.environ.get(name) if value is None else value for name, value in service["environment"].items()}
    for flag, setting in pairwise(words[:start]):
        if flag == "--env":
            name, _, value = setting.partition("=")
            passed[name] = value or os.environ.get(name)
    if "HF_HUB_CACHE" in passed:
        passed["HF_HUB_CACHE"] = os.environ["MODELS"]  # What is mounted there.
    path = f"{ROOT}/src:{ROOT}/baselines:{packages(service['build']['target'], home)}"
    environment = {name: value for name, value in passed.items() if value} | {"PYTHONPATH": path, "LANG": "C.UTF-8"}
    return subprocess.call([sys.executable, "-S", "-c", MAIN, *words[start + 1 :]], env=environment)


def main(words):
    if words[0] == "image":
        print(os.environ["SOURCES"])  # So nothing is built.
    elif words[0] == "run" and "--gpus" in words and not os.environ.get("HAS_TOOLKIT"):
        return 'could not select device driver "" with capabilities: [[gpu]]'
    elif words[0] == "compose" and "run" in words:
        return run_service(words, Path(os.environ["DOCKER_HOME"]))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
