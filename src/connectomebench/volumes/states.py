"""Every Neuroglancer state that we make. They are plain JSON, since most stages lack the `neuroglancer` package.

Places are in the dataset's voxels, in x, y, z order. Voxel n reaches from n to n + 1.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from connectomebench.core.geometry import Point

VIEWER = "https://spelunker.cave-explorer.org/"
GREYS = ("image", "boundary")
COLOURS = ("#1f77b4", "#ff7f0e")
RINGS = """void main() {
  vec4 clear = vec4(0.0), yellow = vec4(1.0, 1.0, 0.0, 1.0);
  setPointMarkerSize(36.0); setPointMarkerColor(clear); setPointMarkerBorderColor(yellow);
  setEndpointMarkerSize(10.0); setEndpointMarkerColor(clear); setEndpointMarkerBorderColor(yellow);
}"""
"""Neuroglancer's own dots would cover a tiny piece."""
TINY_VOXELS = 30
"""A smaller piece is filled in, since a tint over the EM would not show."""

Json = dict[str, Any]
LayerSource = Any
"""A URL, one with its transform, or a `neuroglancer.LocalVolume`."""


@dataclass(frozen=True)
class Line:
    """A join or a cut, from a voxel in one segment to a voxel in the other."""

    rank: int
    probability: float
    segments: tuple[str, str]
    ends: ArrayLike
    is_cut: bool = False


@dataclass(frozen=True)
class Piece:
    """One side of a join."""

    segment: str
    voxels: int
    end: ArrayLike


def viewer_link(
    image: LayerSource,
    segmentations: Mapping[str, tuple[LayerSource, Iterable[int]]],
    center_nm: Point,
    voxel_nm: Point,
) -> str:
    """Each segmentation has a name, a source, and the segments to show."""
    layers = _greys({"image": image})
    layers += [_labels(name, source, sorted(set(map(str, ids)))) for name, (source, ids) in segmentations.items()]
    position = [round(at / nm, 1) for at, nm in zip(center_nm, voxel_nm, strict=True)]
    state = _state(voxel_nm, layers, position) | {"layout": "xy-3d"}
    return f"{VIEWER}#!{quote(json.dumps(state, separators=(',', ':')), safe='/:,')}"


def neurons_state(
    sources: Mapping[str, LayerSource], voxel_nm: Point, neurons: Iterable[Sequence[str]], joins: Sequence[Line]
) -> Json:
    """Shows the neurons and the joins without changing a voxel. The sources are by role."""
    lines = [
        {
            "type": "line",
            "id": f"{'cut' if join.is_cut else 'join'}-{join.rank}",
            "description": f"{'cut, ' * join.is_cut}rank {join.rank}, probability {join.probability:.2f}",
            **dict(zip(("pointA", "pointB"), _centres(join.ends), strict=True)),
            "segments": [list(join.segments)],
            "props": [join.probability],
        }
        for join in joins
    ]
    labels = _labels("neurons", sources["automatic"] or "local://equivalences", joins[0].segments if joins else ())
    labels["equivalences"] = [segments for segments in neurons if len(segments) > 1]
    marks = _marks("joins", voxel_nm, lines) | {
        "annotationRelationships": ["segments"],
        "linkedSegmentationLayer": {"segments": "neurons"},
        "annotationProperties": [{"id": "probability", "type": "float32"}],
    }
    return _state(voxel_nm, [*_greys(sources), labels, marks], lines[0]["pointA"] if lines else None)


def dataset_state(
    sources: Mapping[str, LayerSource], voxel_nm: Point, voxel: ArrayLike, proofread: Json | None
) -> Json:
    """All of a dataset's volumes. If there is a `neurons_state`, that takes the place of the automatic one."""
    automatic, position = [_labels("automatic", sources["automatic"])], _centres(voxel)
    if proofread:
        neurons, joins = (layer for layer in proofread["layers"] if layer["type"] != "image")
        automatic = [
            neurons | {"source": sources["automatic"], "notSelectedAlpha": 0.15},
            joins | {"filterBySegmentation": ["segments"]},  # All their rings together would hide the tissue.
        ]
        position = proofread.get("position", position)
    truth = [_labels("proofread", sources["proofread"]) | {"visible": False}] if "proofread" in sources else []
    return _state(voxel_nm, [*_greys(sources), *truth, *automatic], position) | {"showSlices": False}


