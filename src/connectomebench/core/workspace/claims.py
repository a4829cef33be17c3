"""Keeps a site from being open before two reviewers, or two servers of one agent, at once."""

import fcntl
from collections.abc import Sequence
from typing import IO

from connectomebench.core.workspace import Workspace


def claim(workspace: Workspace, group: str, names: Sequence[str]) -> IO[str] | None:
    """None if another has it. It lasts until the file is closed, or its process ends, however it ends."""
    folder = workspace.scratch("claims", group)
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / "-".join(names)).open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
