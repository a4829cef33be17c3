"""A plain agglomeration, for more merge errors: it joins the fragments whose contact is bright, as cytoplasm is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from connectomebench.core.geometry import Box, Mesh, as_point
from connectomebench.core.records import AGGLOMERATED
from connectomebench.sites import Shot
from connectomebench.sites.slices import Cutout, window
from connectomebench.sources.segmentation import Edit, Join, Omissions, WrongJoin
from connectomebench.sources.volumes.cutouts import grown_marks, joined_cutout_of
from connectomebench.sources.volumes.segmentation import BODY, RANGE, SECOND_PIECE, Volumes
from connectomebench.volumes import surfaces
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import FACES, HIGHS, LOWS, PAIR
from connectomebench.volumes.overlap import CLEAN_SHARE, KNOWN_SHARE
from connectomebench.volumes.survey import NM3_PER_UM3

JOINED = SECOND_PIECE + RANGE
"""With the row of a contact added, the number of its two fragments as one segment."""
JOINED_SHARE = 0.25
"""Of the area of all contacts."""
RIGHT_JOINS_OFFERED = 24
CONTACT_NM = 100
TILE = 96


@dataclass(frozen=True)
class Agglomerated(Volumes):
    min_piece_um3: float
    grow_voxels: int

    def wrong_joins(self, left_out: Omissions) -> Iterator[WrongJoin]:
        """Each with the right joins that are most like it in size."""
        made, segments = self._joined_contacts(), self._segments
        is_clear = segments.error_free.to_numpy()[made[PAIR]].all(axis=1)
        is_right = np.equal(*segments.body.to_numpy()[made[PAIR]].T)
        right, wrong = made[is_clear & is_right], made[is_clear & ~is_right]
        left_out.counts["a joined fragment is not clearly of one neuron"] += int((~is_clear & ~is_right).sum())
        right_joins, tree = list(self._joins(right)), KDTree(self._log_measures(right))
        for join, measures in zip(self._joins(wrong), self._log_measures(wrong), strict=True):
            _, nearest = tree.query(measures, RIGHT_JOINS_OFFERED)
            yield WrongJoin(
                id="-".join([AGGLOMERATED, *map(self.name, join.pieces)]),
                neuron=join.neurons[0],
                pieces=join.pieces,
                join=join,
                alike=tuple(right_joins[row] for row in nearest if row < len(right_joins)),
            )

    def training_joins(self) -> Iterator[Edit]:
        """All whose truth is clear, right or wrong."""
        made = self._joined_contacts()
        for join in self._joins(made[self._segments.error_free.to_numpy()[made[PAIR]].all(axis=1)]):
            name, (neuron, *others) = "-".join([AGGLOMERATED, *map(self.name, join.pieces)]), join.neurons
            yield Edit(name, neuron, join.pieces, join.whole, near_nm=join.near_nm, other_neurons=tuple(others))

    def is_clear(self, shot: Shot) -> bool:
        """Whether the truth gives each fragment to its own neuron, both at the contact and in all that the EM shows."""
        layout = self.survey.layout
        assert layout.proofread
        contact = Box.around(shot.box.center_nm, CONTACT_NM)
        near, shown = (Block.covering(box, self._voxel_nm) for box in (contact, window(shot, self._voxel_nm)))
        block = shown & self._region
        fragments, (bodies, body_ids) = layout.automatic.read(block), layout.proofread.labels(block)
        for segment in shot.segments:
            is_own = body_ids == np.uint64(self._id(BODY + int(self._segments.body[segment])))
            for part in (block, near & block):
                found = bodies[part.within(block)][fragments[part.within(block)] == self._id(segment)]
                own, labelled = np.count_nonzero(is_own[found]), np.count_nonzero(found)
                if labelled <= KNOWN_SHARE * len(found) or own < CLEAN_SHARE * labelled:
                    return False
        return True

    def brightness(self, shot: Shot) -> float:
        """Of the two fragments against all that the EM shows, in standard deviations."""
        layout = self.survey.layout
        assert layout.image
        block = Block.covering(window(shot, self._voxel_nm), self._voxel_nm) & self._region
        grey, fragments = np.nan_to_num(layout.image.read(block)), layout.automatic.read(block)
        one, other = (fragments == self._id(segment) for segment in shot.segments)
        contrast = grey[one | other].mean(dtype=float) - grey.mean(dtype=float)
        return float(contrast / (grey.std(dtype=float) or 1))

    def mesh(self, segment: int, box: Box | None = None) -> Mesh:
        """Two joined fragments are meshed anew as one, so that no wall or crease lies between them."""
        if segment < JOINED:
            return super().mesh(segment, box)
        pieces = [int(self.survey.table("contacts")[side].iloc[segment - JOINED]) for side in PAIR]
        lows, highs = (np.array([self._segments[name].to_numpy()[pieces] for name in end]) for end in (LOWS, HIGHS))
        wanted = Block.of(lows.min(axis=1), highs.max(axis=1)).grown(self.grow_voxels + 1) & self._region
        if box:
            wanted &= Block.covering(box, self._voxel_nm).grown(1)
        layout, ids = self.survey.layout, list(map(self._id, pieces))
        return surfaces.welded(
            surfaces.of_mask(layout, tile, grown_marks(layout, tile.grown(surfaces.HALO), ids, self.grow_voxels) > 0)
            for tile in wanted.chunks(TILE)
        )

    def cutout(self, shot: Shot) -> Cutout | None:
        if not (self.survey.layout.image and shot.joined):
            return super().cutout(shot)
        ids = list(map(self._id, shot.segments))
        return joined_cutout_of(self.survey.layout, window(shot, self._voxel_nm), ids, self.grow_voxels)

    def _joined_contacts(self) -> pd.DataFrame:
        """The brightest among fragments that are large enough to ask about. The truth has no say in this."""
        contacts, voxel_nm3 = self.survey.table("contacts"), np.prod(self._voxel_nm)
        is_large = self._segments.voxels.to_numpy() * voxel_nm3 >= self.min_piece_um3 * NM3_PER_UM3
        contacts = contacts[is_large[contacts.one] & is_large[contacts.other]]
        areas_nm2 = sum(contacts[faces] * (voxel_nm3 / nm) for faces, nm in zip(FACES, self._voxel_nm, strict=True))
        brightest = contacts.assign(area_nm2=areas_nm2).sort_values("image", ascending=False, kind="stable")
        before_nm2 = brightest.area_nm2.cumsum() - brightest.area_nm2
        return brightest[before_nm2 < JOINED_SHARE * brightest.area_nm2.sum()]

    def _joins(self, contacts: pd.DataFrame) -> Iterator[Join]:
        bodies, pairs = self._segments.body.to_numpy(), contacts[PAIR].to_numpy().tolist()
        for row, (one, other), place_nm in zip(contacts.index, pairs, self._places_nm(contacts), strict=True):
            neurons = dict.fromkeys(BODY + int(bodies[piece]) for piece in (one, other))
            yield Join((one, other), JOINED + int(row), tuple(neurons), as_point(place_nm))

    def _log_measures(self, contacts: pd.DataFrame) -> NDArray[np.float64]:
        """The smaller fragment sets the scale of the pictures, so it counts most."""
        smaller, larger = np.sort(self._segments.voxels.to_numpy()[contacts[PAIR]], axis=1).T
        return np.asarray(np.log(np.column_stack([smaller, larger, contacts.area_nm2])) * (2, 1, 1)).round(6)
