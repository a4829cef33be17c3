"""Tells which datasets lie on one automatic volume."""

from collections.abc import Sequence

import pandas as pd

from connectomebench.core.files import digest, digest_bytes
from connectomebench.sources.volumes.source import FromVolumes


def place_of(recipe: FromVolumes) -> str:
    """Equal for datasets that read one automatic volume on one grid."""
    automatic = recipe.layout.automatic
    return digest(_files_key(recipe), automatic.mip, automatic.dimensions, automatic.block, recipe.layout.voxel_nm)


def volume_key(boxes: Sequence[FromVolumes]) -> str:
    """Two words, and either tells the volume. The first outlasts another box, the second a copy of the files."""
    tables = (box.survey.table("segments")[["id", "voxels"]][1:] for box in boxes)
    sizes = pd.concat(tables).groupby("id").sum().reset_index()
    return f"{_files_key(boxes[0])} {digest_bytes(sizes.to_numpy('<u8').tobytes())}"


def _files_key(recipe: FromVolumes) -> str:
    key = digest(recipe.inputs()["automatic"], recipe.references["automatic"].key)
    return digest(key, "fragments") if recipe.layout.automatic.is_fragments else key
