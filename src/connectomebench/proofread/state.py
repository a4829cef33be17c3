"""A Neuroglancer state that shows the joins without changing a voxel."""

from collections import defaultdict
from typing import Any

import pandas as pd

from connectomebench.core.proofreading import Outcome
from connectomebench.proofread.neurons import Neurons

MOST_LINES = 1000


def viewer_state(outcome: Outcome, queue: pd.DataFrame, neurons: Neurons) -> dict[str, Any]:
    dimensions = {axis: [nm / 1e9, "m"] for axis, nm in zip("xyz", outcome.voxel_nm, strict=True)}
    members = defaultdict(list)
    for segment, neuron in neurons.mapping():
        members[neuron].append(segment)
    lines = [
        {
            "type": "line",
            "id": f"join-{join.rank}",
            "description": f"rank {join.rank}, probability {join.probability:.2f}",
            "pointA": [join.x_a + 0.5, join.y_a + 0.5, join.z_a + 0.5],
            "pointB": [join.x_b + 0.5, join.y_b + 0.5, join.z_b + 0.5],
            "segments": [list(join.pair)],
            "props": [join.probability],
        }
        for join in queue[:MOST_LINES].itertuples()
    ]
    greys = {role: source for role, source in outcome.sources.items() if source and role in ("image", "boundary")}
    layers = [
        *({"type": "image", "name": role, "source": source} for role, source in greys.items()),
        {
            "type": "segmentation",
            "name": "neurons",
            "source": outcome.sources["automatic"] or "local://equivalences",
            "segments": list(queue.pair.iloc[0]) if lines else [],
            "equivalences": [segments for segments in members.values() if len(segments) > 1],
        },
        {
            "type": "annotation",
            "name": "joins",
            "source": {"url": "local://annotations", "transform": {"outputDimensions": dimensions}},
            "annotationRelationships": ["segments"],
            "linkedSegmentationLayer": {"segments": "neurons"},
            "annotationProperties": [{"id": "probability", "type": "float32"}],
            "annotations": lines,
        },
    ]
    place = {"position": lines[0]["pointA"]} if lines else {}
    return {"dimensions": dimensions, **place, "layout": "4panel", "layers": layers}
