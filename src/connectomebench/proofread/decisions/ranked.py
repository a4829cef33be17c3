"""One volume's ranked edits, as the proofread stage stores them."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from connectomebench.core.errors import BenchError
from connectomebench.core.files import write_json
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.cached_files import Arrays, load_arrays, save_arrays
from connectomebench.proofread.decisions.identity import Identity
from connectomebench.proofread.decisions.rescoring import Rescorer
from connectomebench.proofread.decisions.truths import Truths
from connectomebench.proofread.edits.agglomeration import Agglomeration
from connectomebench.proofread.edits.joining import ENDS
from connectomebench.proofread.edits.neurons import Traced
from connectomebench.proofread.edits.pairs import pairs_of
from connectomebench.proofread.graph.base_layer import BaseLayer
from connectomebench.proofread.learn.controls import Controls
from connectomebench.scoring.proofreading import Outcome, Proofreading
from connectomebench.volumes.volume import Ids

TRACED = np.dtype([("segment", "U20"), ("tracing", int), ("cell", "U20"), ("is_joined", bool)])
SIZES = np.dtype([("segment", "U20"), ("nm3", float)])


@dataclass(frozen=True)
class Ranked:
    edits: pd.DataFrame
    """The joins and then the cuts, each by probability, with their places in voxels.

    `segment_a` and `segment_b` are supervoxels, if there are any. `box` counts in the outcome's `boxes`. Every link has
    a cut, and `is_proposed` marks those that are worth a look.
    """
    identity: Identity
    tracing: list[Traced]
    layer: BaseLayer | None
    """None in a ranking of an earlier release, which is read only for its check."""
    sizes_nm3: dict[str, float]
    """Of each segment, or supervoxel."""
    rescorer: Rescorer | None
    """None if the volume is too large to score again."""
    agglomeration: Agglomeration | None = None
    points: pd.DataFrame | None = None
    """For each proposed cut, by its row as `edit`: voxels `x`, `y`, `z` of each `side`, with their `supervoxel`."""
    proposals: pd.DataFrame | None = None
    """Without supervoxels: such points of cuts that are only proposed, each with the columns of its cut."""
    controls: Controls | None = None
    """None if the study has no training box that looks like this volume."""
    truths: Truths = field(default_factory=lambda: Truths({}))

    @property
    def joins(self) -> pd.DataFrame:
        return self.edits[~self.edits.is_cut]

    @classmethod
    def load(cls, workspace: Workspace, done: Proofreading, outcome: Outcome) -> "Ranked":
        if not (arrays := load_arrays(path := workspace.ranking(outcome.boxes[0], done.run))):
            path.unlink(missing_ok=True)
            raise BenchError(f"{path} was damaged; run the same command again to make it anew")
        edits, tracing = _edits(arrays), [Traced(*row) for row in arrays["tracing"].tolist()]
        edits["pair"] = pd.Series(pairs_of(edits[ENDS]), dtype=object)
        identity = Identity(outcome.volume, outcome.fingerprint, arrays["touching"])
        layer, rescorer = BaseLayer.among(arrays), Rescorer.among(arrays, scorer_path(workspace))
        sizes_nm3 = dict(arrays["sizes"].tolist()) if "sizes" in arrays else {}
        controls, truths = Controls.among(arrays), Truths.among(arrays)
        ranked = cls(edits, identity, tracing, layer, sizes_nm3, rescorer, controls=controls, truths=truths)
        if not (cuts := outcome.cuts):
            proposals = pd.DataFrame(arrays["proposals"]) if "proposals" in arrays else None
            return replace(ranked, proposals=proposals)
        agglomeration = Agglomeration(*(arrays[one.name] for one in fields(Agglomeration)))
        touching = np.sort(agglomeration.segments_of(identity.touching))
        identity = replace(identity, segments=Identity(cuts.segments_volume, cuts.segments_fingerprint, touching))
        return replace(ranked, identity=identity, agglomeration=agglomeration, points=pd.DataFrame(arrays["points"]))

    def segments_of(self, ids: ArrayLike) -> Ids:
        """The automatic volume's segments, for ids as `edits` has them."""
        return self.agglomeration.segments_of(ids) if self.agglomeration else np.asarray(ids, np.uint64)

    def arrays(self) -> Arrays:
        tracing, touching = np.array(list(map(tuple, self.tracing)), TRACED), self.identity.touching
        arrays = {"edits": self.edits.to_records(index=False), "touching": touching, "tracing": tracing}
        if self.agglomeration and self.points is not None:
            arrays |= {one.name: getattr(self.agglomeration, one.name) for one in fields(Agglomeration)}
            arrays["points"] = self.points.to_records(index=False)
        if self.proposals is not None:
            arrays["proposals"] = self.proposals.to_records(index=False)
        arrays |= self.truths.arrays | (self.controls.arrays if self.controls else {})
        arrays["sizes"] = np.array(list(self.sizes_nm3.items()), SIZES)
        arrays |= self.rescorer.arrays() if self.rescorer else {}
        return arrays | (self.layer.arrays() if self.layer else {})


def scorer_path(workspace: Workspace) -> Path:
    """The saved model that the study names, or else the one that it trains."""
    study = workspace.study
    return study.resolve(study.proofread.model) if study.proofread and study.proofread.model else workspace.scorer


def _edits(arrays: Arrays) -> pd.DataFrame:
    """An earlier release stored only joins. The edits of its check must still stay unseen in training."""
    if "edits" in arrays:
        return pd.DataFrame(arrays["edits"])
    return pd.DataFrame(arrays["joins"]).assign(is_cut=False, is_proposed=True)


def save(workspace: Workspace, done: Proofreading, rankings: dict[str, Ranked]) -> None:
    """Each by its first dataset. They take the place of the last run's all at once."""
    paths = {name: workspace.ranking(name, done.run) for name in rankings}
    with workspace.handing_over():
        for name, ranked in rankings.items():
            save_arrays(paths[name], ranked.arrays())
        write_json(workspace.proofreading, done)
        for earlier in set(workspace.rankings()) - set(paths.values()):
            earlier.unlink()
