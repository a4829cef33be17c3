"""Reads and writes PLY, OBJ, STL and OFF files."""

from pathlib import Path

import numpy as np

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import replacing
from connectomebench.core.geometry import Mesh

MAX_MESH_BYTES = 4 * 10**9
SUFFIXES = (".ply", ".obj", ".stl", ".off")


def check_mesh_file(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise BadInputError(f"{path} is no known kind of mesh; save it as {', '.join(SUFFIXES)}")
    if not path.is_file():
        raise BadInputError(f"the mesh {path} does not exist; paths start at the table's folder")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise BadInputError(f"the mesh {path} is over {MAX_MESH_BYTES // 10**9} GB; decimate it")


def read_mesh(path: Path, nm_per_unit: float = 1.0) -> Mesh:
    import trimesh

    try:
        # STL repeats each vertex for every face, and would be shaded flat unless those are merged.
        loaded = trimesh.load_mesh(path, process=path.suffix.lower() == ".stl", skip_materials=True)
        mesh = Mesh.of(np.asarray(loaded.vertices) * nm_per_unit, loaded.faces)
    except MemoryError:
        raise
    except Exception as error:  # Each format has errors of its own for a damaged file.
        raise BadInputError(f"the mesh {path} is empty or damaged ({error}); export it again") from None
    if not np.isfinite(mesh.vertices_nm).all():
        raise BadInputError(f"the mesh {path} has coordinates that are not numbers; export it again")
    if mesh.is_empty or mesh.area_nm2 == 0:
        raise BadInputError(f"the mesh {path} is empty; export it again or delete the row")
    return mesh


def write_mesh(path: Path, mesh: Mesh) -> None:
    import trimesh

    with replacing(path) as draft:
        trimesh.Trimesh(mesh.vertices_nm, mesh.faces, process=False).export(draft)
