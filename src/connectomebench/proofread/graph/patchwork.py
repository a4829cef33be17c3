"""Several boxes, read as one volume."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectomebench.volumes.blocks import Block
from connectomebench.volumes.volume import Ids, Numbers, Volume


@dataclass(frozen=True)
class Patchwork:
    parts: tuple[tuple[Volume, Block], ...]
    holes: tuple[Block, ...] = ()

    def read(self, block: Block) -> NDArray[Any]:
        """It is 0 outside every box, and in the holes."""
        found = [(volume, box & block) for volume, box in self.parts if (box & block).voxels]
        if found and found[0][1] == block and not self.holes:
            return found[0][0].read(block)
        patches = [(box, volume.read(box)) for volume, box in found]
        voxels = np.zeros(block.shape[::-1], np.result_type(bool, *(patch for _, patch in patches)))
        for box, patch in patches:
            voxels[box.within(block)] = patch
        for hole in (hole & block for hole in self.holes if (hole & block).voxels):
            voxels[hole.within(block)] = 0
        return voxels

    def numbered(self, voxels: NDArray[Any]) -> tuple[Numbers, Ids]:
        return self.parts[0][0].numbered(voxels)
