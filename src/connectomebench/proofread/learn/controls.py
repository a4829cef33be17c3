"""Controls: doubtful edits of the training boxes, scored held out. Their truth is known, so they test a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from connectomebench.core.files import digest
from connectomebench.core.workspace.cached_files import Arrays
from connectomebench.proofread.edits.cutting import Cutting
from connectomebench.proofread.edits.joining import ENDS, Joining, stakes
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import pairs_of
from connectomebench.proofread.edits.truth import Truth, judge
from connectomebench.proofread.graph.sums import Whole
from connectomebench.proofread.graph.tissue import Tissue

MOST_CONTROLS = 200


def by_doubt(edits: pd.DataFrame) -> pd.DataFrame:
    """Those first on which a right answer is expected to remove most error."""
    priority = (edits.accepted - edits.probability).abs() * stakes(edits)
    return edits.loc[priority.sort_values(ascending=False, kind="stable").index]


def scorer_says_one(edits: pd.DataFrame) -> pd.Series:
    """Its best guess of whether each edit's ends are one neuron, whatever the threshold."""
    return (edits.probability >= 0.5) != edits.is_cut


def held_out_edits(
    joining: Joining, threshold: float, cutting: Cutting | None, cut_threshold: float
) -> tuple[pd.DataFrame, Whole]:
    """The joins and cuts, with those that are `accepted`; and the pairs that then hold each piece together."""
    joins = joining.ranked()
    joins = joins.assign(is_cut=False, accepted=joins.level >= threshold)
    links = joins[ENDS][joins.accepted].to_numpy()
    if not cutting:
        return joins, links
    cuts = cutting.cuts.drop(columns="round").assign(is_cut=True, accepted=cutting.cuts.level >= cut_threshold)
    return pd.concat([joins, cuts], ignore_index=True), np.vstack([cutting.kept(cut_threshold), links])


@dataclass(frozen=True)
class Controls:
    arrays: Arrays
    """As they are stored, beside a scorer and in a ranking."""

    @classmethod
    def of(cls, tissues: Sequence[Tissue], truth: Truth, edits: pd.DataFrame, links: Whole) -> Self:
        """`edits` and `links` name rows of the tissues side by side. The links hold the scorer's pieces together."""
        ids = np.concatenate([tissue.ids for tissue in tissues])
        boxes = np.repeat(np.arange(len(tissues)), [tissue.graph.size for tissue in tissues])
        is_judged, is_one = judge(truth.bodies[edits[ENDS].to_numpy()])
        top = by_doubt(edits.assign(is_one=is_one)[is_judged])[:MOST_CONTROLS]
        top = top.assign(box=boxes[top.segment_a], segment_a=ids[top.segment_a], segment_b=ids[top.segment_b])
        recipes = [tissue.boxes[0] for tissue in tissues]
        arrays = {
            "controls": top.to_records(index=False),
            "control_links": np.column_stack([boxes[links[:, 0]].astype(np.uint64), ids[links]]),
            "control_boxes": np.array(
                [(one.spec.name, f"control {digest('control', one.content)}") for one in recipes]
            ),
        }
        return cls(arrays)

    @classmethod
    def among(cls, arrays: Arrays) -> Self | None:
        own = {name: values for name, values in arrays.items() if name.startswith("control")}
        return cls(own) if own else None

    @cached_property
    def edits(self) -> pd.DataFrame:
        """The most doubtful first, each with its truth in `is_one`. No volume that is proofread has their `volume`."""
        edits = pd.DataFrame(self.arrays["controls"])
        datasets, volumes = self.arrays["control_boxes"][edits.box].T.tolist()
        return edits.assign(dataset=datasets, volume=volumes, pair=pd.Series(pairs_of(edits[ENDS]), dtype=object))

    @cached_property
    def neurons(self) -> dict[str, Neurons]:
        """By `volume`, as the scorer joined them held out."""
        links, volumes = self.arrays["control_links"], self.arrays["control_boxes"][:, 1].tolist()
        return {volume: Neurons(pairs_of(links[links[:, 0] == box, 1:]), {}) for box, volume in enumerate(volumes)}
