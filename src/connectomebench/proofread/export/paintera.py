"""The neurons as Paintera's table of fragments and segments."""

from pathlib import Path

import numpy as np
import tensorstore

from connectomebench.core.files import write_json
from connectomebench.proofread.export.record import EditRecord
from connectomebench.volumes.references import ASSIGNMENT

MOST_ID = 2**63 - 1
"""Paintera counts its next id in a signed number."""


def write_assignment(record: EditRecord, folder: Path) -> None:
    """As an N5 container. A fragment that the table leaves out is a segment of its own."""
    layer, earlier = record.layer, record.layer.assignment
    last = int(max(layer.ids.max(initial=0), earlier.max(initial=0)))
    is_joined = np.bincount(record.neurons)[record.neurons] > 1
    firsts, numbers = np.unique(record.neurons[is_joined], return_inverse=True)
    if layer.is_complete and last + len(firsts) <= MOST_ID:
        names = np.arange(len(firsts), dtype=np.uint64) + np.uint64(last + 1)
    else:  # An id that seems free may be a fragment's elsewhere.
        names = layer.ids[firsts]
    joined = dict(zip(layer.ids[is_joined].tolist(), names[numbers].tolist(), strict=True))
    segments = joined | {fragment: joined.get(segment, segment) for fragment, segment in earlier.tolist()}
    table = np.array(sorted(segments.items()), np.uint64).reshape(-1, 2)

    write_json(folder / "attributes.json", {"n5": "2.0.0", "maxId": max(last, int(table.max(initial=0)))})
    metadata = {
        "dimensions": table.shape,
        "blockSize": [max(1, len(table)), 1],
        "dataType": "uint64",
        "compression": {"type": "gzip"},
    }
    spec = {"driver": "n5", "kvstore": {"driver": "file", "path": str(folder / ASSIGNMENT)}, "metadata": metadata}
    tensorstore.open(spec, create=True).result().write(table).result()
