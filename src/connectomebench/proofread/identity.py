"""Which datasets and decisions belong to one automatic volume."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from connectomebench.core.files import digest, digest_bytes
from connectomebench.proofread.decisions import Decision
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.volume import Ids

LEAST_TO_TELL = 10
"""So many pairs do not all touch in another segmentation by chance."""


def place_of(recipe: FromVolumes) -> str:
    """Equal for datasets that read one automatic volume on one grid."""
    automatic = recipe.layout.automatic
    return digest(_files_key(recipe), automatic.mip, automatic.dimensions, automatic.block, recipe.layout.voxel_nm)


def volume_key(boxes: Sequence[FromVolumes]) -> str:
    """Two words, and either tells the volume. The first outlasts another box, the second a copy of the files."""
    tables = (box.survey.table("segments")[["id", "voxels"]][1:] for box in boxes)
    sizes = pd.concat(tables).groupby("id").sum().reset_index()
    return f"{_files_key(boxes[0])} {digest_bytes(sizes.to_numpy('<u8').tobytes())}"


def is_same(key: str, other_key: str) -> bool:
    return not set(key.split()).isdisjoint(other_key.split())


@dataclass(frozen=True)
class Identity:
    key: str
    fingerprint: str
    """Of its file. That is all that decisions of version 1 hold, though one file may have several volumes."""
    touching: Ids
    """The ids of each two segments that touch, the lower first."""

    def own(self, decisions: Sequence[Decision]) -> list[Decision]:
        unkeyed = defaultdict(list)
        for made in decisions:
            if len(made.volume.split()) == 1:
                unkeyed[made.dataset, made.volume].append(made)
        adopted = {made for group in unkeyed.values() for made in self._fitting(group)}
        return [made for made in decisions if is_same(made.volume, self.key) or made in adopted]

    def _fitting(self, group: list[Decision]) -> list[Decision]:
        """Decisions of version 1 show their volume by their pairs, which touched in it."""
        pairs = np.array([made.pair for made in group], np.uint64)
        near = self.touching[np.isin(self.touching[:, 0], pairs[:, 0])]
        touching = {(str(one), str(other)) for one, other in near.tolist()}
        fitting = [made for made in group if made.pair in touching]
        if group[0].volume == self.fingerprint:
            return fitting if 2 * len(fitting) > len(group) else []
        return fitting if len(fitting) == len(group) >= LEAST_TO_TELL else []


def _files_key(recipe: FromVolumes) -> str:
    return digest(recipe.inputs()["automatic"], recipe.references["automatic"].key)
