"""Meshes, stored once each under the key of their content."""

import io
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from connectomebench.core.errors import BenchError
from connectomebench.core.files import digest_bytes, write
from connectomebench.core.geometry import Mesh
from connectomebench.core.records import Scene
from connectomebench.core.workspace.cached_files import path_by_key


@dataclass(frozen=True)
class MeshStore:
    folder: Path

    def add(self, mesh: Mesh) -> str:
        buffer = io.BytesIO()
        np.save(buffer, mesh.vertices_nm)
        np.save(buffer, mesh.faces)
        key = digest_bytes(buffer.getvalue())
        if not self.has(key):
            write(self._path(key), buffer.getvalue())
        return key

    def has(self, key: str) -> bool:
        return self._path(key).exists()

    def in_view(self, scene: Scene) -> tuple[Mesh, ...]:
        """A scene's meshes, cropped, with the origin at the middle of the box."""
        to_origin = np.negative(scene.box.center_nm)
        return tuple(_load(self._path(key)).crop(scene.box).moved(to_origin) for key in scene.meshes)

    def _path(self, key: str) -> Path:
        return path_by_key(self.folder, key, ".mesh")


# Scenes are drawn in the order of their blue mesh, so a few slots are enough to load each of those once.
@lru_cache(maxsize=4)
def _load(path: Path) -> Mesh:
    data = path.read_bytes() if path.exists() else b""
    if digest_bytes(data) != path.stem:
        path.unlink(missing_ok=True)
        raise BenchError(f"{path} was damaged or missing; run the same command again to make it anew")
    buffer = io.BytesIO(data)
    return Mesh(np.load(buffer), np.load(buffer))
