"""Each scene's three PNG files, and a receipt that is written last and proves them whole."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from connectomebench.core.errors import BenchError
from connectomebench.core.files import digest_bytes, write, write_json
from connectomebench.core.records import VIEWS, Scene


@dataclass(frozen=True)
class PictureStore:
    folder: Path

    def add(self, scene: Scene, pngs: Sequence[bytes]) -> None:
        for view, png in zip(VIEWS, pngs, strict=True):
            write(self.path(scene, view), png)
        write_json(Path(f"{self._stem(scene)}.json"), [(digest_bytes(png), len(png)) for png in pngs])

    def find(self, scene: Scene) -> tuple[str, ...]:
        """The content key of each view, or nothing if one is missing or cut short."""
        stem = self._stem(scene)
        try:
            keys, sizes = zip(*json.loads(Path(f"{stem}.json").read_bytes()), strict=True)
            found = tuple(Path(f"{stem}-{view}.png").stat().st_size for view in VIEWS)
        except (FileNotFoundError, ValueError):
            return ()
        return keys if found == sizes else ()

    def read(self, scene: Scene, view: str, key: str) -> bytes:
        path = self.path(scene, view)
        png = path.read_bytes()
        if digest_bytes(png) != key:
            path.unlink()
            raise BenchError(f"{path} was damaged; run the same command again to make it anew")
        return png

    def content(self, scene: Scene) -> str:
        """For finished pictures: the key of their pixels, however a library packed them."""
        from PIL import Image

        pixels = []
        for view in VIEWS:
            with Image.open(self.path(scene, view)) as image:
                pixels.append(image.tobytes())
        return digest_bytes(b"".join(pixels))

    def path(self, scene: Scene, view: str) -> Path:
        return Path(f"{self._stem(scene)}-{view}.png")

    def stem(self, scene: Scene) -> str:
        """Within the folder."""
        key = scene.key
        return f"{key[:2]}/{key}"

    def _stem(self, scene: Scene) -> str:
        return f"{self.folder}/{self.stem(scene)}"
