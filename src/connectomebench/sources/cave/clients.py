"""caveclient and cloud-volume, each set up on first use, so that a run from the cache needs neither."""

import io
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

from connectomebench.core import machine
from connectomebench.core.errors import UnavailableError
from connectomebench.sources.cave.transport import CONNECT_S, ask, cave_token, check_access


class Clients:
    def __init__(self, server: str, datastack: str, folder: Path) -> None:
        if missing := machine.missing_extra("cave", "caveclient", "cloudvolume"):
            raise UnavailableError(f"CAVE {missing}")
        self._server, self._datastack, self._token = server.rstrip("/"), datastack, cave_token(server)
        self._made: dict[str, Any] = {}
        self._lock = Lock()
        # Importing cloud-volume would otherwise make folders among the user's settings.
        os.environ.update(CLOUD_VOLUME_DIR=str(folder / "settings"), CLOUD_FILES_DIR=str(folder / "settings"))

    @property
    def cave(self) -> Any:
        return self._once("cave", self._connect)

    @property
    def graph(self) -> Any:
        cave = self.cave
        return self._once("graph", lambda: _hooked(cave.chunkedgraph, check_access))

    @property
    def tables(self) -> Any:
        cave = self.cave
        return self._once("tables", lambda: _hooked(cave.materialize, check_access, _with_whole_ids))

    def version_record(self, version: int | None) -> Any:
        """Unparsed, since caveclient fails on a time that is a whole second, and on a version that never expires."""
        from caveclient.base import handle_response
        from caveclient.endpoints import materialization_api_versions

        tables = self.tables
        place = tables.default_url_mapping | {"datastack_name": self._datastack, "version": version}
        url = materialization_api_versions[tables.api_version]["version_metadata"].format_map(place)
        return ask(lambda: handle_response(tables.session.get(url)))

    @property
    def volume(self) -> Any:
        """A chunk that is missing, or forbidden, is an error and never zeros."""
        from cloudvolume import CloudVolume

        cave = self.cave
        options = {"secrets": {"token": self._token}, "use_https": True, "progress": False, "fill_missing": False}
        return self._once("volume", lambda: CloudVolume(cave.info.segmentation_source(), **options))

    def _connect(self) -> Any:
        import requests
        from caveclient import CAVEclient

        # Making a client sends requests before its session can get a hook, so the first is our own.
        url = f"{self._server}/info/api/v2/datastack/full/{self._datastack}"
        check_access(requests.get(url, headers={"Authorization": f"Bearer {self._token}"}, timeout=(CONNECT_S, None)))
        options = {"auth_token": self._token, "write_server_cache": False, "max_retries": 0}
        cave = CAVEclient(self._datastack, server_address=self._server, **options)
        _hooked(cave.info, check_access)
        return cave

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        with self._lock:
            if name not in self._made:
                self._made[name] = ask(make)
            return self._made[name]


def _hooked(client: Any, *hooks: Callable[..., Any]) -> Any:
    client.session.hooks["response"] = list(hooks)
    return client


def _with_whole_ids(response: Any, **_: object) -> Any:
    """Marks a table's integers as nullable. Otherwise one null makes caveclient round a column of ids to floats."""
    import pandas as pd
    import pyarrow as pa
    from requests import Response

    if not response.ok or response.headers.get("Content-Type") != "data.arrow":
        return response
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    table = pa.Table.from_pandas(pa.ipc.open_stream(response.content).read_pandas(types_mapper=nullable.get))
    marked: Any = Response()
    marked.status_code = response.status_code
    marked.headers = response.headers
    marked.raw = io.BytesIO()
    with pa.ipc.new_stream(marked.raw, table.schema) as writer:
        writer.write_table(table)
    marked.raw.seek(0)
    return marked


clients_of = cache(Clients)
