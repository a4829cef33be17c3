"""As the real wrappers do, each filter starts meshlabserver under xvfb, and reads the mesh that it wrote."""

import subprocess
from pathlib import Path
from types import SimpleNamespace


class _Filter:
    def __init__(self, temp_folder, overwrite, **settings):
        self.folder = Path(temp_folder)
        self.folder.mkdir(exist_ok=True)

    def __call__(self, *, vertices, faces, segment_id, return_mesh):
        name, output = type(self).__name__, self.folder / "outcome"
        done = subprocess.run(["xvfb-run", "-a", "meshlabserver", name, output], capture_output=True)
        if done.returncode:
            raise Exception(f"meshlab script failed with output:{done.stdout.decode()}")
        kept = self.kept(vertices, faces)
        outcomes = {"right": kept, "idle": faces, "corrupt": kept + len(vertices)}
        return SimpleNamespace(vertices=vertices, faces=outcomes[output.read_text().strip()]), output

    def kept(self, vertices, faces):
        return faces[::4]


class Decimator(_Filter):
    pass


class Poisson(_Filter):
    pass


class FillHoles(_Filter):
    pass


class Interior(_Filter):
    def kept(self, vertices, faces):
        distances = (vertices**2).sum(axis=1)
        return faces[(distances < distances.mean())[faces].all(axis=1)]
