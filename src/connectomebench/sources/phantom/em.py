"""A plain imitation of electron microscopy: light cells in dark membranes, blurred and noisy."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

CYTOPLASM, BETWEEN_CELLS, MEMBRANE = 190, 140, 50
BLUR_VOXELS, NOISE = 0.5, 18


def synthetic_em(random: Generator, bodies: NDArray[np.int32]) -> NDArray[np.uint8]:
    grey = np.where(bodies > 0, np.float32(CYTOPLASM), np.float32(BETWEEN_CELLS))
    for axis in range(3):
        grey[np.diff(bodies, axis=axis, append=bodies.take([-1], axis)) != 0] = MEMBRANE
    noisy = gaussian_filter(grey, BLUR_VOXELS) + NOISE * random.standard_normal(grey.shape, np.float32)
    return np.asarray(noisy.clip(0, 255), np.uint8)
