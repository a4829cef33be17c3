"""From change logs, or the paper's edit records, to edits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from connectomebench.core.files import seeded
from connectomebench.core.geometry import Point, as_point
from connectomebench.core.records import Subject
from connectomebench.sources.cave.datastack import Datastack, Json, to_ms
from connectomebench.sources.segmentation import Edit, LeftOutError, Omissions

ORIGINALS_DRAWN = 3


@dataclass(frozen=True)
class Operation:
    id: int
    neuron: int
    before: tuple[int, ...]
    still_holds: bool = True
    """Whether a join's ends are still in the neuron, or a cut's still apart."""


def logged_operations(logs: Mapping[int, Sequence[Json]], subject: Subject) -> Iterator[Operation]:
    for neuron, log in logs.items():
        for row in log:
            if row["is_merge"] == (subject == Subject.SPLIT):
                holds = row["in_neuron"] and row["is_relevant"]
                yield Operation(row["operation_id"], neuron, tuple(row["before_root_ids"]), holds)


def edits_of(stack: Datastack, operations: Iterable[Operation], subject: Subject) -> tuple[list[Edit], Omissions]:
    """An operation in the history of two neurons is one edit."""
    ranked = sorted(operations, key=lambda operation: (operation.still_holds, -operation.neuron))
    unique = {operation.id: operation for operation in ranked}
    details = stack.details(operation.id for operation in unique.values() if operation.still_holds)
    usable, left_out = [], Omissions()
    for _, operation in sorted(unique.items()):
        with left_out.excusing():
            usable.append(_edit(stack, operation, details.get(operation.id), subject))
    return usable, left_out


def operation_ms(details: Json) -> int:
    """When the edit took effect. In records before June 2021, `timestamp` is some seconds later."""
    return to_ms(datetime.fromisoformat(details.get("operation_ts") or details["timestamp"]))


def _edit(stack: Datastack, operation: Operation, details: Json | None, subject: Subject) -> Edit:
    if not operation.still_holds:
        raise LeftOutError("it was reversed later, or does not concern this neuron")
    if not details or details.get("operation_status", 0):
        raise LeftOutError("the server has no finished record of it")
    if "undo_operation_id" in details or "redo_operation_id" in details:
        raise LeftOutError("it undoes or repeats another edit")
    if (time_ms := operation_ms(details)) > stack.pinned_ms:
        raise LeftOutError("it is later than the pinned time")
    # The change log lists only those pieces of a cut that stayed in the neuron.
    pieces = tuple(sorted(operation.before if subject == Subject.SPLIT else details["roots"]))
    if len(pieces) < 2:
        raise LeftOutError("it joined a segment to itself" if subject == Subject.SPLIT else "the cut left one piece")
    name, whole = ("join", 0) if subject == Subject.SPLIT else ("cut", operation.before[0])
    anchor = next(iter(details.get("added_edges", ())), [0])[0]
    return Edit(f"{name}-{operation.id}", operation.neuron, pieces, whole, time_ms, _click_nm(stack, details), anchor)


def _click_nm(stack: Datastack, details: Json) -> Point | None:
    """Midway between the two nearest clicks. They are in the segmentation's voxels; some old ones are garbled."""
    sides = [np.reshape(details.get(side) or [], (-1, 3)) for side in ("source_coords", "sink_coords")]
    clicks, info = np.concatenate(sides), stack.info
    if not all(map(len, sides)) or (clicks < info["low"]).any() or (clicks >= info["high"]).any():
        return None
    sources, sinks = ((side + 0.5) * info["voxel_nm"] for side in sides)
    one, other = divmod(np.linalg.norm(sources[:, None] - sinks, axis=2).argmin(), len(sinks))
    return as_point((sources[one] + sinks[other]) / 2)


def lineage_segments(log: Sequence[Json], seed: int) -> list[int]:
    """As the authors drew them: three that no edit made, the inputs of the first edit and the output of the last."""
    if not (rows := sorted(log, key=lambda row: row["timestamp"])):
        return []
    made = {root for row in rows for root in row["after_root_ids"]}
    originals = sorted({root for row in rows for root in row["before_root_ids"]} - made, key=lambda r: seeded(seed, r))
    return list(dict.fromkeys([*originals[:ORIGINALS_DRAWN], *rows[0]["before_root_ids"], *rows[-1]["after_root_ids"]]))
