"""Scores the segmentations that people finished in other tools, on the voxels on which reviewers are scored."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from connectomebench.core.files import digest
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally
from connectomebench.core.workspace.cached_files import Arrays
from connectomebench.proofread.edits.truth import BodyVoxels, untraced_voxels
from connectomebench.scoring.proofreading import PersonScore, Variation
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.chunks import Chunk, chunks
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.scan import Scanner
from connectomebench.volumes.volume import Ids, Volume

LEAST_COVER = 0.5
"""Of the voxels that count. What a person leaves unlabelled is not scored, so an empty volume would be perfect."""


def people_scores(dataset: FromVolumes, pieces: FromVolumes, workers: Workers, tally: Tally) -> Iterator[PersonScore]:
    """`pieces` is the dataset as the scorer reads it, which may be by its supervoxels."""
    if not dataset.people:
        return
    survey, volumes = pieces.survey, list(map(dataset.readable, dataset.people.values()))
    untraced = survey.table("segments").id.to_numpy()[untraced_voxels(survey) > 0]
    folder = survey.folder / f"people-{digest([(volume.content, volume.layer) for volume in volumes])}"
    parts = Scanner(folder, workers, tally, f"{dataset.spec.name}, people").each(
        partial(_overlaps, survey.layout, untraced, volumes),
        list(chunks(survey.layout.region, dataset.spec.chunk_voxels, halo=0)),
    )
    every = pd.concat(map(pd.DataFrame, parts)).groupby(["person", "segment", "body"], as_index=False).voxels.sum()
    for number, (name, volume) in enumerate(dataset.people.items()):
        own = every[every.person == number]
        if (cover := own.query("segment > 0").voxels.sum() / max(1, own.voxels.sum())) < LEAST_COVER:
            raise volume.reference.error(f"labels only {cover:.0%} of the segments in '{name}'; give whole results")
        yield PersonScore(name, _variation(own.query("segment > 0")))


def _overlaps(layout: Layout, untraced: Ids, people: Sequence[Volume], chunk: Chunk) -> Arrays:
    """The `voxels` of each `person` by `segment` and `body`. Body 0 is what a sparse tracing leaves out."""
    assert layout.proofread
    (pieces, piece_ids), (bodies, body_ids) = (one.labels(chunk.core) for one in (layout.automatic, layout.proofread))
    is_untraced = np.isin(piece_ids, untraced)[pieces]
    counts = is_untraced | ((pieces > 0) & (bodies > 0))
    bodies, tables = np.where(is_untraced, 0, bodies)[counts], []
    for number, person in enumerate(people):
        segments, ids = person.labels(chunk.core)
        pairs, voxels = np.unique(segments[counts] * np.int64(len(body_ids)) + bodies, return_counts=True)
        rows, columns = np.divmod(pairs, len(body_ids))
        tables.append(
            pd.DataFrame({"person": number, "segment": ids[rows], "body": body_ids[columns], "voxels": voxels})
        )
    return {str(name): column.to_numpy() for name, column in pd.concat(tables).items()}


def _variation(overlaps: pd.DataFrame) -> Variation:
    rows, columns = (pd.factorize(overlaps[name])[0] for name in ("segment", "body"))
    voxels, is_traced = overlaps.voxels.to_numpy(), overlaps.body.to_numpy() > 0
    untraced = np.bincount(rows, voxels * ~is_traced).astype(np.int64)
    shared = csr_array((voxels[is_traced], (rows[is_traced], columns[is_traced])), (len(untraced), columns.max() + 1))
    return BodyVoxels(shared, untraced).variation
