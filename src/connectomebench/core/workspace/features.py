"""Figures of each scene's site, which were measured in the volume without its truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from connectomebench.core.records import Scene
from connectomebench.core.workspace.cached_files import load_arrays, save_arrays


@dataclass(frozen=True)
class Features:
    content: str
    """The key of the dataset that they were measured in, and of how."""
    names: list[str]
    rows: dict[str, NDArray[np.float32]]

    def of(self, scene: Scene) -> dict[str, float]:
        return dict(zip(self.names, self.rows[scene.key].tolist(), strict=True)) if scene.key in self.rows else {}


@dataclass
class FeatureStore:
    folder: Path

    @cached_property
    def by_dataset(self) -> dict[str, Features]:
        found = {}
        for path in sorted(self.folder.glob("[!.]*.npz")):
            if file := load_arrays(path):
                rows = dict(zip(file["scenes"].tolist(), file["rows"], strict=True))
                found[path.stem] = Features(str(file["content"]), file["names"].tolist(), rows)
        return found

    def of(self, dataset: str, scene: Scene) -> dict[str, float]:
        """Two datasets may show the same scene and measure it differently, as when only one has EM."""
        return self.by_dataset[dataset].of(scene) if dataset in self.by_dataset else {}

    def put(
        self, dataset: str, content: str, scenes: Sequence[Scene], names: list[str], rows: NDArray[np.float32]
    ) -> None:
        """Beside those that were measured in the same content before."""
        stored = self.by_dataset.get(dataset)
        kept = stored.rows if stored and (stored.content, stored.names) == (content, names) else {}
        every = kept | {scene.key: row for scene, row in zip(scenes, rows, strict=True)}
        path, table = self.folder / f"{dataset}.npz", np.array(list(every.values()))
        save_arrays(path, {"content": content, "scenes": list(every), "names": names, "rows": table})
        self.by_dataset[dataset] = Features(content, names, every)
