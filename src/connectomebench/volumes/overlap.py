"""The errors of an automatic segmentation, found by laying it over the proofread one."""

import math
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.volumes.chunks import HIGHS, LOWS, PAIR

CONTACT = [*PAIR, "x", "y", "z"]
CLEAN_SHARE = 0.8
PURE_SHARE = 0.9
"""Of a candidate partner, that must lie in one body for a question about it to have one answer."""
MERGE_SHARE = 0.1
ERROR_FREE_SHARE = 0.05
KNOWN_SHARE = 0.5
"""Of a segment's voxels, that must have a proofread label for its neuron to be known."""
UNLABELLED_SLACK = 0.1
"""By how much an error-free segment may be less labelled than is usual. The rest could hide a merge error."""
SPARES_EACH, MOST_SPARE_SHARE, SPARES_SEARCHED = 3, 1 / 3, 32
JOIN_COST, MOST_COST = 0.5, 0.5
"""A spare's cost is the logarithm of its mismatch in size, and this much for each split error that it takes away.

Only a merged segment's first spare may cost more than the most.
"""


def added_parts(parts: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The size and the bounds of each segment, or body, or pair of the two."""
    return parts.groupby(by).agg({"voxels": "sum"} | dict.fromkeys(LOWS, "min") | dict.fromkeys(HIGHS, "max"))


def segment_table(parts: pd.DataFrame, min_voxels: float) -> pd.DataFrame:
    """For each segment, by its number: its size and bounds, the two bodies that hold most of it, and what it is."""
    shared = added_parts(parts, ["segment", "body"]).reset_index()
    labelled = shared.query("segment > 0 and body > 0").sort_values("voxels", ascending=False, kind="stable")
    first, second = (labelled.groupby("segment").nth(rank).set_index("segment") for rank in range(2))
    columns = {
        **added_parts(shared, ["segment"]),
        "labelled": labelled.groupby("segment").voxels.sum(),
        "body": first.body,
        "held": first.voxels,
        "second_body": second.body,
        "second_held": second.voxels,
    }
    table = pd.DataFrame(columns, index=range(shared.segment.max() + 1)).fillna(0).astype(np.int64)
    share = table.labelled / table.voxels
    table["is_known"] = share >= KNOWN_SHARE
    table["final_body"] = table.body.where(table.held >= CLEAN_SHARE * table.labelled, 0)
    table["big_enough"] = table.held >= min_voxels
    table["clean"] = table.big_enough & (table.final_body > 0)
    table["merged"] = table.second_held >= np.maximum(min_voxels, MERGE_SHARE * table.labelled)
    # Many a truth leaves membranes unlabelled.
    is_labelled = table.is_known & (share >= share[table.clean & table.is_known].median() - UNLABELLED_SLACK)
    table["error_free"] = table.clean & is_labelled & (table.second_held < ERROR_FREE_SHARE * table.labelled)
    return table


def joins(contacts: pd.DataFrame, segments: pd.DataFrame) -> pd.DataFrame:
    """The split errors: each pair of clean segments of one body that touch, with a voxel of their contact."""
    bodies = segments.body.where(segments.clean, 0).to_numpy()
    return contacts.loc[(bodies[contacts.one] == bodies[contacts.other]) & (bodies[contacts.one] > 0), CONTACT]


def spares(segments: pd.DataFrame, joins: pd.DataFrame) -> NDArray[np.bool_]:
    """Which error-free segments are set aside to be shown beside the merged ones: a few of each one's size."""
    sizes = np.log1p(segments.voxels.to_numpy())
    pool = np.flatnonzero(segments.error_free)
    pool = pool[np.argsort(sizes[pool], kind="stable")]
    pool_sizes, is_spare = sizes[pool], np.zeros(len(segments), bool)
    costs = JOIN_COST * np.bincount(joins[PAIR].to_numpy().ravel(), minlength=len(segments))[pool]
    left = math.ceil(MOST_SPARE_SHARE * len(pool))
    for turn, size in product(range(SPARES_EACH), sizes[segments.merged]):
        if not left:
            break
        middle = pool_sizes.searchsorted(size)
        near = np.arange(max(0, middle - SPARES_SEARCHED), min(len(pool), middle + SPARES_SEARCHED))
        offers = costs[near] + np.abs(pool_sizes[near] - size)
        if offers.min() < (MOST_COST if turn else np.inf):
            best = near[offers.argmin()]
            is_spare[pool[best]], costs[best], left = True, np.inf, left - 1
    return is_spare


def neighbours(contacts: pd.DataFrame, segments: pd.DataFrame) -> pd.DataFrame:
    """The contacts among clean segments whose neuron is known, both ways round, in the order of `one`."""
    is_sure = (segments.clean & segments.is_known).to_numpy()
    pairs = contacts.loc[is_sure[contacts.one] & is_sure[contacts.other], CONTACT]
    return pd.concat([pairs, pairs.assign(one=pairs.other, other=pairs.one)]).sort_values(PAIR)
