"""A Neuroglancer page on loopback. Its address and its zoom outlast a restart."""

import json
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import neuroglancer

from connectomebench.core.errors import BenchError
from connectomebench.core.files import digest, replacing
from connectomebench.core.workspace import Workspace
from connectomebench.volumes.states import Json

VIEW = ("layout", "crossSectionScale", "projectionScale", "projectionOrientation", "showSlices", "showAxisLines")
"""What is the user's to set, in a state."""
_SERVED: list["Page"] = []
"""Neuroglancer's server holds only weak references."""


@contextmanager
def serving(port: int) -> Iterator[None]:
    """For the pages that are made within it."""
    neuroglancer.set_server_bind_address("127.0.0.1", port)
    try:
        neuroglancer.server.start()
    except OSError as error:
        raise BenchError(
            f"cannot listen on port {port} ({error.strerror}); choose another with PORT or --port"
        ) from None
    try:
        yield
    finally:
        neuroglancer.stop()
        _SERVED.clear()


class Page:
    def __init__(self, workspace: Workspace, *purpose: str) -> None:
        """Each user has a secret address for each purpose, so an old tab never decides under another's name."""
        self._file = workspace.scratch(f"page-{digest(os.getuid(), purpose)}.json")
        kept = _read_private(self._file)
        self._view: Json = kept.get("view", {})
        self._viewer = neuroglancer.Viewer(token=kept.get("token") or secrets.token_hex(20))
        self._viewer.shared_state.add_changed_callback(lambda: self._keep(self._viewer.shared_state.raw_state))
        self._save()
        _SERVED.append(self)

    @property
    def url(self) -> str:
        return str(self._viewer.get_viewer_url())

    def show(self, state: Json) -> None:
        """The state's own view counts only the first time."""
        shown = {key: value for key, value in state.items() if key not in VIEW} | self._view if self._view else state
        self._viewer.set_state(neuroglancer.ViewerState(shown))

    def tell(self, lines: Iterable[str]) -> None:
        with self._viewer.config_state.txn(overwrite=True) as config:
            config.status_messages = {f"line {number}": line for number, line in enumerate(lines)}

    def listen(self, keys: Iterable[str], take: Callable[[str, str], None]) -> None:
        """`take` gets the key, and the title of the state that was on the screen. The server waits for it."""

        def pressed(key: str, action: Any) -> None:
            self._keep(action.viewer_state.to_json())  # The page itself tells of a new zoom only after a delay.
            take(key, action.viewer_state.title)

        neuroglancer.set_static_content_source(source=_WithKeys())
        for key in keys:
            self._viewer.actions.add(key, lambda action, key=key: pressed(key, action))

    def _keep(self, state: Mapping[str, Any]) -> None:
        if (view := {key: state[key] for key in VIEW if key in state}) != self._view:
            self._view = view
            with suppress(OSError):  # A zoom is not worth a message.
                self._save()

    def _save(self) -> None:
        with replacing(self._file) as draft:
            draft.touch(mode=0o600)
            draft.write_text(json.dumps({"token": self._viewer.token, "view": self._view}))


def _read_private(path: Path) -> Json:
    """Empty unless the file is whole, and nobody else can have read or written it."""
    with suppress(OSError, ValueError), path.open() as file:
        state = os.fstat(file.fileno())
        if state.st_uid == os.getuid() and not state.st_mode & 0o077:
            return dict(json.load(file))
    return {}


class _WithKeys(neuroglancer.static.ImportlibResourcesContentSource):  # type: ignore[misc]
    def get_content(self, name: str) -> bytes:
        content: bytes = super().get_content(name)
        if name != "index.html":
            return content
        script = files(__package__).joinpath("keys.js").read_bytes()
        return content.replace(b"</head>", b'<script type="module">%b</script></head>' % script)
