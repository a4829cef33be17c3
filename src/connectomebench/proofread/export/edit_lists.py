"""The edits as the calls of CAVE and DVID take them. Ids are text, since many readers of JSON round long numbers."""

from collections import defaultdict
from typing import Any

from connectomebench.proofread.export.record import EditRecord
from connectomebench.proofread.graph.sums import Whole


def for_cave(record: EditRecord) -> dict[str, Any]:
    """Every edit gives new root ids, so none is named: each is looked up from the points when its turn comes."""

    def marked(rows: Whole, voxels: Whole) -> dict[str, Any]:
        return {"ids": _ids(record, rows), "points_nm": record.in_nm(voxels).tolist()}

    splits = [
        {"segment": str(cut.segment)}
        | {
            side: marked(rows, record.layer.inmost[rows])
            for side, rows in zip(("sources", "sinks"), cut.marks, strict=True)
        }
        for cut in record.cuts
    ]
    merges = [marked(join.ends, join.voxels) | {"touching": join.is_touching} for join in record.joins]
    return {"voxel_nm": record.voxel_nm, "splits": splits, "merges": merges}


def for_dvid(record: EditRecord) -> dict[str, Any]:
    """A body keeps its id when it is cleaved. What leaves it gets an id from the server, and has a name until then."""
    bodies, cleaves = list(map(str, record.layer.segments.tolist())), []
    for number, cut in enumerate(record.cuts, 1):
        cleaves.append({"name": f"cleave-{number}", "body": str(cut.segment), "supervoxels": _ids(record, cut.leaving)})
        for row in cut.leaving:
            bodies[row] = f"cleave-{number}"
    merges = defaultdict[int, set[str]](set)
    for join in record.joins:
        merges[record.neurons[join.ends[0]]] |= {bodies[row] for row in join.ends}
    in_order = (sorted(own, key=lambda body: (not body.isdigit(), len(body), body)) for own in merges.values())
    return {"cleaves": cleaves, "merges": list(in_order)}


def _ids(record: EditRecord, rows: Whole) -> list[str]:
    return list(map(str, record.layer.ids[rows].tolist()))
