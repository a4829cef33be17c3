"""A pair of label volumes, as sampling sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.core.geometry import MAX_GAP_NM, Box, Mesh, Point, as_point
from connectomebench.sites import PAIR_HALF_NM, SINGLE_HALF_NM, Shot
from connectomebench.sites.slices import Cutout, window
from connectomebench.sources.segmentation import Edit, Neighbour, Omissions
from connectomebench.sources.volumes.cutouts import cutout_of
from connectomebench.volumes import overlap, surfaces
from connectomebench.volumes.addresses import viewer_sources
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import HIGHS, LOWS
from connectomebench.volumes.states import viewer_link
from connectomebench.volumes.survey import Survey
from connectomebench.volumes.volume import Volume

NEGATIVES_OFFERED, STRANGERS_OFFERED = 12, 24
FAR_NM = 2 * PAIR_HALF_NM
"""So far from the true contact, a neighbour is as poor a match as one of e times the size."""
ALIKE_SHARE = 0.008
"""Of the spare segments. Negatives are drawn from so many, or a large volume would offer the same few."""
CONTACT_NM, MOST_ASTRAY = 100, 0.2
"""This near a contact, no more than this share of either piece may lie in other bodies than its own."""
WHOLE_IF_WITHIN = 2
"""A segment whose bounds are at most so many times the box's volume is meshed whole, once for all its sites."""

# Each way to mesh has a range of numbers: a segment among its neighbours or alone, a body, and the two pieces of a
# merged segment.
RANGE = 2**32
AMONG_NEIGHBOURS, ALONE, BODY, FIRST_PIECE, SECOND_PIECE = range(0, 5 * RANGE, RANGE)


