"""The files that a lab takes away. docs/formats.md describes them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from connectomebench.core.errors import BenchError
from connectomebench.core.files import write_json
from connectomebench.core.tables import write_table
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.decisions.effort import forecast
from connectomebench.proofread.decisions.identity import is_same
from connectomebench.proofread.decisions.ranked import Ranked
from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.decisions.votes import Decisions
from connectomebench.proofread.edits.joining import ENDS
from connectomebench.proofread.edits.pairs import Pair, pairs_of
from connectomebench.proofread.export.cuts import CUT_HEADER, cut_rows
from connectomebench.proofread.export.state import viewer_state
from connectomebench.scoring.proofreading import Applied, Outcome, Proofreading

SUPERVOXELS = ("supervoxel_a", "supervoxel_b")

Opinions = Mapping[str, Mapping[Pair, str]]
"""By column, a solver's verdict on each join that it was asked about."""


@dataclass
class Handover:
    """It always works from the latest ranking and decisions, so a process that stays open writes nothing stale."""

    workspace: Workspace
    outcome: Outcome
    _last: Result | None = None

    @property
    def folder(self) -> Path:
        return self.workspace.handed_over(self.outcome.dataset)

    def result(self) -> Result:
        """The same object, until anything changes."""
        with self.workspace.handing_over():
            return self.latest()

    def write(self, opinions: Opinions | None = None) -> Result:
        """For each box of the volume. Without `opinions`, those of the last write are kept."""
        with self.workspace.handing_over():
            result = self.latest()
            path = self.workspace.opinions(result.outcome.boxes[0])
            if opinions is not None:
                write_json(path, {name: list(verdicts.items()) for name, verdicts in opinions.items()})
            kept = json.loads(path.read_bytes()) if path.exists() else {}
            opinions = {name: {tuple(pair): verdict for pair, verdict in rows} for name, rows in kept.items()}
            for outcome in result.done.outcomes:
                if outcome.dataset in result.outcome.boxes:
                    _write(self.workspace, result, outcome, opinions)
        return result

    def latest(self) -> Result:
        """As `result`, for a caller that holds the lock."""
        done, last = read_record(self.workspace.proofreading, Proofreading), self._last
        outcome = next((one for one in done.outcomes if one.dataset == self.outcome.dataset), None) if done else None
        if not done or not outcome or not is_same(outcome.volume, self.outcome.volume):
            raise BenchError(f"{self.outcome.dataset} has changed since this started; run the same command again")
        stored = Decisions(self.workspace).all()
        if not last or last.done.run != done.run:
            last = Result(done, outcome, Ranked.load(self.workspace, done, outcome), stored)
        self._last = last if last.stored == stored else replace(last, stored=stored)
        return self._last


def handovers(workspace: Workspace, done: Proofreading) -> list[Handover]:
    """One for each volume."""
    return [Handover(workspace, outcome) for outcome in done.outcomes if outcome.dataset == outcome.boxes[0]]


def with_applied(workspace: Workspace, done: Proofreading) -> Proofreading:
    applied: dict[str, Applied] = {}
    for result in (handover.result() for handover in handovers(workspace, done)):
        ahead = forecast(result, result.decisions[-1].reviewer if result.decisions else "")
        applied |= {name: replace(result.applied(name), forecast=ahead) for name in result.outcome.boxes}
    return replace(done, applied=applied)


def warnings(result: Result) -> Iterator[str]:
    own = {made.number for made in result.decisions}
    if count := sum(made.dataset in result.outcome.boxes and made.number not in own for made in result.stored):
        yield f"{count} decisions were made on another volume. They are kept and set aside, and apply again with it."
    if count := sum(votes.disagree for votes in result.votes.values()):
        tied = sum(votes.disagree and not votes.is_settled for votes in result.votes.values())
        yield f"Reviewers disagree on {count} edits; the {tied} with no majority stay apart. See disagreements.csv."
    if count := len(result.neurons.overruled):
        yield f"{count} decisions give way to the tracing, or to later ones. See disagreements.csv."


