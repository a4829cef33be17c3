"""Keeps an edit from being open before two reviewers at once."""

import fcntl
from typing import IO

from connectomebench.core.workspace import Workspace
from connectomebench.proofread.edits.pairs import Pair


def claim(workspace: Workspace, dataset: str, pair: Pair) -> IO[str] | None:
    """None if another has it. It lasts until the file is closed, or its process ends, however it ends."""
    folder = workspace.scratch("claims", dataset)
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / "-".join(pair)).open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
