from pathlib import Path


def soma_indentification(mesh, verbose):
    Path("Poisson_temp").mkdir()
    return {"soma_meshes": [mesh]}
