"""The files that a lab takes away. docs/formats.md describes them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from connectomebench.core.files import write_json
from connectomebench.core.proofreading import Outcome
from connectomebench.core.tables import write_table
from connectomebench.proofread.decisions import Decision, Decisions, Pair, pair_of
from connectomebench.proofread.job import Job
from connectomebench.proofread.neurons import Neurons
from connectomebench.proofread.state import viewer_state

Opinions = Mapping[str, Mapping[Pair, str]]
"""By column, a solver's verdict on each join that it was asked about."""


@dataclass
class Handover:
    job: Job
    outcome: Outcome
    opinions: Opinions = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return self.job.workspace.handed_over(self.outcome.dataset)

    @property
    def decisions(self) -> Decisions:
        return Decisions(self.job.workspace, self.outcome.dataset)

    @cached_property
    def ranked(self) -> pd.DataFrame:
        ranked = self.job.ranking(self.outcome.dataset)
        return ranked.assign(rank=ranked.index + 1, pair=list(map(pair_of, ranked.segment_a, ranked.segment_b)))

    def neurons(self) -> Neurons:
        return Neurons(self.ranked.pair[self.ranked.accepted], self.decisions.verdicts())

    def write(self) -> Neurons:
        neurons, standing = self.neurons(), self.decisions.standing()
        write_table(self.folder / "mapping.csv", ("segment_id", "neuron_id"), neurons.mapping())
        columns = self._columns(neurons, standing)
        write_table(self.folder / "joins.csv", list(columns), zip(*columns.values(), strict=True))
        header = ("segment_a", "segment_b", "decision", "reviewer", "time")
        rows = ((*made.pair, made.verdict, made.reviewer, made.time) for made in self.decisions.all())
        write_table(self.folder / "decisions.csv", header, rows)
        write_json(self.folder / "neuroglancer.json", viewer_state(self.outcome, self.job.queue(self.ranked), neurons))
        return neurons

    def warnings(self, neurons: Neurons) -> Iterator[str]:
        if count := sum(made.volume != self.outcome.volume for made in self.decisions.standing().values()):
            yield (
                f"{count} decisions were made before the automatic volume's files changed. They still apply, by their "
                "ids: if the ids have changed, rename the dataset to start afresh."
            )
        if neurons.overruled:
            examples = ", ".join(map(" with ".join, neurons.overruled[:3]))
            yield f"{len(neurons.overruled)} decisions give way to later ones that contradict them, such as {examples}."

    def _columns(self, neurons: Neurons, standing: Mapping[Pair, Decision]) -> dict[str, list[object]]:
        ranked, voxel_nm = self.ranked, self.outcome.voxel_nm
        a_nm, b_nm = ((ranked[[f"{axis}_{end}" for axis in "xyz"]].to_numpy() + 0.5) * voxel_nm for end in "ab")
        decided = [standing.get(pair) for pair in ranked.pair]
        columns = {
            "rank": ranked["rank"],
            "segment_a": ranked.segment_a.astype(str),
            "segment_b": ranked.segment_b.astype(str),
            "probability": ranked.probability,
            "accepted": ranked.accepted,
            **_places("", (a_nm + b_nm) / 2),
            **_places("a_", a_nm),
            **_places("b_", b_nm),
            "smaller_um3": ranked.smaller_voxels * np.prod(voxel_nm) / 1e9,
            "decision": [made.verdict if made else "" for made in decided],
            "reviewer": [made.reviewer if made else "" for made in decided],
            "joined": map(neurons.are_one, ranked.pair),
            **{name: [verdicts.get(pair, "") for pair in ranked.pair] for name, verdicts in self.opinions.items()},
        }
        return {name: list(values) for name, values in columns.items()}


def _places(prefix: str, points_nm: np.ndarray) -> dict[str, list[float]]:
    return {f"{prefix}{axis}_nm": along.tolist() for axis, along in zip("xyz", points_nm.T, strict=True)}