@dataclass(frozen=True)
class Volumes:
    survey: Survey

    @property
    def extent(self) -> Box:
        return self.survey.layout.extent

    def joins(self, left_out: Omissions) -> Iterator[Edit]:
        joins = self.survey.table("joins")
        ids, bodies, is_known = (self._segments[column].to_numpy() for column in ("id", "body", "is_known"))
        known = joins[is_known[joins.one] & is_known[joins.other]]
        left_out.counts["a piece is mostly unlabelled"] += len(joins) - len(known)
        for one, other, place_nm in zip(known.one, known.other, self._places_nm(known), strict=True):
            yield Edit(
                f"join-{ids[one]}-{ids[other]}", BODY + int(bodies[one]), (one, other), near_nm=as_point(place_nm)
            )

    def touching_pairs(self) -> Iterator[Edit]:
        """All whose truth is clear, whether they are of one body or of two."""
        pairs = self.survey.table("neighbours").query("one < other")
        ids, bodies = (self._segments[column].to_numpy() for column in ("id", "body"))
        for one, other, place_nm in zip(pairs.one, pairs.other, self._places_nm(pairs), strict=True):
            neuron, *others = dict.fromkeys(BODY + int(bodies[segment]) for segment in (one, other))
            name = f"pair-{ids[one]}-{ids[other]}"
            yield Edit(name, neuron, (one, other), near_nm=as_point(place_nm), other_neurons=tuple(others))

    def cuts(self) -> Iterator[Edit]:
        for row in self._segments.query("merged").itertuples():
            pieces = (FIRST_PIECE + row.Index, SECOND_PIECE + row.Index)
            first, second = (_bounds(self, piece).in_nm(self._voxel_nm).grown(MAX_GAP_NM) for piece in pieces)
            low_nm, high_nm = np.maximum(first.low_nm, second.low_nm), np.minimum(first.high_nm, second.high_nm)
            yield Edit(
                id=f"cut-{row.id}",
                neuron=BODY + row.body,
                pieces=pieces,
                whole=ALONE + row.Index,
                other_neurons=(BODY + row.second_body,),
                within=Box(as_point(low_nm), as_point(high_nm)),
            )

    def name(self, segment: int) -> str:
        return f"body-{self._id(segment)}" if _way(segment) == BODY else str(self._id(segment))

    def mesh(self, segment: int, box: Box | None = None) -> Mesh:
        wanted = box and Block.covering(box, self._voxel_nm).grown(1)
        if wanted and _bounds(self, segment).voxels > WHOLE_IF_WITHIN * wanted.voxels:
            near = set(surfaces.tiles([wanted & self._region], self._region))
            return _mesh(self, segment, tuple(filter(near.__contains__, _tiles(self, segment))))
        return _mesh(self, segment, _tiles(self, segment))

    def cutout(self, shot: Shot) -> Cutout | None:
        layout, ids = self.survey.layout, [[self._id(segment)] for segment in shot.segments]
        return cutout_of(layout, window(shot, self._voxel_nm), ids) if layout.image else None

    def content(self, segment: int) -> tuple[int, ...]:
        bounds = _bounds(self, segment)
        voxels = 0 if _way(segment) == BODY else self._segments.voxels[segment % RANGE]
        return tuple(map(int, (voxels, *bounds.low, *bounds.high)))

    def is_big_enough(self, segment: int, mesh: Mesh) -> bool:
        return bool(self._segments.big_enough[segment])

    def neighbours(self, box: Box, edit: Edit) -> dict[int, int | None]:
        _, ids = self.survey.layout.automatic.labels(Block.covering(box, self._voxel_nm) & self._region)
        bodies = self._segments.final_body[self._segments.id.searchsorted(ids[1:])]
        return {segment: BODY + body if body else None for segment, body in bodies.items()}

    def objection(self, shot: Shot) -> str:
        blue, orange = shot.segments
        if _for_merge_items(self)[[blue, orange]].any():
            return "a piece is kept for the merge tasks"
        if not self._is_pure([orange])[0] or self._strays_at_contact(shot):
            return "a piece straddles two neurons"
        return ""

    def strangers(self, edit: Edit, true: Shot) -> list[Neighbour]:
        """From all over the blue segment, those most like its partner in size and place."""
        blue, partner = true.segments
        touching = _rows(self.survey.table("neighbours"), "one", blue)
        others, places_nm = touching.other.to_numpy(), self._places_nm(touching)
        bodies, sizes = BODY + self._segments.body.to_numpy()[others], self._log_sizes([partner, *others])
        mismatch = np.abs(sizes[1:] - sizes[0]).mean(axis=1)
        mismatch += np.linalg.norm(places_nm - true.box.center_nm, axis=1) / FAR_NM
        is_fit = (bodies != edit.neuron) & self._is_pure(others) & ~_for_merge_items(self)[others]
        ranked = [n for n in np.argsort(mismatch, kind="stable") if is_fit[n]]
        return [Neighbour(int(others[n]), int(bodies[n]), as_point(places_nm[n])) for n in ranked[:STRANGERS_OFFERED]]

    def error_free(self, edit: Edit, true: Shot) -> list[tuple[int, int, Box]]:
        """Automatic segments, not proofread bodies, whose other texture would give the answer away."""
        segments, found = self._segments, []
        is_spare = _for_merge_items(self) & segments.error_free
        mismatch = np.log(segments.voxels[is_spare] / segments.voxels[edit.whole - ALONE]).abs()
        alike = mismatch.nsmallest(max(NEGATIVES_OFFERED, int(ALIKE_SHARE * len(mismatch)))).index
        drawn = np.random.default_rng(edit.whole).permutation(len(alike))[:NEGATIVES_OFFERED]
        for segment, body in segments.body[alike[np.sort(drawn)]].items():
            searched = _bounds(self, segment).in_nm(self._voxel_nm)
            places_nm = self._places_nm(_rows(self.survey.table("neighbours"), "one", segment))
            if max(searched.size_nm) > 2 * SINGLE_HALF_NM and len(places_nm):  # One crop of it is enough.
                searched = Box.around(as_point(places_nm[edit.whole % len(places_nm)]), SINGLE_HALF_NM)
            found.append((ALONE + segment, BODY + body, searched))
        return found

    def link(self, segments: Iterable[int], center_nm: Point) -> str:
        sources, shown = viewer_sources(self.survey.layout), list(segments)
        layers = {
            role: (sources[role], [self._id(n) for n in shown if (_way(n) == BODY) == is_truth])
            for role, is_truth in (("automatic", False), ("proofread", True))
            if sources.get(role)
        }
        return viewer_link(sources.get("image"), layers, center_nm, self._voxel_nm) if layers else ""

    def surface(self, segment: int, tile: Block) -> surfaces.Surface | None:
        layout, way, label_id = self.survey.layout, _way(segment), self._id(segment)
        truth = self._truth
        if way == AMONG_NEIGHBOURS:
            return surfaces.among_neighbours(layout, tile, label_id)
        if way in (ALONE, BODY):
            return surfaces.alone(layout, truth if way == BODY else layout.automatic, tile, label_id)
        return surfaces.piece(layout, truth, tile, label_id, self._id(BODY + self._body_of(segment)))

    def _is_pure(self, segments: Any) -> NDArray[np.bool_]:
        held, labelled = _columns(self._segments, ["held", "labelled"], segments).T
        return np.asarray(held > overlap.PURE_SHARE * labelled)

    def _strays_at_contact(self, shot: Shot) -> bool:
        layout = self.survey.layout
        block = Block.covering(Box.around(shot.box.center_nm, CONTACT_NM), self._voxel_nm) & self._region
        (segments, ids), (bodies, body_ids) = layout.automatic.labels(block), self._truth.labels(block)
        for segment in shot.segments:
            found = body_ids[bodies[(ids == np.uint64(self._id(segment)))[segments] & (bodies > 0)]]
            own = np.uint64(self._id(BODY + int(self._segments.body[segment])))
            if np.count_nonzero(found != own) > MOST_ASTRAY * len(found):
                return True
        return False

    def _body_of(self, piece: int) -> int:
        return int(self._segments["body" if _way(piece) == FIRST_PIECE else "second_body"][piece % RANGE])

    def _id(self, segment: int) -> int:
        return int(self.survey.table("bodies" if _way(segment) == BODY else "segments")["id"].values[segment % RANGE])

    def _places_nm(self, contacts: pd.DataFrame) -> NDArray[np.float64]:
        return np.asarray((_columns(contacts, "xyz") + 0.5) * self._voxel_nm)

    def _log_sizes(self, segments: list[int]) -> NDArray[np.float64]:
        voxels, lows, highs = (_columns(self._segments, names, segments) for names in (["voxels"], LOWS, HIGHS))
        return np.asarray(np.log1p(np.hstack([voxels, highs - lows])))

    @property
    def _segments(self) -> pd.DataFrame:
        return self.survey.table("segments")

    @property
    def _truth(self) -> Volume:
        return self.survey.layout.proofread or self.survey.layout.automatic

    @property
    def _region(self) -> Block:
        return self.survey.layout.region

    @property
    def _voxel_nm(self) -> Point:
        return self.survey.layout.voxel_nm


