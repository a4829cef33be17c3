"""The errors of an automatic segmentation, found by laying it over the proofread one."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

CLEAN_SHARE = 0.8
MERGE_SHARE = 0.1
ERROR_FREE_SHARE = 0.05
SLICES_AT_ONCE = 16
SPANS = ["span_x", "span_y", "span_z"]

Numbers = NDArray[np.int32]


def renumber(labels: NDArray[np.integer]) -> tuple[Numbers, NDArray[np.integer]]:
    """Labels as 0, 1, 2, ... with the id of each. Meshing holds labels as floats, which 18 digits overflow."""
    found = np.unique(np.concatenate([np.unique(plane) for plane in labels]))
    ids = np.concatenate([np.zeros(1, found.dtype), found[found != 0]])
    numbers = np.empty(labels.shape, np.int32)
    for z, plane in enumerate(labels):
        numbers[z] = np.where(plane == 0, 0, np.searchsorted(ids[1:], plane) + 1)
    return numbers, ids


def overlaps(automatic: Numbers, proofread: Numbers) -> pd.DataFrame:
    """How many voxels each segment shares with each body."""
    slabs = (slice(z, z + SLICES_AT_ONCE) for z in range(0, len(automatic), SLICES_AT_ONCE))
    counts = [
        pd.DataFrame({"segment": automatic[z].ravel(), "body": proofread[z].ravel()}).value_counts() for z in slabs
    ]
    return pd.concat(counts).groupby(["segment", "body"]).sum().reset_index(name="voxels")


def segment_table(shared: pd.DataFrame, min_voxels: float) -> pd.DataFrame:
    """For each segment: its size, the two bodies that hold most of it, and what that makes it."""
    labelled = shared.query("segment > 0 and body > 0").sort_values("voxels", ascending=False, kind="stable")
    first, second = (labelled.groupby("segment").nth(rank).set_index("segment") for rank in range(2))
    columns = {
        "voxels": shared.groupby("segment").voxels.sum(),
        "labelled": labelled.groupby("segment").voxels.sum(),
        "body": first.body,
        "held": first.voxels,
        "second_body": second.body,
        "second_held": second.voxels,
    }
    table = pd.DataFrame(columns, index=range(shared.segment.max() + 1)).fillna(0).astype(np.int64)
    table["final_body"] = table.body.where(table.held >= CLEAN_SHARE * table.labelled, 0)
    table["big_enough"] = table.held >= min_voxels
    table["clean"] = table.big_enough & (table.final_body > 0)
    table["merged"] = table.second_held >= np.maximum(min_voxels, MERGE_SHARE * table.labelled)
    table["error_free"] = table.clean & (table.second_held < ERROR_FREE_SHARE * table.labelled)
    return table


def contacts(automatic: Numbers, segments: pd.DataFrame, grow_voxels: int) -> pd.DataFrame:
    """Each pair of clean segments that touch, with a voxel of their contact. In one body, it is a split error."""
    # Blank slices are missing data, so what lies on either side of them counts as touching.
    slices = np.flatnonzero(automatic.any(axis=(1, 2)))
    labels, is_clean = automatic[slices], segments.clean.to_numpy()
    for _ in range(grow_voxels):
        labels = _grown(labels)
    found = []
    for step in np.eye(3, dtype=int):
        here, there = labels[tuple(slice(-n or None) for n in step)], labels[tuple(slice(n, None) for n in step)]
        z, y, x = at = np.nonzero((here != there) & is_clean[here] & is_clean[there])
        one, other = np.minimum(here[at], there[at]), np.maximum(here[at], there[at])
        found.append(_one_voxel_each(pd.DataFrame({"one": one, "other": other, "x": x, "y": y, "z": slices[z]})))
    pairs, bodies = _one_voxel_each(pd.concat(found, ignore_index=True)), segments.body
    return pairs.join(bodies, on="one").join(bodies.rename("other_body"), on="other")


def _one_voxel_each(touching: pd.DataFrame) -> pd.DataFrame:
    """The one with the least hash: as good as drawn at random, and the same in whatever order they are found."""
    hashes = pd.util.hash_pandas_object(touching[["x", "y", "z"]], index=False)
    return touching.loc[hashes.groupby([touching.one, touching.other]).idxmin()]


def _grown(labels: Numbers) -> Numbers:
    """Each background voxel takes the label of one of its six neighbours."""
    grown = labels.copy()
    for axis in range(3):
        target, source = np.moveaxis(grown, axis, 0), np.moveaxis(labels, axis, 0)
        np.copyto(target[1:], source[:-1], where=target[1:] == 0)
        np.copyto(target[:-1], source[1:], where=target[:-1] == 0)
    return grown


def spans(automatic: Numbers) -> pd.DataFrame:
    """How many voxels each segment spans along x, y and z."""
    from scipy.ndimage import find_objects

    boxes = ([part.stop - part.start for part in reversed(box)] for box in find_objects(automatic))
    return pd.DataFrame([[0, 0, 0], *boxes], columns=SPANS)
