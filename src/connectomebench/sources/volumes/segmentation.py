"""A pair of label volumes, as sampling sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from connectomebench.core.geometry import Box, Mesh, Point, as_point
from connectomebench.sites import MAX_GAP_NM, SINGLE_HALF_NM, Shot
from connectomebench.sources.links import viewer_link
from connectomebench.sources.segmentation import Edit, Neighbour, Omissions
from connectomebench.sources.volumes import surfaces
from connectomebench.sources.volumes.blocks import Block
from connectomebench.sources.volumes.chunks import HIGHS, LOWS
from connectomebench.sources.volumes.survey import Survey

NEGATIVES_OFFERED = 12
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
        joins = self.survey.table("clean_contacts").query("body == other_body")
        ids, known = self._segments.id.to_numpy(), joins.query("is_known and other_is_known")
        left_out.counts["a piece is mostly unlabelled"] += len(joins) - len(known)
        for join, place_nm in zip(known.itertuples(), self._places_nm(known), strict=True):
            name = f"join-{ids[join.one]}-{ids[join.other]}"
            yield Edit(name, BODY + join.body, (join.one, join.other), near_nm=as_point(place_nm))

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

    def is_big_enough(self, segment: int, mesh: Mesh) -> bool:
        return bool(self._segments.big_enough[segment])

    def neighbours(self, box: Box, edit: Edit) -> dict[int, int | None]:
        _, ids = self.survey.layout.automatic.labels(Block.covering(box, self._voxel_nm) & self._region)
        bodies = self._segments.final_body[self._segments.id.searchsorted(ids[1:])]
        return {segment: BODY + body if body else None for segment, body in bodies.items()}

    def strangers(self, edit: Edit, true: Shot) -> list[Neighbour]:
        """From all over the blue segment, those most like its partner in size and place."""
        blue, partner = true.segments
        touching, sizes = _both_ways(self.survey).loc[blue:blue], _log_sizes(self.survey)
        others, bodies = touching.other.to_numpy(), BODY + touching.other_body.to_numpy()
        places_nm = self._places_nm(touching)
        mismatch = np.abs(sizes[others] - sizes[partner]).mean(axis=1)
        mismatch += np.linalg.norm(places_nm - true.box.center_nm, axis=1) / true.box.diagonal_nm
        ranked = [n for n in np.argsort(mismatch, kind="stable") if bodies[n] != edit.neuron]
        return [Neighbour(int(others[n]), int(bodies[n]), as_point(places_nm[n])) for n in ranked[:NEGATIVES_OFFERED]]

    def error_free(self, edit: Edit, true: Shot) -> list[tuple[int, int, Box]]:
        """Automatic segments, not proofread bodies, whose other texture would give the answer away."""
        segments, contacts, found = self._segments, _both_ways(self.survey), []
        mismatch = np.log(segments.voxels[segments.error_free] / segments.voxels[edit.whole - ALONE]).abs()
        for segment, body in segments.body[mismatch.nsmallest(NEGATIVES_OFFERED).index].items():
            searched = _bounds(self, segment).in_nm(self._voxel_nm)
            places_nm = self._places_nm(contacts.loc[segment:segment])
            if max(searched.size_nm) > 2 * SINGLE_HALF_NM and len(places_nm):  # One crop of it is enough.
                searched = Box.around(as_point(places_nm[edit.whole % len(places_nm)]), SINGLE_HALF_NM)
            found.append((ALONE + segment, BODY + body, searched))
        return found

    def link(self, segments: Iterable[int], center_nm: Point) -> str:
        layout, shown = self.survey.layout, list(segments)
        layers = {
            role: (volume.reference.viewer_source, [self._id(n) for n in shown if (_way(n) == BODY) == is_truth])
            for role, volume, is_truth in (
                ("automatic", layout.automatic, False),
                ("proofread", layout.proofread, True),
            )
            if volume and volume.reference.viewer_source
        }
        image = layout.image.reference.viewer_source if layout.image else ""
        return viewer_link(image, layers, center_nm, layout.voxel_nm) if layers else ""

    def surface(self, segment: int, tile: Block) -> surfaces.Surface | None:
        layout, way, label_id = self.survey.layout, _way(segment), self._id(segment)
        truth = layout.proofread or layout.automatic
        if way == AMONG_NEIGHBOURS:
            return surfaces.among_neighbours(layout, tile, label_id)
        if way in (ALONE, BODY):
            return surfaces.alone(layout, truth if way == BODY else layout.automatic, tile, label_id)
        return surfaces.piece(layout, truth, tile, label_id, self._id(BODY + self._body_of(segment)))

    def _body_of(self, piece: int) -> int:
        return int(self._segments["body" if _way(piece) == FIRST_PIECE else "second_body"][piece % RANGE])

    def _id(self, segment: int) -> int:
        return int(_ids(self.survey, "bodies" if _way(segment) == BODY else "segments")[segment % RANGE])

    def _places_nm(self, contacts: pd.DataFrame) -> NDArray[np.float64]:
        return np.asarray((contacts[["x", "y", "z"]].to_numpy() + 0.5) * self._voxel_nm)

    @property
    def _segments(self) -> pd.DataFrame:
        return self.survey.table("segments")

    @property
    def _region(self) -> Block:
        return self.survey.layout.region

    @property
    def _voxel_nm(self) -> Point:
        return self.survey.layout.voxel_nm


def _way(segment: int) -> int:
    return segment - segment % RANGE


@lru_cache(maxsize=4096)
def _bounds(source: Volumes, segment: int) -> Block:
    blocks = _blocks(source, segment)
    return Block.of(np.min([block.low for block in blocks], axis=0), np.max([block.high for block in blocks], axis=0))


@lru_cache(maxsize=4096)
def _blocks(source: Volumes, segment: int) -> list[Block]:
    """The bounds of what each chunk holds of it."""
    (segments, bodies, corners), number = _parts(source.survey), segment % RANGE
    if _way(segment) == BODY:
        rows = np.flatnonzero(bodies == number)
    else:
        rows = np.arange(*segments.searchsorted([number, number + 1]))
    if _way(segment) in (FIRST_PIECE, SECOND_PIECE):
        rows = rows[bodies[rows] == source._body_of(segment)]
    return [Block.of(row[:3], row[3:]) for row in corners[rows]]


@lru_cache(maxsize=2)
def _parts(survey: Survey) -> tuple[NDArray[np.int64], ...]:
    parts = survey.table("parts")
    return parts.segment.to_numpy(), parts.body.to_numpy(), parts[LOWS + HIGHS].to_numpy()


@lru_cache(maxsize=4096)
def _tiles(source: Volumes, segment: int) -> tuple[Block, ...]:
    return tuple(surfaces.tiles(_blocks(source, segment), source.survey.layout.region))


@lru_cache(maxsize=48)
def _mesh(source: Volumes, segment: int, tiles: tuple[Block, ...]) -> Mesh:
    return surfaces.welded(source.surface(segment, tile) for tile in tiles)


@lru_cache(maxsize=4)
def _ids(survey: Survey, table: str) -> NDArray[np.uint64]:
    return np.asarray(survey.table(table).id)


@lru_cache(maxsize=2)
def _both_ways(survey: Survey) -> pd.DataFrame:
    """Each segment's contacts with those whose neuron is known, by its number."""
    pairs = survey.table("clean_contacts").query("is_known and other_is_known")
    mirrored = pairs.assign(one=pairs.other, other=pairs.one, other_body=pairs.body)
    return pd.concat([pairs, mirrored]).sort_values(["one", "other"]).set_index("one")


@lru_cache(maxsize=2)
def _log_sizes(survey: Survey) -> NDArray[np.float64]:
    segments = survey.table("segments")
    spans = segments[HIGHS].to_numpy() - segments[LOWS].to_numpy()
    return np.asarray(np.log1p(np.column_stack([segments.voxels, spans])))
