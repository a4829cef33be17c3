"""The name under which a solver's replies are stored."""

from pathlib import Path

from connectomebench.core.files import digest
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.cells import Cell


def identity_of(cell: Cell, workspace: Workspace) -> str:
    """A local model or weights file counts by its content: it may move, and may be trained further in place."""
    solver = cell.solver
    if solver.reads_features:  # They can change while the pictures do not.
        names = (cell.dataset.name, *cell.training_datasets)
        return digest(solver.identity, {n: f.content for n, f in workspace.features.by_dataset.items() if n in names})
    folder = workspace.study.folder
    keys = {name: _content(folder / Path(name).expanduser(), workspace) for name in solver.model_paths()}
    if not keys:
        return solver.identity
    pathless = {field: keys[value] for field, value in solver if isinstance(value, str) and value in keys}
    return digest(solver.model_copy(update=pathless).identity, list(keys.values()))


def _content(path: Path, workspace: Workspace) -> str:
    """Once it is deleted, the content that it last had, so that its replies stay in the report."""
    note = digest("content", str(path))
    if not path.exists():
        return workspace.cache.get(note) or note
    found = (file.relative_to(path) for file in [path, *path.rglob("*")] if file.is_file())
    visible = sorted(name for name in found if not any(part.startswith(".") for part in name.parts))
    key = digest([(name.as_posix(), workspace.file_hash(path / name)) for name in visible])
    workspace.cache.put([(note, key)])
    return key
