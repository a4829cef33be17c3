import os
from pathlib import Path

from datasci_tools.pipeline import StageProducts


def soma_indentification(mesh, verbose, soma_size_threshold=0):
    """The real threshold counts a soma's faces. This one counts the mesh's."""
    assert os.environ["OMP_WAIT_POLICY"] == "passive", "MeshLab would spin"
    Path("Poisson_temp").mkdir()
    return StageProducts(soma_meshes=[mesh] if len(mesh.faces) >= soma_size_threshold else [])
