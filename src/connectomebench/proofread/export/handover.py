"""The files that a lab takes away. docs/formats.md describes them."""

from collections import defaultdict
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
from connectomebench.proofread.decisions.model_log import ModelLog
from connectomebench.proofread.decisions.ranked import Ranked
from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.decisions.scores import reviewer_scores
from connectomebench.proofread.decisions.votes import Decisions, Verdict
from connectomebench.proofread.edits.joining import ENDS
from connectomebench.proofread.edits.pairs import Pair
from connectomebench.proofread.export.cuts import CUT_HEADER, cut_rows
from connectomebench.proofread.export.state import viewer_state
from connectomebench.scoring.proofreading import Applied, Outcome, Proofreading

SUPERVOXELS = ("supervoxel_a", "supervoxel_b")

Opinions = Mapping[str, Mapping[Pair, str]]
"""By model, its verdict on each edit that it was asked about."""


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

    def write(self) -> Result:
        """For each box of the volume."""
        with self.workspace.handing_over():
            result = self.latest()
            opinions = _opinions(self.workspace, result)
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
        stored, by_models = Decisions(self.workspace).all(), ModelLog(self.workspace).decisions()
        if not last or last.done.run != done.run:
            last = Result(done, outcome, Ranked.load(self.workspace, done, outcome), stored, by_models)
        is_unchanged = (last.stored, last.by_models) == (stored, by_models)
        self._last = last if is_unchanged else replace(last, stored=stored, by_models=by_models)
        return self._last


def handovers(workspace: Workspace, done: Proofreading) -> list[Handover]:
    """One for each volume."""
    return [Handover(workspace, outcome) for outcome in done.outcomes if outcome.dataset == outcome.boxes[0]]


def with_applied(workspace: Workspace, done: Proofreading) -> Proofreading:
    applied: dict[str, Applied] = {}
    results = [handover.result() for handover in handovers(workspace, done)]
    for result in results:
        ahead = forecast(result, result.decisions[-1].reviewer if result.decisions else "")
        applied |= {name: replace(result.applied(name), forecast=ahead) for name in result.outcome.boxes}
    trust = {result.outcome.dataset: result.trust for result in results}
    reviewers = tuple(score for result in results for score in reviewer_scores(result))
    return replace(done, applied=applied, trust=trust, reviewers=reviewers)


def warnings(result: Result) -> Iterator[str]:
    own = {made.number for made in result.decisions}
    if count := sum(made.dataset in result.outcome.boxes and made.number not in own for made in result.stored):
        yield f"{count} decisions were made on another volume. They are kept and set aside, and apply again with it."
    if count := sum(votes.disagree for votes in result.votes.values()):
        tied = sum(votes.disagree and not votes.is_settled for votes in result.votes.values())
        yield f"Reviewers disagree on {count} edits; the {tied} with no majority stay apart. See disagreements.csv."
    if count := sum(pair not in result.trusted_verdicts for pair in result.neurons.overruled):
        yield f"{count} decisions give way to the tracing, or to later ones. See disagreements.csv."


def _opinions(workspace: Workspace, result: Result) -> Opinions:
    """A solver that is named for a second opinion has its column before it has answered."""
    wanted, found = workspace.study.proofread, defaultdict[str, dict[Pair, str]](dict)
    for made in result.model_decisions:
        found[made.reviewer][made.pair] = made.verdict
    return {name: {} for name in (wanted.second_opinion if wanted else ())} | found


def _write(workspace: Workspace, result: Result, outcome: Outcome, opinions: Opinions) -> None:
    folder = workspace.handed_over(outcome.dataset)
    box = outcome.boxes.index(outcome.dataset)
    write_table(folder / "mapping.csv", ("segment_id", "neuron_id"), result.mapping)
    columns = _columns(result, result.joins[result.joins.box == box], opinions)
    write_table(folder / "joins.csv", list(columns), zip(*columns.values(), strict=True))
    _write_cuts(folder, result, box)
    rows = ((made.pair, made.verdict, made.reviewer, made.time) for made in result.decisions)
    _write_by_pair(folder / "decisions.csv", result, ("decision", "reviewer", "time"), rows)
    model_header = ("decision", "model", "time", "applied", "reason")
    _write_by_pair(folder / "model-decisions.csv", result, model_header, _model_decisions(result))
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


def _model_decisions(result: Result) -> Iterator[tuple[object, ...]]:
    for made in result.model_decisions:
        is_one = {Verdict.YES.value: True, Verdict.NO.value: False}.get(made.verdict)
        counts = result.trust[made.reviewer].is_earned and made.pair in result.trusted_verdicts
        is_applied = counts and result.neurons.are_one(made.pair) == is_one
        yield made.pair, made.verdict, made.reviewer, made.time, is_applied, made.text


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
        **{f"opinion_{name}": [verdicts.get(pair, "") for pair in joins.pair] for name, verdicts in opinions.items()},
    }
    return {name: list(values) for name, values in columns.items()}


def _places(prefix: str, points_nm: np.ndarray) -> dict[str, list[float]]:
    return {f"{prefix}{axis}_nm": along.tolist() for axis, along in zip("xyz", points_nm.T, strict=True)}
