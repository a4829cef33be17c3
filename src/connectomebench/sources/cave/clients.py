"""caveclient and cloud-volume, each set up on first use, so that a run from the cache needs neither."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any

from connectomebench.core import machine
from connectomebench.core.errors import UnavailableError
from connectomebench.sources.cave.transport import ask, cave_token, guard_requests


class Clients:
    def __init__(self, server: str, datastack: str, folder: Path) -> None:
        if missing := machine.missing_extra("cave", "caveclient", "cloudvolume"):
            raise UnavailableError(f"CAVE {missing}")
        self._server, self._datastack, self._token = server.rstrip("/"), datastack, cave_token(server)
        self._made: dict[str, Any] = {}
        self._lock = RLock()
        # Importing cloud-volume would otherwise make folders among the user's settings.
        os.environ.update(CLOUD_VOLUME_DIR=str(folder / "settings"), CLOUD_FILES_DIR=str(folder / "settings"))
        guard_requests()

    @property
    def cave(self) -> Any:
        from caveclient import CAVEclient

        options = {"auth_token": self._token, "write_server_cache": False, "max_retries": 0}
        return self._once("cave", lambda: CAVEclient(self._datastack, server_address=self._server, **options))

    @property
    def graph(self) -> Any:
        return self._once("graph", lambda: self.cave.chunkedgraph)

    @property
    def tables(self) -> Any:
        from caveclient import materializationengine

        materializationengine.deserialize_query_response = _whole_ids
        return self._once("tables", lambda: self.cave.materialize)

    def version_record(self, version: int | None) -> Any:
        """Unparsed, since caveclient fails on a time that is a whole second, and on a version that never expires."""
        from caveclient.base import handle_response

        tables = self.tables
        place = tables.default_url_mapping | {"datastack_name": self._datastack, "version": version}
        return handle_response(tables.session.get(tables._endpoints["version_metadata"].format_map(place)))

    @property
    def volume(self) -> Any:
        """A chunk that is missing, or forbidden, is an error and never zeros."""
        from cloudvolume import CloudVolume

        options = {"secrets": {"token": self._token}, "use_https": True, "progress": False, "fill_missing": False}
        return self._once("volume", lambda: CloudVolume(self.cave.info.segmentation_source(), **options))

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        with self._lock:
            if name not in self._made:
                self._made[name] = ask(make)
            return self._made[name]


def _whole_ids(response: Any) -> Any:
    """Reads a table as caveclient does, except that one null does not round a column of ids to floats."""
    import pyarrow

    with pyarrow.ipc.open_stream(response.content) as reader:
        return reader.read_pandas(integer_object_nulls=True)


clients_of = cache(Clients)
