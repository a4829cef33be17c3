"""As the real wrappers do, each filter starts meshlabserver under xvfb, and reads the mesh that it wrote."""

import subprocess
from pathlib import Path
from types import SimpleNamespace


class _Filter:
    def __init__(self, temp_folder, overwrite, **settings):
        self.folder = Path(temp_folder)
        self.folder.mkdir(exist_ok=True)

    def __call__(self, *, vertices, faces, segment_id, return_mesh):
        name, output = type(self).__name__, self.folder / "faces"
        done = subprocess.run(["xvfb-run", "-a", "meshlabserver", name, str(len(faces)), output], capture_output=True)
        if done.returncode:
            raise Exception(f"meshlab script failed with output:{done.stdout.decode()}")
        return SimpleNamespace(faces=range(int(output.read_text()))), output


class Decimator(_Filter):
    pass


class Poisson(_Filter):
    pass


class FillHoles(_Filter):
    pass
