"""Writes the applied edits for the tools that labs proofread in. docs/hand-over.md says how to load each."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from connectomebench.core.files import write_json
from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.export.edit_lists import for_cave, for_dvid
from connectomebench.proofread.export.handover import Handover
from connectomebench.proofread.export.paintera import write_assignment
from connectomebench.proofread.export.record import EditRecord
from connectomebench.proofread.export.relabel import draft_of
from connectomebench.proofread.export.webknossos import why_renumbered, write_agglomerate


def write_for_tools(handover: Handover) -> EditRecord:
    """For each box of the volume, from the latest decisions."""
    workspace = handover.workspace
    with workspace.handing_over():
        record = record_of(result := handover.latest())
        for dataset in result.outcome.boxes:
            write_record(record, workspace.for_tools(dataset))
    return record


def record_of(result: Result) -> EditRecord:
    layer, accepted = result.ranked.layer, result.joins[result.joins.accepted]
    assert layer  # A ranking by earlier rules is made again before anything is handed over.
    neurons = dict(result.neurons.mapping())
    neuron_ids = np.array([neurons.get(name, name) for name in map(str, layer.ids.tolist())], np.uint64)
    made = dict(zip(accepted.pair, accepted.probability, strict=True))
    made |= {pair: 1.0 for pair, is_join in result.verdicts.items() if is_join}
    return EditRecord.of(layer, result.outcome.voxel_nm, neuron_ids, made)


def write_record(record: EditRecord, folder: Path) -> None:
    """The folder appears only when whole, so its files are always of one state."""
    with draft_of(folder.parent.resolve() / folder.name) as draft:  # tensorstore refuses a path with "..".
        write_agglomerate(record, draft / "webknossos")
        write_assignment(record, draft / "paintera.n5")
        write_json(draft / "cave.json", for_cave(record))
        write_json(draft / "dvid.json", for_dvid(record))


def cautions(record: EditRecord) -> Iterator[str]:
    layer = record.layer
    if cause := why_renumbered(layer):
        yield f"webKnossos gets the ids 1 to {len(layer.ids):,}, since {cause}; see docs/hand-over.md"
    if not layer.is_complete and (layer.segments != layer.ids).any():
        yield "supervoxels that were not read are in none of these files; see docs/hand-over.md"
