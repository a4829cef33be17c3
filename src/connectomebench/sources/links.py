"""Links that open a place in Neuroglancer."""

import json
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from connectomebench.core.geometry import Point

VIEWER = "https://spelunker.cave-explorer.org/"

Layers = Mapping[str, tuple[str, Iterable[int]]]
"""By name: a segmentation's source, and the segments to show of it."""


def viewer_link(image: str, segmentations: Layers, center_nm: Point, voxel_nm: Point) -> str:
    layers: list[object] = [{"type": "image", "source": image, "name": "image"}] if image else []
    for name, (source, segments) in segmentations.items():
        layers.append(
            {"type": "segmentation", "source": source, "name": name, "segments": sorted(set(map(str, segments)))}
        )
    state = {
        "dimensions": {axis: [nm / 1e9, "m"] for axis, nm in zip("xyz", voxel_nm, strict=True)},
        "position": [round(at / nm, 1) for at, nm in zip(center_nm, voxel_nm, strict=True)],
        "layers": layers,
        "layout": "xy-3d",
    }
    return f"{VIEWER}#!{quote(json.dumps(state, separators=(',', ':')), safe='/:,')}"
