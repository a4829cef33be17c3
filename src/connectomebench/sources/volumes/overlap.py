"""The errors of an automatic segmentation, found by laying it over the proofread one."""

import numpy as np
import pandas as pd

from connectomebench.sources.volumes.chunks import HIGHS, LOWS

CLEAN_SHARE = 0.8
MERGE_SHARE = 0.1
ERROR_FREE_SHARE = 0.05
KNOWN_SHARE = 0.5
"""Of a segment's voxels, that must have a proofread label for its neuron to be known."""
UNLABELLED_SLACK = 0.1
"""By how much an error-free segment may be less labelled than is usual. The rest could hide a merge error."""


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


def clean_contacts(contacts: pd.DataFrame, segments: pd.DataFrame) -> pd.DataFrame:
    """Each pair of clean segments that touch, with a voxel of their contact. In one body, it is a split error."""
    clean = segments.clean.to_numpy()
    pairs = contacts.loc[clean[contacts.one] & clean[contacts.other], ["one", "other", "x", "y", "z"]]
    facts = segments[["body", "is_known"]]
    return pairs.join(facts, on="one").join(facts.add_prefix("other_"), on="other")
