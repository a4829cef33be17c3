"""What other tools must know of the labels that edits are made of."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from connectomebench.core.workspace.cached_files import Arrays
from connectomebench.proofread.graph.sums import Whole
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.volumes.volume import Ids

PREFIX = "base "


@dataclass(frozen=True)
class BaseLayer:
    """The supervoxels, by rising id. Without any, each segment is its own one supervoxel."""

    ids: Ids
    segments: Ids
    """Of each, before any edit; or 0."""
    inmost: Whole
    """The x, y and z of a voxel well inside each."""
    sites: Whole
    """For each contact, the largest first, and each of its ends: a row of `ids`, and a voxel of that at the contact."""
    is_complete: bool
    """Whether the lab's file holds no other id. It may, if only a box or a coarse mip of it was read."""
    bits: int
    """Of an id in that file."""
    assignment: Ids
    """If the file is Paintera's: rows of a fragment that is not among `ids`, and the id whose neuron it belongs to."""

    @classmethod
    def of(cls, tissue: Tissue, segments: Ids) -> Self:
        """`segments` has a row for each of the tissue's ids."""
        volume, graph = tissue.boxes[0].layout.automatic, tissue.graph
        is_all_read = any(box.layout.region == volume.block for box in tissue.boxes)
        return cls(
            ids=tissue.ids[1:],
            segments=segments[1:],
            inmost=tissue.inmost[1:],
            sites=graph.sites[np.argsort(-graph.areas_nm2, kind="stable")] - (1, 0, 0, 0),
            is_complete=is_all_read and not volume.mip and not volume.unlabelled,
            bits=8 * volume.stored.dtype.itemsize,
            assignment=_unread(tissue, segments) if volume.is_fragments else volume.stored.assignment(),
        )

    def arrays(self) -> Arrays:
        return {PREFIX + name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def among(cls, arrays: Arrays) -> Self | None:
        if PREFIX + "ids" not in arrays:
            return None
        own: list[Any] = [arrays[PREFIX + name] for name in cls.__dataclass_fields__]
        return cls(*(array if array.ndim else array.item() for array in own))


def _unread(tissue: Tissue, segments: Ids) -> Ids:
    """Paintera's fragments outside the boxes follow the largest one of their segment that was read."""
    rows = tissue.boxes[0].layout.automatic.stored.assignment()
    order = np.argsort(tissue.graph.volumes_nm3, kind="stable")
    largest = dict(zip(segments[order].tolist(), tissue.ids[order].tolist(), strict=True))
    unread = rows[~np.isin(rows[:, 0], tissue.ids)].tolist()
    return np.array([(one, largest.get(segment, segment)) for one, segment in unread], np.uint64).reshape(-1, 2)