def _write(workspace: Workspace, result: Result, outcome: Outcome, opinions: Opinions) -> None:
    folder = workspace.handed_over(outcome.dataset)
    box = outcome.boxes.index(outcome.dataset)
    write_table(folder / "mapping.csv", ("segment_id", "neuron_id"), result.mapping)
    columns = _columns(result, result.joins[result.joins.box == box], opinions)
    write_table(folder / "joins.csv", list(columns), zip(*columns.values(), strict=True))
    _write_cuts(folder, result, box)
    rows = ((made.pair, made.verdict, made.reviewer, made.time) for made in result.decisions)
    _write_by_pair(folder / "decisions.csv", result, ("decision", "reviewer", "time"), rows)
    header = ("decision", "reviewer", "joined", "cause")
    _write_by_pair(folder / "disagreements.csv", result, header, _disagreements(result))
    state = viewer_state(outcome, result.queue[result.queue.box == box], result.neurons)
    write_json(workspace.viewer_state(outcome.dataset), state)


def _write_cuts(folder: Path, result: Result, box: int) -> None:
    """Files of an earlier run would contradict the mapping, so they go."""
    cuts, supervoxels, table = folder / "cuts.csv", folder / "supervoxels.csv", result.supervoxels
    if table is None and result.ranked.proposals is None:
        cuts.unlink(missing_ok=True)
    else:
        write_table(cuts, CUT_HEADER, cut_rows(result, box))
    if table is None:
        supervoxels.unlink(missing_ok=True)
    else:
        write_table(supervoxels, ("supervoxel_id", "neuron_id"), zip(table.supervoxel, table.neuron, strict=True))


def _write_by_pair(path: Path, result: Result, header: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> None:
    """Each row begins with a pair, which is written as its segments; and if it is of supervoxels, also as those."""
    more = SUPERVOXELS if result.ranked.agglomeration else ()
    cells = ((*result.ranked.segments_of(pair), *rest, *pair[: len(more)]) for pair, *rest in rows)
    write_table(path, (*ENDS, *header, *more), cells)


def _disagreements(result: Result) -> Iterator[tuple[object, ...]]:
    overruled = set(result.neurons.overruled)
    for pair, votes in result.votes.items():
        if votes.disagree or pair in overruled:
            cause = "opposite verdicts" if votes.disagree else "contradicts the tracing or later decisions"
            yield pair, votes.verdict, votes.reviewers, result.neurons.are_one(pair), cause


def _columns(result: Result, joins: pd.DataFrame, opinions: Opinions) -> dict[str, list[object]]:
    ends = (joins[[f"{axis}_{end}" for axis in "xyz"]].to_numpy() for end in "ab")
    a_nm, b_nm = ((voxels + 0.5) * result.outcome.voxel_nm for voxels in ends)
    decided = [result.votes.get(pair) for pair in joins.pair]
    segments = result.ranked.segments_of(joins[ENDS])
    supervoxels = dict(zip(SUPERVOXELS, joins[ENDS].to_numpy().T, strict=True)) if result.ranked.agglomeration else {}
    columns = {
        "rank": joins["rank"],
        "segment_a": segments[:, 0],
        "segment_b": segments[:, 1],
        "probability": joins.probability,
        "accepted": joins.accepted,
        **_places("", (a_nm + b_nm) / 2),
        **_places("a_", a_nm),
        **_places("b_", b_nm),
        "smaller_um3": joins.smaller_nm3 / 1e9,
        "decision": [votes.verdict if votes else "" for votes in decided],
        "reviewer": [votes.reviewers if votes else "" for votes in decided],
        "joined": map(result.neurons.are_one, joins.pair),
        **supervoxels,
        **{name: [verdicts.get(pair, "") for pair in pairs_of(segments)] for name, verdicts in opinions.items()},
    }
    return {name: list(values) for name, values in columns.items()}


def _places(prefix: str, points_nm: np.ndarray) -> dict[str, list[float]]:
    return {f"{prefix}{axis}_nm": along.tolist() for axis, along in zip("xyz", points_nm.T, strict=True)}
