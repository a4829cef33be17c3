"""A block of packed neurites, and an automatic segmentation of it with breaks and false joins."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from connectomebench.sources.phantom.trees import Branch, Floats, Habit, any_heading, grow, push_apart, unit

SHAPE_ZYX = (200, 256, 256)
VOXEL_NM_ZYX = np.array([40.0, 32.0, 32.0])
AXON = Habit(step=50, wander=0.3, fork_rate=0.07, bouton_rate=0.2, taper=0.85, max_depth=1)
DENDRITE = Habit(step=60, wander=0.16, fork_rate=0.06, spine_rate=1.1, max_depth=1)
BUNDLES_PER_UM3, DENDRITES_PER_UM3 = 0.45, 0.06
BREAKS_PER_UM = 0.26
FALSE_JOINS_PER_UM3 = 0.3
MISSING_SLICES = 3
ROUGHNESS = 0.16
MIN_JOINED_VOXELS, MAX_JOINED_RATIO, JOIN_REACH = 500, 5, 5

Labels = NDArray[np.int32]


def grow_tissue(random: Generator, shape_zyx: tuple[int, int, int]) -> tuple[Labels, Labels]:
    """The automatic and the proofread labels. Points are z, y, x in here."""
    size_nm = VOXEL_NM_ZYX * shape_zyx
    block = _Block(random, shape_zyx)
    neurites = list(_neurites(random, size_nm))
    push_apart(neurites)
    for body, neurite in enumerate(neurites, 1):
        block.paint(neurite, body, block.new_piece(body))
    pieces, body_of = block.pieces, np.array(block.body_of, np.int32)

    # Every neurite that crosses the missing slices breaks there, so a gap alone tells nothing.
    gap = shape_zyx[0] * 2 // 5
    pieces[gap : gap + MISSING_SLICES] = 0
    pieces[gap:] += np.int32(len(body_of)) * (pieces[gap:] > 0)
    body_of = np.tile(body_of, 2)

    joins = int(FALSE_JOINS_PER_UM3 * size_nm.prod() / 1e9)
    return _falsely_joined(random, pieces, body_of, block.breaks, joins)[pieces], body_of[pieces]


def _neurites(random: Generator, size_nm: Floats) -> Iterator[Branch]:
    um3, length = size_nm.prod() / 1e9, 1.15 * float(size_nm.max())

    def course() -> tuple[Floats, Floats]:
        heading = any_heading(random)
        return random.uniform(0.03, 0.97, 3) * size_nm - heading * length / 2, heading

    for _ in range(round(DENDRITES_PER_UM3 * um3)):
        yield grow(random, DENDRITE, *course(), random.uniform(170, 340), length)
    for _ in range(round(BUNDLES_PER_UM3 * um3)):
        start, heading = course()
        for _ in range(random.integers(1, 5)):  # Axons of a bundle run close beside each other.
            beside, along = start + random.normal(0, 170, 3), unit(heading + random.normal(0, 0.04, 3))
            yield grow(random, AXON, beside, along, random.uniform(85, 160), length)


class _Block:
    """Each voxel goes to the neurite that it lies deepest in, so neighbours flatten against each other."""

    def __init__(self, random: Generator, shape: tuple[int, int, int]) -> None:
        self.random = random
        self.pieces = np.zeros(shape, np.int32)
        self.body_of = [0]
        self.breaks: list[Floats] = []
        noise = gaussian_filter(random.standard_normal(shape, np.float32), 1.6)
        self._depth = (1 + ROUGHNESS * np.clip(noise / noise.std(), -2, 2)) ** 2
        self._axes = [((np.arange(n) + 0.5) * nm).astype(np.float32) for n, nm in zip(shape, VOXEL_NM_ZYX, strict=True)]

    def new_piece(self, body: int) -> int:
        self.body_of.append(body)
        return len(self.body_of) - 1

    def paint(self, branch: Branch, body: int, piece: int) -> None:
        step_um = np.linalg.norm(branch.points[1] - branch.points[0]) / 1000
        reach = (1 + 2 * ROUGHNESS) * branch.radii[:, None]
        lows = np.clip((branch.points - reach) / VOXEL_NM_ZYX, 0, self.pieces.shape).astype(int)
        highs = np.clip((branch.points + reach) / VOXEL_NM_ZYX + 1, 0, self.pieces.shape).astype(int)
        breaking = self.random.random(len(lows)) < BREAKS_PER_UM * step_um
        pieces = []
        for point, radius, low, high, breaks in zip(branch.points, branch.radii, lows, highs, breaking, strict=True):
            if breaks:
                piece = self.new_piece(body)
                self.breaks.append(point)
            pieces.append(piece)
            if (high > low).all():
                self._ball(point, radius, tuple(map(slice, low, high)), piece)
        for at, child in branch.children:
            self.paint(child, body, pieces[at])

    def _ball(self, center: Floats, radius: float, box: tuple[slice, ...], piece: int) -> None:
        z, y, x = (((axis[part] - at) / radius) ** 2 for axis, part, at in zip(self._axes, box, center, strict=True))
        depth = z[:, None, None] + y[:, None] + x
        deeper = depth < self._depth[box]
        self._depth[box][deeper] = depth[deeper]
        self.pieces[box][deeper] = piece


def _falsely_joined(random: Generator, pieces: Labels, body_of: Labels, breaks: list[Floats], count: int) -> Labels:
    """The automatic label of each piece. As in real tissue, a false join lies where a neurite has broken."""
    label_of = np.arange(len(body_of), dtype=np.int32)
    voxels = np.bincount(pieces.ravel(), minlength=len(body_of))
    free = voxels >= MIN_JOINED_VOXELS
    free[0] = False
    for site in (random.permutation(breaks) / VOXEL_NM_ZYX).astype(int):
        near = pieces[tuple(slice(max(0, at - JOIN_REACH), max(0, at + JOIN_REACH)) for at in site)]
        for one, other in np.unique(np.stack([near[..., 1:].ravel(), near[..., :-1].ravel()], axis=1), axis=0):
            alike = max(voxels[one], voxels[other]) <= MAX_JOINED_RATIO * min(voxels[one], voxels[other])
            if count and free[one] and free[other] and alike and body_of[one] != body_of[other]:
                label_of[other], free[[one, other]], count = one, False, count - 1
                break
    return label_of
