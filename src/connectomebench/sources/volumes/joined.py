"""Two pieces of several segments each, shown as two segments are."""

from dataclasses import dataclass

import numpy as np

from connectomebench.core.geometry import Box, Mesh
from connectomebench.sites import Shot
from connectomebench.sites.slices import Cutout, window
from connectomebench.sources.volumes.cutouts import cutout_of
from connectomebench.sources.volumes.segmentation import Volumes
from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import HIGHS, LOWS


@dataclass(frozen=True)
class JoinedVolumes(Volumes):
    pieces: tuple[tuple[int, ...], ...]
    """The rows of each one's segments. It goes by the first."""

    def mesh(self, segment: int, box: Box | None = None) -> Mesh:
        layout, parts, plain = self.survey.layout, self.survey.table("parts"), Volumes(self.survey)
        block = Block.covering(box, layout.voxel_nm) if box else layout.region
        own = parts[parts.segment.isin(self._members(segment))]
        is_near = np.all((own[LOWS].to_numpy() < block.high) & (own[HIGHS].to_numpy() > block.low), axis=1)
        return Mesh.joined([plain.mesh(member, box) for member in sorted({segment, *own.segment[is_near]})])

    def cutout(self, shot: Shot) -> Cutout | None:
        layout = self.survey.layout
        ids = [list(map(self._id, self._members(segment))) for segment in shot.segments]
        return cutout_of(layout, window(shot, layout.voxel_nm), ids) if layout.image else None

    def _members(self, segment: int) -> tuple[int, ...]:
        return next(piece for piece in self.pieces if piece[0] == segment)
