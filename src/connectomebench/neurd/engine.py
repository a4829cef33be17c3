"""Runs the adapter in containers, through the Docker SDK."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import Any

from connectomebench.core import machine
from connectomebench.core.errors import UnavailableError
from connectomebench.core.files import digest, write_json
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.neurd.settings import Neurd
from connectomebench.telemetry.probes import container_usage
from connectomebench.telemetry.watch import watching

IMAGE, VENDOR_IMAGE = "connectomebench-neurd", "celiib/neurd:v2"
ADAPTER = Path(str(getattr(find_spec("neurd_baseline"), "origin", ""))).with_name("adapter.py")
"""Mounted into NEURD's container, and never imported."""
LABEL = "connectomebench.neurd"
LEAST_MEMORY_GB, MOST_MEMORY_GB, ENGINE_SHARE = 16, 64, 0.85
DISK_GB_PER_SEGMENT = 2
CHECK_S, POLL_S = 300, 0.25
KILLED = 137
# On busy cores, MeshLab's threads would spend most of their time spinning while they wait.
ENVIRONMENT = {"USER": "neurd", "OMP_WAIT_POLICY": "passive", "MPLBACKEND": "Agg"}


@dataclass(frozen=True)
class ContainerRun:
    status: str
    detail: str = ""
    points_nm: list[tuple[float, float, float]] = field(default_factory=list)
    had_named_product: bool | None = None
    timings: dict[str, float] = field(default_factory=dict)


