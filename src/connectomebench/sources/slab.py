"""Where the paper looks for the neighbours of a join (4.2)."""

from connectomebench.core.geometry import Box, Point

LATERAL_NM = 128
SLICE_NM = 40
MIN_SLICES, MAX_SLICES = 3, 22


def search_slab(center_nm: Point, gap_nm: float) -> Box:
    """Where distractors come from: 120 nm deep, and deeper by the slices that the gap spans, up to 880 nm."""
    slices = min(MIN_SLICES + int(gap_nm // SLICE_NM), MAX_SLICES)
    return Box.around(center_nm, (LATERAL_NM, LATERAL_NM, slices * SLICE_NM / 2))
