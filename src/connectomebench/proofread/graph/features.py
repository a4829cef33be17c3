"""What the scorer knows of each contact. The smaller piece always comes first."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from connectomebench.proofread.graph.common_neighbours import in_common
from connectomebench.proofread.graph.shapes import Shape, cosine, length
from connectomebench.proofread.graph.sums import Floats, Graph, Whole, turned

Named = Iterator[tuple[str, Floats]]
SIDES = ("small", "large")


def features(graph: Graph) -> pd.DataFrame:
    sizes = graph.pieces["voxels"][graph.ends]
    is_turned = sizes[:, 0] > sizes[:, 1]
    ends = turned(graph.ends, is_turned)
    columns = {}
    for name, values in (*_shapes(graph, ends, is_turned), *_neighbourhood(graph, ends), *_greys(graph, ends)):
        # Rounded, or trees would split on the last bits, which differ between processors.
        rounded = values.round(6).astype(np.float32)
        if values.ndim == 1:
            columns[name] = rounded
        else:
            columns |= {f"{name} {n}": column for n, column in enumerate(rounded.T)}
    return pd.DataFrame(columns)


def _shapes(graph: Graph, ends: Whole, is_turned: NDArray[np.bool_]) -> Named:
    pieces, contacts = graph.pieces, graph.contacts
    area, volumes = graph.areas_nm2, pieces["moments"][:, 0][ends]
    contact = Shape.of(contacts["moments"], with_axes=False)
    union = Shape.of(pieces["moments"][ends[:, 0]] + pieces["moments"][ends[:, 1]], with_axes=False)
    every = Shape.of(pieces["moments"])
    small, large = every[ends[:, 0]], every[ends[:, 1]]
    normal, between = turned(contacts["side normal"], is_turned)[:, 0], large.centre - small.centre
    yield "area", area
    yield "facing", contacts["facing"][:, 2] / area
    yield "flatness", length(normal) / area
    yield "gap", contacts["gap"] / area
    yield "largest patch", graph.site_areas / area
    yield "contact spread", contact.spreads
    yield "contact roundness", contact.spreads[:, :2] / (contact.spreads[:, 1:] + 1)
    yield "contact fill", area / (contact.spreads[:, 1:].prod(axis=1) + 1)
    yield "size ratio", volumes[:, 0] / volumes[:, 1]
    yield "distance", length(between)
    yield "normal to line", cosine(normal, between)
    yield "axes", np.abs(cosine(small.longest, large.longest))
    yield "union spread", union.spreads / (large.spreads + 1)
    yield "union fill", volumes.sum(axis=1) / (union.spreads.prod(axis=1) + 1)
    yield "around", contacts["around"] / area[:, None]
    around, surfaces = turned(contacts["side around"], is_turned), graph.surfaces_nm2[ends]
    calibres = volumes / surfaces
    yield "calibre ratio", calibres[:, 0] / calibres[:, 1]
    for n, (side, shape) in enumerate(zip(SIDES, (small, large), strict=True)):
        surface, outward = surfaces[:, n], contact.centre - shape.centre
        yield f"{side} volume", volumes[:, n]
        yield f"{side} calibre", calibres[:, n]
        yield f"{side} compactness", volumes[:, n] ** (2 / 3) / surface
        yield f"{side} fill", volumes[:, n] / (shape.spreads.prod(axis=1) + 1)
        yield f"{side} share", area / surface
        yield f"{side} section", area / calibres[:, n] ** 2
        yield f"{side} walls", pieces["walls"][ends[:, n]] / surface
        yield f"{side} spread", shape.spreads
        yield f"{side} roundness", shape.spreads[:, :2] / (shape.spreads[:, 1:] + 1)
        yield f"{side} tip", length(outward) / (shape.spread_along(outward) + 1)
        yield f"{side} axis to normal", np.abs(cosine(shape.longest, normal))
        yield f"{side} axis to contact", np.abs(cosine(shape.longest, outward))
        yield f"{side} contact to girth", contact.spreads[:, 1:] / (shape.spreads[:, :2] + 1)
        yield f"{side} around", around[:, n] / area[:, None]


def _neighbourhood(graph: Graph, ends: Whole) -> Named:
    area = graph.areas_nm2
    areas = csr_array((np.repeat(area, 2), (ends.ravel(), ends[:, ::-1].ravel())), shape=(graph.size, graph.size))
    degrees, common = areas.sign().sum(axis=1), in_common(areas, ends)
    yield "common neighbours", common[0]
    yield "share of neighbours in common", common[0] / degrees[ends[:, 0]]
    yield "share of area in common", common[1] / areas.sum(axis=1)[ends[:, 0]]
    for side, values in zip(SIDES, degrees[ends].T, strict=True):
        yield f"{side} neighbours", values
    yield from _rivals("area", np.log(area), ends)


def _rivals(name: str, values: Floats, ends: Whole) -> Named:
    """How a contact compares with the others of each of its pieces."""
    by_piece = pd.Series(np.repeat(values, 2)).groupby(ends.ravel())
    yield f"{name} rank", by_piece.rank(ascending=False).to_numpy().reshape(-1, 2)
    for how in ("min", "mean", "max"):
        yield f"{name} less {how}", values[:, None] - by_piece.transform(how).to_numpy().reshape(-1, 2)


def _greys(graph: Graph, ends: Whole) -> Named:
    for name in (name for name in graph.contacts if name.startswith("grey")):
        contact = _grey_figures(graph.contacts[name])
        yield name, contact
        yield from _rivals(name, contact[:, 0], ends)
        if name in graph.pieces:
            small, large = np.moveaxis(_grey_figures(graph.pieces[name])[ends], 1, 0)
            yield f"small {name}", small
            yield f"large {name}", large[:, :2]
            yield f"{name} between", np.column_stack([small[:, :2] - large[:, :2], np.abs(small - large)[:, 2:].sum(1)])
            yield f"{name} contrast", contact[:, :1] - np.column_stack([small[:, 0], large[:, 0]])


def _grey_figures(sums: Floats) -> Floats:
    """The mean, the spread, and the share below each edge. They are NaN where all is blank."""
    counts = sums[:, 2:].sum(axis=1, keepdims=True)
    means = sums / np.where(counts > 0, counts, np.nan)
    return np.column_stack([means[:, 0], np.sqrt((means[:, 1] - means[:, 0] ** 2).clip(0)), means[:, 2:-1].cumsum(1)])