class DockerEngine:
    def __init__(self, workspace: Workspace, settings: Neurd) -> None:
        if missing := machine.missing_extra("neurd", "docker"):
            raise UnavailableError(f"NEURD {missing}")
        import docker

        self._workspace, self._settings, self.stopping = workspace, settings, Event()
        self._label = digest(str(workspace.work))
        try:
            self._client: Any = docker.from_env()
            self._info, self.image = self._client.info(), self._client.images.get(IMAGE)
        except docker.errors.ImageNotFound:
            raise UnavailableError(f"the image {IMAGE} has not been built: make baseline-neurd builds it") from None
        except (docker.errors.DockerException, OSError) as error:
            raise UnavailableError(f"no Docker engine answers ({error}): start one, or set DOCKER_HOST") from None

    @property
    def layers(self) -> list[str]:
        """What is in the image. Its id can change with a rebuild that changes nothing."""
        return list(self.image.attrs["RootFS"]["Layers"])

    @cached_property
    def memory_gb(self) -> float:
        has, settings = self._info["MemTotal"] / 1e9, self._settings
        each: float = settings.memory_gb or min(MOST_MEMORY_GB, has * ENGINE_SHARE / settings.parallel)
        if (needed := (settings.memory_gb or LEAST_MEMORY_GB) * settings.parallel) > has:
            raise UnavailableError(
                f"NEURD needs {needed:.0f} GB of memory for {settings.parallel} at once, and Docker has {has:.0f} GB: "
                "use a larger machine, or lower memory_gb or parallel in the study's [neurd] table"
            )
        return each

    def check(self) -> str:
        """Refuses what cannot work. Returns why this is not the real NEURD, if it is not."""
        if self._info["Architecture"] != "x86_64":
            raise UnavailableError(
                f"NEURD's image runs on x86-64 only, and this engine is {self._info['Architecture']}"
            )
        _ = self.memory_gb
        with self._container("check", {}) as container:
            self._wait(container, CHECK_S)
            said = container.logs(stderr=False).decode(errors="replace")
            try:
                found = json.loads(said.splitlines()[-1])
            except (ValueError, IndexError):
                raise UnavailableError(f"the check in {IMAGE} did not finish: {_last_words(container)}") from None
        if found["problems"]:
            raise UnavailableError(f"NEURD does not work in the image {IMAGE}: {'; '.join(found['problems'])}")
        base = self.image.labels.get("base")
        return str(found["stand_in"] or ("" if base == VENDOR_IMAGE else f"an image built on {base}"))

    def make_room(self, segments: int) -> None:
        for orphan in self._client.containers.list(all=True, filters={"label": f"{LABEL}={self._label}"}):
            orphan.remove(force=True)  # Left by a run that was killed.
        if (free := shutil.disk_usage(self._workspace.work).free / 1e9) < (needed := segments * DISK_GB_PER_SEGMENT):
            raise UnavailableError(
                f"NEURD needs about {needed} GB of disk, and {self._workspace.work} has {free:.0f} GB free"
            )

    def run(self, job: dict[str, Any], folder: Path, inputs: Path | None) -> ContainerRun:
        """`folder` keeps the caches and logs. NEURD litters its working folder, so each segment has its own."""
        seconds, started = self._settings.hours * 3600, time.monotonic()
        shutil.rmtree(folder / "scratch", ignore_errors=True)
        (folder / "scratch").mkdir(parents=True)
        (folder / "result.json").unlink(missing_ok=True)
        write_json(folder / "job.json", job | {"seconds": seconds})
        volumes = {folder: ("/job", False)} | ({inputs: ("/inputs", True)} if inputs else {})
        with self._container("/job/job.json", volumes, "/job/scratch") as container:

            def probe() -> Any:
                return container_usage(container.stats(stream=False))

            with watching(self._workspace.telemetry, f"neurd-{job['segment']}", probe) as tally:
                ended = self._wait(container, seconds)
                outcome = read_record(folder / "result.json", ContainerRun) or self._failure(container, ended, started)
                tally.done, tally.failed = int(outcome.status == "ok"), int(outcome.status != "ok")
            (folder / "output.txt").write_bytes(container.logs(tail=5000))
        shutil.rmtree(folder / "scratch", ignore_errors=True)
        return outcome

    def _failure(self, container: Any, ended: bool, started: float) -> ContainerRun:
        state, timings = container.attrs["State"], {"total": round(time.monotonic() - started, 2)}
        if not ended:
            return ContainerRun("timed out", f"the limit was {self._settings.hours:g} h: raise hours", timings=timings)
        if state["OOMKilled"] or state["ExitCode"] == KILLED:
            status = "out of memory" if state["OOMKilled"] else "killed"
            return ContainerRun(status, f"its memory limit was {self.memory_gb:.3g} GB", timings=timings)
        return ContainerRun("crashed", f"exit code {state['ExitCode']}: {_last_words(container)}", timings=timings)

    def _wait(self, container: Any, seconds: float) -> bool:
        """Whether it ended in time."""
        deadline = time.monotonic() + seconds
        while container.status != "exited" and time.monotonic() < deadline:
            if self.stopping.wait(POLL_S):
                raise KeyboardInterrupt
            container.reload()
        return bool(container.status == "exited")

    @contextmanager
    def _container(self, argument: str, volumes: dict[Path, tuple[str, bool]], folder: str = "/tmp") -> Iterator[Any]:
        from docker.errors import APIError
        from docker.types import DeviceRequest, Mount

        is_rootless = any("rootless" in option for option in self._info["SecurityOptions"] or ())
        mounts = volumes | {ADAPTER: ("/adapter.py", True)}
        container = self._client.containers.create(
            self.image.id,
            entrypoint=["python3", "-u", "/adapter.py", argument],  # The vendor's own starts JupyterLab.
            mounts=[Mount(target, str(source), "bind", read_only) for source, (target, read_only) in mounts.items()],
            working_dir=folder,
            environment=ENVIRONMENT | {"HOME": folder},
            user="0:0" if is_rootless else f"{os.getuid()}:{os.getgid()}",
            network_mode="none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges", "label=disable"],
            init=True,
            mem_limit=int(self.memory_gb * 1e9),
            memswap_limit=int(self.memory_gb * 1e9),
            device_requests=[DeviceRequest(count=-1, capabilities=[["gpu"]])] if self._settings.gpu else [],
            labels={LABEL: self._label},
        )
        try:
            container.start()
            yield container
        except APIError as error:
            raise UnavailableError(f"Docker cannot run {IMAGE}: {error.explanation}") from None
        finally:
            with suppress(APIError):
                container.remove(force=True)


def _last_words(container: Any) -> str:
    return str(container.logs(tail=3).decode(errors="replace").strip()[-300:])
