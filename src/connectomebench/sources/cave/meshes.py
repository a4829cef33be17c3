"""A root's mesh, fragment by fragment. cloud-volume's own assembly passes over missing fragments in silence."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from connectomebench.core.geometry import Box, Mesh
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.transport import CONNECTIONS, ask
from connectomebench.sources.segmentation import DamagedError, LeftOutError

IN_SHARD = re.compile(r"~(\d+/[\d-]+\.shard):(\d+):(\d+)")
CHUNK_LAYER = 2
FRAGMENTS_AT_ONCE = 32


def fetch_mesh(stack: Datastack, root: int, box: Box | None = None) -> Mesh:
    """With a box, the mesh may be empty. PyChunkedGraph 1.x ignores the box, so fragments are cropped one by one."""
    corners = stack.voxels(box) if box else None
    names = sorted(stack.downloads.remember(partial(_manifest, stack, root, corners), "manifest", root, corners))
    if not names and not box:
        raise LeftOutError("a segment has no mesh")
    parts = [mesh.crop(box) if box else mesh for mesh in _fragments(stack, names)]
    return _welded(Mesh.joined([Mesh.of([], []), *parts]))


def _fragments(stack: Datastack, names: list[str]) -> Iterator[Mesh]:
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        for start in range(0, len(names), FRAGMENTS_AT_ONCE):
            yield from threads.map(partial(_fragment, stack), names[start : start + FRAGMENTS_AT_ONCE])


def _fragment(stack: Datastack, name: str) -> Mesh:
    if kept := stack.downloads.get("fragment", name):
        return _decoded(name, kept)
    if not (data := _download(stack, name)):
        raise DamagedError(f"the mesh fragment {name} is missing or forbidden")
    mesh = _decoded(name, data)  # First, so that nothing unusable is kept.
    stack.downloads.put(data, "fragment", name)
    return mesh


def _manifest(stack: Datastack, root: int, corners: tuple[list[int], list[int]] | None) -> list[str]:
    source = stack.clients.volume.mesh
    from cloudvolume import Bbox

    level, bounds = (CHUNK_LAYER, Bbox(*corners)) if corners else (root >> 56, None)
    return list(filter(None, ask(partial(source.fetch_manifest, root, level=level, bbox=bounds))["fragments"]))


def _download(stack: Datastack, name: str) -> bytes | None:
    volume = stack.clients.volume
    from cloudfiles import CloudFiles

    layout = volume.mesh.meta
    wanted: dict[str, Any] = {"path": f"{layout.unsharded_mesh_dir}/{name}" if layout.is_sharded() else name}
    if match := IN_SHARD.fullmatch(name):
        start = int(match[2])
        wanted = {"path": f"{layout.sharded_mesh_dir}/{match[1]}", "start": start, "end": start + int(match[3])}
    files = CloudFiles(volume.meta.join(volume.meta.cloudpath, layout.mesh_path), num_threads=0, progress=False)
    data: bytes | None = ask(partial(files.get, [wanted]))[0]["content"]
    return data


def _decoded(name: str, data: bytes) -> Mesh:
    import DracoPy

    try:
        draco = DracoPy.decode(data)
    except (DracoPy.FileTypeException, ValueError):
        raise DamagedError(f"the mesh fragment {name} is damaged") from None
    faces = np.asarray(getattr(draco, "faces", []), np.int32)
    return Mesh(np.asarray(draco.points, np.float32).reshape(-1, 3), faces.reshape(-1, 3))


def _welded(mesh: Mesh) -> Mesh:
    """Fragments repeat the vertices on their borders, which would show as seams and count twice."""
    order = np.lexsort(mesh.vertices_nm.T)
    vertices = mesh.vertices_nm[order]
    is_new = np.concatenate([[True], (vertices[1:] != vertices[:-1]).any(axis=1)])[: len(order)]
    renumbered = np.empty(len(order), np.int32)
    renumbered[order] = is_new.cumsum() - 1
    return Mesh(vertices[is_new], renumbered[mesh.faces])
