"""Each cut as a plain record, and as a row of cuts.csv."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from connectomebench.core.geometry import Point, as_point
from connectomebench.proofread.decisions.result import Result
from connectomebench.volumes.volume import Ids

CUT_HEADER = (
    *("rank", "segment", "probability", "accepted", "x_nm", "y_nm", "z_nm"),
    *("a_supervoxels", "b_supervoxels", "a_points_nm", "b_points_nm", "a_point_supervoxels", "b_point_supervoxels"),
    *("supervoxel_a", "supervoxel_b", "smaller_um3", "decision", "reviewer", "cut"),
)


@dataclass(frozen=True)
class CutSide:
    supervoxels: Ids
    """With the other side's, all of the segment's. Its other cuts may part them further."""
    points_nm: list[Point]
    point_supervoxels: list[int]


@dataclass(frozen=True)
class Cut:
    edit: Any
    """Its row of `Result.cuts`, with the `rank`, the `probability`, and whether the scorer has `accepted` it."""
    segment: int
    centre_nm: Point
    sides: tuple[CutSide, CutSide]
    is_made: bool
    """Whether its two ends are in two neurons, be it by the scorer, a reviewer or the tracing."""


def listed_cuts(result: Result) -> Iterator[Cut]:
    """By rank, those that are proposed, decided or made."""
    agglomeration, points, cuts = result.ranked.agglomeration, result.ranked.points, result.cuts
    if not agglomeration or points is None:
        return
    cuts = cuts.assign(is_made=np.array([not result.neurons.are_one(pair) for pair in cuts.pair], bool))
    rows_of, in_nm = points.groupby(["edit", "side"]).indices, partial(_in_nm, result)

    def side(cut: Any, number: int, supervoxels: Ids) -> CutSide:
        """A cut that was not proposed has only the voxel at its contact."""
        if (rows := rows_of.get((cut.Index, number))) is None:
            return CutSide(supervoxels, [in_nm(_ends(cut)[number])], [(cut.segment_a, cut.segment_b)[number]])
        own: pd.DataFrame = points.iloc[rows]
        return CutSide(supervoxels, list(map(in_nm, zip(own.x, own.y, own.z, strict=True))), own.supervoxel.tolist())

    for cut in cuts[cuts.is_proposed | cuts.is_made | cuts.pair.isin(result.votes.keys())].itertuples():
        one, other = agglomeration.sides((str(cut.segment_a), str(cut.segment_b)))
        segment, centre_nm = int(agglomeration.segments_of(one[:1])[0]), in_nm(np.mean(_ends(cut), axis=0))
        yield Cut(cut, segment, centre_nm, (side(cut, 0, one), side(cut, 1, other)), cut.is_made)


def cut_rows(result: Result, box: int) -> Iterator[tuple[object, ...]]:
    yield from (_row(result, cut) for cut in listed_cuts(result) if cut.edit.box == box)
    if (proposals := result.ranked.proposals) is not None:
        yield from (_proposed_row(result, points) for _, points in proposals[proposals.box == box].groupby("rank"))


def _proposed_row(result: Result, points: pd.DataFrame) -> tuple[object, ...]:
    cut = next(points.itertuples())
    sides = (points[points.side == side][["x", "y", "z"]].to_numpy() for side in range(2))
    return (
        *(cut.rank, cut.segment, cut.probability, False, *_in_nm(result, np.mean(_ends(cut), axis=0))),
        *("", "", *(_listed([_in_nm(result, voxel) for voxel in voxels]) for voxels in sides), "", ""),
        *("", "", cut.smaller_nm3 / 1e9, "", "", False),
    )


def _row(result: Result, cut: Cut) -> tuple[object, ...]:
    edit, votes = cut.edit, result.votes.get(cut.edit.pair)
    return (
        *(edit.rank, cut.segment, edit.probability, edit.accepted, *cut.centre_nm),
        *(_spaced(side.supervoxels.tolist()) for side in cut.sides),
        *(_listed(side.points_nm) for side in cut.sides),
        *(_spaced(side.point_supervoxels) for side in cut.sides),
        *(edit.segment_a, edit.segment_b, edit.smaller_nm3 / 1e9),
        *((votes.verdict, votes.reviewers) if votes else ("", "")),
        cut.is_made,
    )


def _ends(cut: Any) -> list[tuple[int, int, int]]:
    return [(cut.x_a, cut.y_a, cut.z_a), (cut.x_b, cut.y_b, cut.z_b)]


def _spaced(ids: list[int]) -> str:
    return " ".join(map(str, ids))


def _listed(points_nm: list[Point]) -> str:
    return json.dumps(np.round(points_nm, 6).tolist())


def _in_nm(result: Result, voxel: Any) -> Point:
    return as_point((np.asarray(voxel) + 0.5) * result.outcome.voxel_nm)