def join_state(sources: Mapping[str, LayerSource], voxel_nm: Point, pieces: Sequence[Piece]) -> Json:
    """The larger piece is blue. The slices pass through the smaller, which they could otherwise miss."""
    smaller, larger = sorted(pieces, key=lambda piece: piece.voxels)
    greys, names, place = _greys(sources), [larger.segment, smaller.segment], _centres(smaller.end)
    others = {"selectedAlpha": 0.15, "pick": False, "visible": not greys}
    coloured = {"segmentColors": dict(zip(names, COLOURS, strict=True)), "selectedAlpha": 0.3 if greys else 0.9}
    tiny = _labels("tiny piece", sources["pieces"], names[1:]) | coloured | {"selectedAlpha": 0.9}
    layers = [
        *greys,
        _labels("segments", sources["automatic"]) | others,
        _labels("pieces", sources["pieces"], names) | coloured,
        *([tiny] if smaller.voxels < TINY_VOXELS else []),
        _marks("contact", voxel_nm, [{"type": "point", "id": "contact", "point": place}]),
    ]
    return _state(voxel_nm, layers, place)


def empty_state(voxel_nm: Point) -> Json:
    return _state(voxel_nm, [], None)


def placed(
    url: str, axes: Sequence[str], xyz: Sequence[int], sizes_nm: ArrayLike, shift: ArrayLike, voxel_nm: Point
) -> Json:
    """A source whose voxels have these sizes whatever its file says, moved by so many of the dataset's voxels.

    `axes` are Neuroglancer's names for its dimensions, and `xyz` says which of those are x, y and z.
    """
    inputs = [[1, ""] for _ in axes]
    outputs = [(f"d{n}'", [1, ""]) for n in range(len(axes))]  # The apostrophe keeps a channel or time to its layer.
    for n, size, output in zip(xyz, _dimensions(sizes_nm).values(), _dimensions(voxel_nm).items(), strict=True):
        inputs[n], outputs[n] = size, output
    matrix = np.eye(len(axes), len(axes) + 1)
    matrix[list(xyz), -1] = np.asarray(shift).round(6)
    spaces = {"inputDimensions": dict(zip(axes, inputs, strict=True)), "outputDimensions": dict(outputs)}
    return {"url": url, "transform": spaces | {"matrix": matrix.tolist()}}


def without_meshes(source: LayerSource) -> Json:
    return {"url": source, "subsources": {"meshes": False}}


def _state(voxel_nm: Point, layers: list[Json], position: object) -> Json:
    place = {"position": position} if position else {}
    return {"dimensions": _dimensions(voxel_nm), **place, "layout": "4panel", "layers": layers}


def _dimensions(voxel_nm: ArrayLike) -> Json:
    return {axis: [nm / 1e9, "m"] for axis, nm in zip("xyz", np.asarray(voxel_nm).tolist(), strict=True)}


def _centres(voxels: ArrayLike) -> Any:
    return np.add(voxels, 0.5).tolist()


def _greys(sources: Mapping[str, LayerSource]) -> list[Json]:
    """Only the first is visible, since it would be covered."""
    roles = [role for role in GREYS if sources.get(role)]
    return [
        {"type": "image", "name": role, "source": sources[role], "opacity": 1, "visible": role == roles[0]}
        for role in roles
    ]


def _labels(name: str, source: LayerSource, segments: Iterable[str] = ()) -> Json:
    return {"type": "segmentation", "name": name, "source": source, "segments": list(segments)}


def _marks(name: str, voxel_nm: Point, annotations: list[Json]) -> Json:
    source = {"url": "local://annotations", "transform": {"outputDimensions": _dimensions(voxel_nm)}}
    return {"type": "annotation", "name": name, "source": source, "shader": RINGS, "annotations": annotations}
