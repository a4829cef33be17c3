"""A dataset read by its supervoxels, and the segment that each of them lies in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally
from connectomebench.proofread.graph.sums import Graph
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.layout import Layout
from connectomebench.volumes.scan import Scanner
from connectomebench.volumes.survey import Survey

MOST_STRAY = 0.02
"""The share of supervoxels' voxels that may lie in another segment than most of their supervoxel does."""
LEAST_COVER = 0.5
"""Of the segments' voxels. The rest may be a border of 0 between supervoxels."""
LEAST_TOUCHING = 0.5
"""The share of supervoxels that must touch another one of their segment, among those that are not alone in it."""


@dataclass
class Supervoxels(FromVolumes):
    """The same box, truth and images, with the supervoxels in the place of the automatic volume."""

    dataset: FromVolumes

    @classmethod
    def of(cls, dataset: FromVolumes) -> "Supervoxels":
        spec = dataset.spec.model_copy(update={"automatic": dataset.spec.supervoxels, "supervoxels": None})
        return cls(dataset.workspace, spec, dataset)

    @cached_property
    def layout(self) -> Layout:
        return self.dataset.layout.by_supervoxels

    @cached_property
    def content(self) -> str:
        return digest(self.dataset.content, "supervoxels")

    def overlaps(self, workers: Workers, tally: Tally) -> pd.DataFrame:
        """The `voxels` that each `supervoxel` has in each `segment`, by their ids. Bad nesting is refused."""
        self.make_survey(workers, tally)
        layout, segments = self.survey.layout, self.dataset.survey.layout.automatic
        survey = Survey(Layout(layout.region, layout.voxel_nm, layout.automatic, segments), self.survey.folder / "in")
        survey.make(self.spec, Scanner(survey.folder / "chunks", workers, tally, f"{self.spec.name}, supervoxels"))
        self._require_nesting(survey)
        parts = survey.table("parts")
        supervoxel_ids, segment_ids = (survey.table(name).id.to_numpy() for name in ("segments", "bodies"))
        ids = {"supervoxel": supervoxel_ids[parts.segment], "segment": segment_ids[parts.body]}
        return pd.DataFrame(ids | {"voxels": parts.voxels.to_numpy()})

    def _require_nesting(self, survey: Survey) -> None:
        own, parts, error = survey.table("segments")[1:], survey.table("parts"), self.layout.automatic.reference.error
        if (cover := own.labelled.sum() / parts.voxels[parts.body > 0].sum()) < LEAST_COVER:
            raise error(f"labels only {cover:.0%} of the automatic volume's segments; check that it is the right file")
        if (stray := 1 - own.held.sum() / own.labelled.sum()) > MOST_STRAY:
            worst = own.id[own.second_held.idxmax()]
            raise error(
                f"does not nest in the automatic volume: {stray:.0%} of its voxels lie outside their supervoxel's "
                f"segment, as some of supervoxel {worst} do. Are the two exchanged, shifted or transposed?"
            )


def with_segments(tissue: Tissue, overlaps: Sequence[pd.DataFrame]) -> Tissue:
    """Each supervoxel belongs to the segment that holds most of it. One that lies in none is left as it is."""
    shared = pd.concat(overlaps).query("supervoxel > 0 and segment > 0").groupby(["supervoxel", "segment"]).voxels.sum()
    main = shared.sort_values(kind="stable").reset_index().drop_duplicates("supervoxel", keep="last")
    segments, graph = np.zeros_like(tissue.ids), tissue.graph
    segments[tissue.ids.searchsorted(main.supervoxel)] = main.segment
    one, other = segments[graph.ends].T
    kept = (one > 0) & (other > 0)
    contacts = graph.contacts | {"inside": graph.areas_nm2 * (one == other)}
    contacts = {name: sums[kept] for name, sums in contacts.items()}
    graph = Graph(graph.pieces, graph.ends[kept], contacts, graph.sites[kept], graph.site_areas[kept])
    return replace(tissue, graph=graph, segments=segments)


def require_touching(tissue: Tissue) -> None:
    graph, box, segments = tissue.graph, tissue.boxes[0], pd.Series(tissue.segments)
    in_company = (segments.duplicated(keep=False) & (segments > 0)).sum()
    touching = len(np.unique(graph.ends[graph.is_inside]))
    if touching < LEAST_TOUCHING * in_company:
        raise BadInputError(
            f"{box.where}: only {touching:,} of {in_company:,} supervoxels touch another of their segment. If a border "
            f"of 0 lies between them, raise grow_voxels from {box.spec.grow_voxels} to half of its width"
        )
