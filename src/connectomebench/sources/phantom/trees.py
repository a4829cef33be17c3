"""Branching, tapering centre lines with boutons and spines. Lengths are nm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

Floats = NDArray[np.float64]

PUSHES, PUSH_REACH, STRIDE = 10, 420, 3
SNUG = 0.75
"""Pushed neighbours end this share of their two radii apart, so they still press on each other."""


@dataclass(frozen=True)
class Habit:
    """How one kind of process grows. Rates are per micron."""

    step: float
    wander: float
    fork_rate: float
    bouton_rate: float = 0
    spine_rate: float = 0
    taper: float = 0.75
    """The share of its radius that a branch keeps at its end."""
    max_depth: int = 2


@dataclass(frozen=True)
class Branch:
    points: Floats
    radii: Floats
    children: list[tuple[int, "Branch"]]
    """Each with the point that it leaves from."""

    def walk(self) -> Iterator["Branch"]:
        yield self
        for _, child in self.children:
            yield from child.walk()


def unit(vectors: Floats) -> Floats:
    result: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return result


def any_heading(random: Generator) -> Floats:
    return unit(random.normal(size=3))


def grow(
    random: Generator, habit: Habit, start: Floats, heading: Floats, radius: float, length: float, depth: int = 0
) -> Branch:
    count = max(4, int(length / habit.step))
    headings = unit(heading + habit.wander * (_smooth(random, (count, 3), 7) + _smooth(random, (count, 3), 40)))
    points = start + habit.step * (np.cumsum(headings, axis=0) - headings[0])
    plain = radius * np.linspace(1, habit.taper, count) * np.exp(0.16 * _smooth(random, (count,), 4))
    radii = plain.copy()

    def places(rate: float) -> list[int]:
        return list(random.integers(1, count - 1, random.poisson(rate * length / 1000)))

    for at in places(habit.bouton_rate):
        swelling = np.exp(-(((np.arange(count) - at) / random.uniform(4, 8)) ** 2))
        radii = np.maximum(radii, random.uniform(1.6, 2.6) * plain * swelling)
    children = [(at, _spine(random, habit, points[at], headings[at], plain[at])) for at in places(habit.spine_rate)]
    for at in places(habit.fork_rate if depth < habit.max_depth else 0):
        turned = unit(headings[at] + random.uniform(0.6, 2) * _across(random, headings[at]))
        thinner, shorter = plain[at] * random.uniform(0.65, 0.95), length * random.uniform(0.25, 0.6)
        children.append((at, grow(random, habit, points[at], turned, thinner, shorter, depth + 1)))
    return Branch(points, radii, children)


def push_apart(trees: Sequence[Branch]) -> None:
    """Bends trees around each other, in place, so that they touch instead of cutting through one another."""
    branches = [(number, branch) for number, tree in enumerate(trees) for branch in tree.walk()]
    owner = np.concatenate([np.full(len(branch.radii), number) for number, branch in branches])[::STRIDE]
    radii = np.concatenate([branch.radii for _, branch in branches])
    ends = np.cumsum([len(branch.radii) for _, branch in branches])
    for _ in range(PUSHES):
        points = np.concatenate([branch.points for _, branch in branches])[::STRIDE]
        pairs = KDTree(points).query_pairs(PUSH_REACH, output_type="ndarray")
        one, other = pairs[owner[pairs[:, 0]] != owner[pairs[:, 1]]].T
        apart = points[one] - points[other]
        wanted = np.minimum(SNUG * (radii[one * STRIDE] + radii[other * STRIDE]), PUSH_REACH)
        push = unit(apart) * np.maximum(wanted - np.linalg.norm(apart, axis=1), 0)[:, None]
        shifts = np.zeros((len(radii), 3))
        np.add.at(shifts, one * STRIDE, push)
        np.add.at(shifts, other * STRIDE, -push)
        for (_, branch), shift in zip(branches, np.split(shifts, ends), strict=False):
            branch.points[:] += gaussian_filter1d(shift, 3, axis=0)
        for _, branch in branches:
            for at, child in branch.children:
                fading = np.exp(-np.arange(len(child.points)) / 8)[:, None]
                child.points[:] += fading * (branch.points[at] - child.points[0])


def _spine(random: Generator, habit: Habit, base: Floats, heading: Floats, shaft: float) -> Branch:
    """A thin neck and a round head."""
    length, neck, head = shaft + random.uniform(500, 1200), random.uniform(65, 85), random.uniform(110, 220)
    along = np.linspace(0, length, max(5, int(length / habit.step)))
    bend = 0.15 * np.outer(along**2 / length, any_heading(random))
    points = base + np.outer(along, _across(random, heading)) + bend
    return Branch(points, neck + (head - neck) * np.exp(-(((along - 0.9 * length) / head) ** 2)), [])


def _across(random: Generator, heading: Floats) -> Floats:
    return unit(np.asarray(np.cross(heading, any_heading(random)), dtype=float))


def _smooth(random: Generator, shape: tuple[int, ...], steps: float) -> Floats:
    """Noise of unit spread that changes over about this many steps."""
    margin = int(3 * steps)
    noise = gaussian_filter1d(random.normal(size=(shape[0] + 2 * margin, *shape[1:])), steps, axis=0)
    return np.asarray(noise[margin:-margin] * np.sqrt(2 * np.sqrt(np.pi) * steps))