def _rows(table: pd.DataFrame, sorted_by: str, number: int) -> pd.DataFrame:
    column = table[sorted_by].to_numpy()
    return table.iloc[slice(*column.searchsorted(np.array([number, number + 1], column.dtype)))]


def _columns(table: pd.DataFrame, names: Iterable[str], rows: Any = slice(None)) -> NDArray[np.int64]:
    """Far quicker than pandas' own selection, for a few rows."""
    return np.column_stack([table[name].to_numpy()[rows] for name in names])


def _way(segment: int) -> int:
    return segment - segment % RANGE


@lru_cache(maxsize=4)
def _for_merge_items(volumes: Volumes) -> NDArray[np.bool_]:
    """No split item shows these segments, or a merge item's answer would follow from whether one does."""
    segments = volumes.survey.table("segments")
    return np.asarray(segments.merged | overlap.spares(segments, volumes.survey.table("joins")))


@lru_cache(maxsize=4096)
def _bounds(volumes: Volumes, segment: int) -> Block:
    blocks = _blocks(volumes, segment)
    return Block.of(np.min([block.low for block in blocks], axis=0), np.max([block.high for block in blocks], axis=0))


@lru_cache(maxsize=4096)
def _blocks(volumes: Volumes, segment: int) -> list[Block]:
    """The bounds of what each chunk holds of it."""
    parts, number = volumes.survey.table("parts"), segment % RANGE
    segments, bodies = parts.segment.to_numpy(), parts.body.to_numpy()
    if _way(segment) == BODY:
        rows = np.flatnonzero(bodies == number)
    else:
        rows = np.arange(*segments.searchsorted(np.array([number, number + 1], segments.dtype)))
    if _way(segment) in (FIRST_PIECE, SECOND_PIECE):
        rows = rows[bodies[rows] == volumes._body_of(segment)]
    return [Block.of(row[:3], row[3:]) for row in _columns(parts, LOWS + HIGHS, rows)]


@lru_cache(maxsize=4096)
def _tiles(volumes: Volumes, segment: int) -> tuple[Block, ...]:
    return tuple(surfaces.tiles(_blocks(volumes, segment), volumes.survey.layout.region))


@lru_cache(maxsize=28)
def _mesh(volumes: Volumes, segment: int, tiles: tuple[Block, ...]) -> Mesh:
    return surfaces.welded(volumes.surface(segment, tile) for tile in tiles)
