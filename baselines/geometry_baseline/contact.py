"""Split errors: how two segments meet, and whether one carries on where the other ends."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from connectomebench.public import Mesh
from geometry_baseline.surface import Floats, SurfaceSample, norm, unit

REACH_NM = 800
RADII_NM = (100, 200, 400, 800)
RADII_IN_CONTACTS = (1.5, 3)
"""Radii in units of the contact's own, which mean the same in fine and in coarse tissue."""
RIMS = (1, 2.5, 5)
COARSE, FINE = 1200, 1500


def contact_features(blue: Mesh, orange: Mesh) -> Iterator[Any]:
    site = _site(blue, orange)
    one, other = (_around(mesh, site) for mesh in (blue, orange))
    gaps = [
        _tree(b.points).query(a.points, distance_upper_bound=REACH_NM / 3)[0] for a, b in ((one, other), (other, one))
    ]
    gap = min(gaps[0].min(), REACH_NM / 3)
    spacing = max(np.sqrt(side.area / len(side)) for side in (one, other))
    touching = [away <= gap + 0.8 * spacing for away in gaps]
    patches = one[touching[0]], other[touching[1]]
    normal = unit(patches[0].facing - patches[1].facing)
    radius = np.sqrt((patches[0].area + patches[1].area) / 2 / np.pi)
    spreads, _ = patches[1].axes()
    yield from (np.log(radius), gap / (gap + radius), *np.log(spreads / radius))
    yield from (*(float(norm(patch.facing)) for patch in patches), unit(patches[0].facing) @ unit(patches[1].facing))

    free = one[~touching[0]], other[~touching[1]]
    for rim in RIMS:
        near = [
            side[~touch & (away <= gap + (0.8 + rim) * spacing)]
            for side, touch, away in zip((one, other), touching, gaps, strict=True)
        ]
        yield from _seam(near[0], near[1], normal)
    for reach in (*RADII_NM, *np.multiply(RADII_IN_CONTACTS, radius)):
        balls = [side[norm(side.points - site) <= reach + gap / 2] for side in free]
        yield from _arms(balls[0], balls[1], site, normal, reach, radius)


def _tree(points: Floats) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)


def _site(blue: Mesh, orange: Mesh) -> Floats:
    """The place of contact that is nearest to the middle of all contact."""
    few = orange.vertices_nm[:: len(orange.vertices_nm) // COARSE + 1].astype(float)
    many = blue.vertices_nm[orange.bounds.grown(REACH_NM / 4).holds(blue.vertices_nm)]
    many = many if len(many) else blue.vertices_nm
    many = many[:: len(many) // (4 * COARSE) + 1].astype(float)
    tree = _tree(many)
    gaps, nearest = tree.query(few, distance_upper_bound=tree.query(few[::16])[0].min() + 30)
    close = gaps <= gaps.min() + 20
    middles = (few[close] + many[nearest[close]]) / 2
    return np.asarray(middles[norm(middles - middles.mean(axis=0)).argmin()])


def _around(mesh: Mesh, site: Floats) -> SurfaceSample:
    distances = norm(mesh.vertices_nm - site.astype(np.float32))[mesh.faces[:, 0]]
    return SurfaceSample.of(mesh, FINE, mesh.faces[distances <= distances.min() + REACH_NM])


def _seam(one: SurfaceSample, other: SurfaceSample, normal: Floats) -> list[Any]:
    """Across a false cut the skin runs on smoothly. Two cells that touch meet in a crease."""
    if not len(one) or not len(other):
        return [0.0] * 8
    nearest = _tree(one.points).query(other.points)[1]
    alike = np.einsum("ij,ij->i", one.normals[nearest], other.normals)
    across = other.points - one.points[nearest]
    bulge = np.einsum("ij,ij->i", other.normals - one.normals[nearest], across) / (norm(across) + 1)
    flare = one.facing @ normal, -other.facing @ normal
    return [
        alike.mean(),
        alike.std(),
        bulge.mean(),
        bulge.std(),
        np.mean(bulge < -0.5),
        min(flare),
        max(flare),
        flare[0] + flare[1],
    ]


def _arms(
    one: SurfaceSample, other: SurfaceSample, site: Floats, normal: Floats, reach: float, radius: float
) -> Iterator[Any]:
    """The direction, calibre and shape of each side within a ball, and how the two relate."""
    headings, axes, calibres = [], [], []
    for side, outward in ((one, -normal), (other, normal)):
        (spreads, axis), offset = side.axes(), (side.center - site) * bool(len(side))
        calibre = np.sqrt(spreads[1] * spreads[2])
        yield from (
            np.log(side.area / reach**2),
            float(norm(offset)) / reach,
            unit(offset) @ outward,
            abs(axis @ normal),
        )
        yield from (
            spreads[1] / spreads[0],
            spreads[2] / spreads[1],
            np.log(calibre / radius),
            abs(axis @ unit(offset)),
        )
        # How much of it lies beyond the plane of contact, beside the other segment.
        yield side.areas[(side.points - site) @ outward < 0].sum() / side.area
        headings.append(unit(offset))
        axes.append(axis)
        calibres.append(calibre)
    yield from (headings[0] @ headings[1], abs(axes[0] @ axes[1]), abs(np.log(calibres[0] / calibres[1])))
    yield from (abs(axes[0] @ headings[1]), abs(axes[1] @ headings[0]))
