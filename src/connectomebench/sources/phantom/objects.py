"""Whole objects of the five segment classes. Lengths are nm."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from trimesh.creation import icosphere

from connectomebench.core.geometry import Mesh
from connectomebench.sources.phantom.trees import Branch, Floats, Habit, any_heading, grow, unit

DENDRITE = Habit(step=900, wander=0.2, fork_rate=0.025, spine_rate=0.06, taper=0.4)
AXON = Habit(step=900, wander=0.25, fork_rate=0.015, bouton_rate=0.03, taper=0.7)
SCRAP = Habit(step=90, wander=0.3, fork_rate=0.1, bouton_rate=0.25, spine_rate=0.3, max_depth=1)
GLIA = Habit(step=500, wander=0.6, fork_rate=0.22, bouton_rate=0.15, taper=0.3)
VESSEL = Habit(step=900, wander=0.25, fork_rate=0.012, taper=0.9, max_depth=1)
SIDES = 8  # Even, so that a ring is the same whichever sign LAPACK gives its axis.
ORIGIN = np.zeros(3)


def single_soma(random: Generator, center: Floats = ORIGIN) -> Mesh:
    radius, reach = random.uniform(4000, 7000), random.uniform(25_000, 110_000)
    processes = [
        grow(random, DENDRITE, center, any_heading(random), random.uniform(500, 1100), reach * random.uniform(0.5, 1))
        for _ in range(random.integers(2, 8))
    ]
    processes.append(grow(random, AXON, center, any_heading(random), 300, 1.5 * reach))
    return Mesh.joined([_lump(random, center, radius, 0.09), *map(_tubes, processes)])


def multiple_somas(random: Generator) -> Mesh:
    cells = [single_soma(random)]
    for _ in range(random.choice([1, 1, 2])):
        bridge = grow(random, replace(DENDRITE, taper=1), ORIGIN, any_heading(random), 500, random.uniform(15e3, 9e4))
        cells += [_tubes(bridge), single_soma(random, bridge.points[-1])]
    return Mesh.joined(cells)


def process(random: Generator) -> Mesh:
    habit, radius, length = [(AXON, 250, 150_000), (DENDRITE, 700, 80_000), (SCRAP, 130, 9000)][random.integers(3)]
    return _tubes(grow(random, habit, ORIGIN, any_heading(random), radius, length * random.uniform(0.3, 1.3)))


def nucleus(random: Generator) -> Mesh:
    return _lump(random, ORIGIN, random.uniform(3000, 5500), random.uniform(0.05, 0.11))


def non_neuronal(random: Generator) -> Mesh:
    if random.random() < 0.35:
        length = random.uniform(40_000, 120_000)
        return _tubes(grow(random, VESSEL, ORIGIN, any_heading(random), random.uniform(1800, 3200), length))
    arms = [
        grow(random, GLIA, ORIGIN, any_heading(random), random.uniform(400, 900), random.uniform(12_000, 26_000))
        for _ in range(random.integers(6, 13))
    ]
    return Mesh.joined([_lump(random, ORIGIN, random.uniform(2500, 4500), 0.18), *map(_tubes, arms)])


MAKERS: dict[str, Callable[[Generator], Mesh]] = {
    "a": single_soma,
    "b": multiple_somas,
    "c": process,
    "d": nucleus,
    "e": non_neuronal,
}


def _lump(random: Generator, center: Floats, radius: float, roughness: float) -> Mesh:
    sphere = icosphere(4)
    waves = random.normal(size=(3, 40)) * np.geomspace(1, 12, 40)
    heights = np.sin(sphere.vertices @ waves + random.uniform(0, 7, 40)) @ np.geomspace(1, 0.08, 40)
    stretch = radius * random.uniform(0.8, 1.25, 3)
    return Mesh.of(
        center + sphere.vertices * stretch * (1 + roughness * heights / heights.std())[:, None], sphere.faces
    )


def _tubes(tree: Branch) -> Mesh:
    return Mesh.joined([_tube(branch) for branch in tree.walk()])


def _tube(branch: Branch) -> Mesh:
    along = unit(np.gradient(branch.points, axis=0))
    side = np.linalg.svd(along, full_matrices=False)[2][-1]  # The direction that it runs least in.
    one = unit(np.asarray(np.cross(along, side), dtype=float))
    angles = np.linspace(0, 2 * np.pi, SIDES, endpoint=False)[:, None]
    rings = one[:, None] * np.cos(angles) + np.cross(along, one)[:, None] * np.sin(angles)
    radii = np.concatenate([[1], branch.radii[1:-1], [1]])  # Closes both ends.
    here = np.arange(rings.size // 3).reshape(-1, SIDES)
    beside = np.roll(here, -1, axis=1)
    faces = [np.stack([here[:-1], beside[:-1], beside[1:]], -1), np.stack([here[:-1], beside[1:], here[1:]], -1)]
    return Mesh.of(branch.points[:, None] + radii[:, None, None] * rings, np.concatenate(faces).reshape(-1, 3))
