"""One volume's ranked joins, as the proofread stage stores them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from connectomebench.core.errors import BenchError
from connectomebench.core.files import write_json
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.cached_files import load_arrays, save_arrays
from connectomebench.proofread.decisions.identity import Identity
from connectomebench.proofread.edits.neurons import Traced
from connectomebench.proofread.edits.pairs import pair_of
from connectomebench.proofread.graph.base_layer import BaseLayer
from connectomebench.scoring.proofreading import Outcome, Proofreading

TRACED = np.dtype([("segment", "U20"), ("tracing", int), ("cell", "U20"), ("is_joined", bool)])


@dataclass(frozen=True)
class Ranked:
    joins: pd.DataFrame
    """By probability, with their places in voxels. `box` counts in the outcome's `boxes`."""
    identity: Identity
    tracing: list[Traced]
    layer: BaseLayer | None
    """None in a ranking of an earlier release, which is read only for its check."""

    @classmethod
    def load(cls, workspace: Workspace, done: Proofreading, outcome: Outcome) -> "Ranked":
        if not (arrays := load_arrays(path := workspace.ranking(outcome.boxes[0], done.run))):
            path.unlink(missing_ok=True)
            raise BenchError(f"{path} was damaged; run the same command again to make it anew")
        joins = pd.DataFrame(arrays["joins"])
        joins["pair"] = pd.Series(list(map(pair_of, joins.segment_a, joins.segment_b)), dtype=object)
        identity = Identity(outcome.volume, outcome.fingerprint, arrays["touching"])
        return cls(joins, identity, [Traced(*row) for row in arrays["tracing"].tolist()], BaseLayer.among(arrays))


def save(workspace: Workspace, done: Proofreading, rankings: dict[str, Ranked]) -> None:
    """Each by its first dataset. They take the place of the last run's all at once."""
    paths = {name: workspace.ranking(name, done.run) for name in rankings}
    with workspace.handing_over():
        for name, ranked in rankings.items():
            joins, tracing = ranked.joins.to_records(index=False), np.array(list(map(tuple, ranked.tracing)), TRACED)
            arrays = {"joins": joins, "touching": ranked.identity.touching, "tracing": tracing}
            save_arrays(paths[name], arrays | (ranked.layer.arrays() if ranked.layer else {}))
        write_json(workspace.proofreading, done)
        for earlier in set(workspace.rankings()) - set(paths.values()):
            earlier.unlink()
