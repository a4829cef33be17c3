"""Whether a dataset is like the one that the scorer was trained on. Its held-out figures hold only if it is."""

from collections.abc import Iterator, Mapping

import numpy as np

from connectomebench.core.errors import BadInputError
from connectomebench.core.geometry import Point
from connectomebench.proofread.graph import Graph
from connectomebench.proofread.measuring import SHARP
from connectomebench.sources.volumes.layout import sized

OTHER_VOXELS, FOREIGN_VOXELS = 1.1, 2.0
"""By what factor a voxel's side may differ without a warning, and at all."""
UNLIKE = 2.5
CONTRAST = "contrast of"


def profile(graph: Graph) -> dict[str, float]:
    if not len(graph.ends):
        return {}
    volumes_nm3 = graph.pieces["moments"][:, 0][graph.ends]
    figures = {
        "the smaller piece at a contact": np.median(volumes_nm3.min(axis=1)),
        "the larger piece at a contact": np.median(volumes_nm3.max(axis=1)),
        "the area of a contact": np.median(graph.areas_nm2),
        "the number of neighbours": 2 * len(graph.ends) / len(np.unique(graph.ends)),
    }
    for role in ("image", "boundary"):
        if (sums := graph.contacts.get(f"grey {role} {SHARP}")) is not None:
            figures[f"{CONTRAST} {role}"] = sums[:, 0].sum() / sums[:, 2:].sum()
    return {name: float(value) for name, value in figures.items()}


def differences(own: Mapping[str, float], trained: Mapping[str, float]) -> Iterator[str]:
    for name, value in own.items():
        ratio = value / trained[name] if trained[name] else 1
        if name.startswith(CONTRAST) and ratio < 1 / UNLIKE:
            yield f"its {name.split()[-1]} is inverted or faint at contacts, or is not aligned with its labels"
        elif not name.startswith(CONTRAST) and not 1 / UNLIKE < ratio < UNLIKE:
            yield f"{name} is typically {ratio:.2g} times that in training"


def voxel_differences(own_nm: Point, trained_nm: Point, where: str) -> list[str]:
    factor = np.exp(np.abs(np.log(np.divide(own_nm, trained_nm))).max())
    sizes = f"voxels of {sized(own_nm)} nm, and the scorer is trained on {sized(trained_nm)}"
    if factor > FOREIGN_VOXELS * 1.001:
        raise BadInputError(
            f"{where}: has {sizes}; choose a mip within {FOREIGN_VOXELS:g}x of that, or train on its like"
        )
    return [f"it has {sizes}"] if factor > OTHER_VOXELS else []
