"""Reads and writes PLY, OBJ, STL, OFF and glTF files."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import replacing
from connectomebench.core.geometry import Mesh

MAX_MESH_BYTES = 4 * 10**9
SUFFIXES = (".ply", ".obj", ".stl", ".off", ".glb", ".gltf")
HEADER_BYTES = 10_000
FACE_COUNTS = {".ply": rb"^element face (\d+)", ".off": rb"^(?:OFF)?\s*\d+[ \t]+(\d+)[ \t]+\d+\s*$"}


def check_mesh_file(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise BadInputError(f"{path} is no known kind of mesh; save it as {', '.join(SUFFIXES)}")
    if not path.is_file():
        raise BadInputError(f"the mesh {path} does not exist; paths start at the table's folder")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise BadInputError(f"the mesh {path} is over {MAX_MESH_BYTES // 10**9} GB; decimate it")


def read_mesh(path: Path, nm_per_unit: float = 1.0) -> Mesh:
    try:
        vertices, faces = _read_obj(path) if path.suffix.lower() == ".obj" else _read_other(path)
        mesh = Mesh.of(np.asarray(vertices, float) * nm_per_unit, faces)
    except MemoryError:
        raise
    except Exception as error:  # Each format has errors of its own for a damaged file.
        mixed = ", or is binary and mixes triangles with other polygons" if path.suffix.lower() == ".ply" else ""
        raise BadInputError(
            f"the mesh {path} is empty or cut short{mixed} ({error}); export it again, as triangles"
        ) from None
    if len(mesh.faces) < (declared := _declared_faces(path)):
        raise BadInputError(f"the mesh {path} is cut short, at {len(mesh.faces)} of {declared} faces; copy it again")
    if not np.isfinite(mesh.vertices_nm).all():
        raise BadInputError(f"the mesh {path} has coordinates that are not numbers; export it again")
    if mesh.is_empty or mesh.area_nm2 == 0:
        raise BadInputError(f"the mesh {path} is empty; export it again or delete the row")
    return mesh


def _read_obj(path: Path) -> tuple[ArrayLike, ArrayLike]:
    """With VTK, since trimesh misreads indices that count back from the last vertex."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkLogger
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkIOGeometry import vtkOBJReader

    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    reader, triangles = vtkOBJReader(), vtkTriangleFilter()
    reader.SetFileName(str(path))
    if not reader.Update() or not reader.GetOutput().GetNumberOfPolys():
        raise ValueError("no faces can be read")
    triangles.SetInputData(reader.GetOutput())
    triangles.Update()
    surface = triangles.GetOutput()
    return vtk_to_numpy(surface.GetPoints().GetData()).copy(), vtk_to_numpy(
        surface.GetPolys().GetConnectivityArray()
    ).copy()


def _read_other(path: Path) -> tuple[ArrayLike, ArrayLike]:
    """With trimesh, since VTK makes up the rest of a file that is cut short."""
    import trimesh

    # STL repeats each vertex for every face, and would be shaded flat unless those are merged.
    loaded = trimesh.load_mesh(path, process=path.suffix.lower() == ".stl", skip_materials=True)
    return loaded.vertices, loaded.faces


def _declared_faces(path: Path) -> int:
    """0 for a format that does not say."""
    with path.open("rb") as file:
        pattern = FACE_COUNTS.get(path.suffix.lower())
        match = pattern and re.search(pattern, file.read(HEADER_BYTES), re.MULTILINE)
    return int(match[1]) if match else 0


def write_mesh(path: Path, mesh: Mesh) -> None:
    import trimesh

    with replacing(path) as draft:
        trimesh.Trimesh(mesh.vertices_nm, mesh.faces, process=False).export(draft)
