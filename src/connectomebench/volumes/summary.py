"""What prep understood of a dataset's volumes, in words, so that a wrong reading shows before any item is made."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from connectomebench.volumes.chunks import FACES
from connectomebench.volumes.layout import sized
from connectomebench.volumes.survey import Survey

LEAST_AGREEMENT, LEAST_COVER = 0.75, 0.6
MOST_IN_ONE_BODY = 0.6
MASK_LABEL = 255
MOST_FACES = 2
"""How many of a voxel's three far faces may touch another segment, on average."""


def understood(survey: Survey) -> Iterator[str]:
    layout, parts = survey.layout, survey.table("parts")
    for role, volume in layout.volumes.items():
        kind = f"{volume.reference.format}, mip {volume.mip}" if volume.mip else volume.reference.format
        yield f"{role.capitalize()}: {kind}, {sized(volume.block.shape)} voxels, at {volume.block}."
    size_um = sized(tuple(round(length / 1000, 1) for length in layout.extent.size_nm))
    yield f"Read: {layout.region}, in voxels of {sized(layout.voxel_nm)} nm; {size_um} µm."
    for name, column, table in (("segments", "segment", "segments"), ("proofread bodies", "body", "bodies")):
        if column == "segment" or layout.proofread:
            unlabelled = _voxels(parts, f"{column} == 0") / layout.region.voxels
            yield f"{len(survey.table(table)) - 1:,} {name}; {unlabelled:.0%} of the voxels are in none."
    if layout.proofread and _voxels(parts, "body > 0"):
        yield (
            f"Segments cover {_cover(parts):.0%} of the proofread voxels, and {_agreement(survey):.0%} of those lie in "
            "their segment's main body."
        )


def doubts(survey: Survey) -> Iterator[str]:
    parts, bodies = survey.table("parts"), survey.table("bodies").id[1:]
    if bodies.empty:
        return
    if _agreement(survey) < LEAST_AGREEMENT or _cover(parts) < LEAST_COVER:
        yield (
            "The two volumes hardly agree, so the errors found may be false. Likely causes: one is flipped, shifted or "
            "transposed (axes, offset), they are of different places or mips, or a label means 'none' (unlabelled)."
        )
    by_body = np.bincount(parts.body, parts.voxels * (parts.segment > 0))
    largest = by_body[1:].max() / max(1, by_body.sum())
    if largest > MOST_IN_ONE_BODY or bodies.tolist() == [MASK_LABEL]:
        yield (
            f"The two volumes hardly agree: one body holds {largest:.0%} of all segments' voxels, so the errors found "
            "may be false. Likely causes: the proofread volume is a mask, or that label means 'none' (unlabelled)."
        )


def is_picture(survey: Survey) -> bool:
    """Whether the automatic volume holds grey values: nearly every voxel differs from the next, but only a little."""
    contacts, parts = survey.table("contacts"), survey.table("parts")
    if sum(contacts[column].sum() for column in FACES) <= MOST_FACES * survey.layout.region.voxels:
        return False
    step = np.average((contacts.other - contacts.one).astype(float) ** 2, weights=contacts[FACES].sum(axis=1))
    return bool(step < np.cov(parts.segment, fweights=parts.voxels))


def _agreement(survey: Survey) -> float:
    segments = survey.table("segments")
    return float(segments.held.sum() / max(1, segments.labelled.sum()))


def _cover(parts: pd.DataFrame) -> float:
    return _voxels(parts, "segment > 0 and body > 0") / _voxels(parts, "body > 0")


def _voxels(parts: pd.DataFrame, condition: str) -> int:
    return int(parts.voxels[parts.eval(condition)].sum())
