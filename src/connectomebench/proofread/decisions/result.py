"""A volume's edits and neurons, once the decisions so far are laid over its ranking."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from connectomebench.proofread.decisions.model_log import ModelAction
from connectomebench.proofread.decisions.ranked import Ranked
from connectomebench.proofread.decisions.trust import KnownAnswer, trust_of
from connectomebench.proofread.decisions.votes import Decision, Verdict, Votes, settled, votes_by_pair
from connectomebench.proofread.edits.joining import stakes
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import Pair, pairs_of
from connectomebench.proofread.learn import check
from connectomebench.proofread.learn.controls import scorer_says_one
from connectomebench.proofread.learn.trees import missing_openmp
from connectomebench.scoring.proofreading import NEVER, Applied, Check, Outcome, Proofreading, Trust

CUT = "cut"
"""In the mapping, in place of a neuron's id: no one id would be right for all of a segment that is cut."""
UNRANKED = 0
"""The rank of a join that arose from decisions."""
OPEN_JOIN = {"is_cut": False, "accepted": False, "is_proposed": True, "draw": check.NOT_DRAWN, "stratum": 0}


@dataclass(frozen=True)
class Result:
    done: Proofreading
    outcome: Outcome
    ranked: Ranked
    stored: list[Decision]
    """People's, on any volume."""
    by_models: list[ModelAction] = field(default_factory=list)
    """Likewise, and on controls."""
    _checks: dict[object, Check] = field(default_factory=dict)
    """By their answers. Later results of this ranking share it, since most decisions leave the check as it is."""

    @cached_property
    def decisions(self) -> list[Decision]:
        return self.ranked.identity.own(self.stored)

    @cached_property
    def votes(self) -> dict[Pair, Votes]:
        return votes_by_pair(self.decisions)

    @cached_property
    def verdicts(self) -> dict[Pair, bool]:
        """Whether each pair is one neuron. So a yes makes a join, and a no makes a cut."""
        return settled(self.votes)

    @cached_property
    def model_decisions(self) -> list[ModelAction]:
        return self.ranked.identity.own(self.by_models)

    @cached_property
    def guesses(self) -> dict[Pair, bool]:
        """The scorer's, of whether each pair is one neuron."""
        return dict(zip(self.ranked.edits.pair, scorer_says_one(self.ranked.edits), strict=True))

    @cached_property
    def trust(self) -> dict[str, Trust]:
        """Of each model, by the controls and by the edits that people have settled."""
        if not self.by_models:
            return {}
        volume, controls = self.outcome.volume, self.ranked.controls
        known = {
            (volume, pair): (self.guesses[pair], one) for pair, one in self.verdicts.items() if pair in self.guesses
        }
        if controls:
            sites = zip(controls.edits.volume, controls.edits.pair, strict=True)
            known |= zip(sites, zip(scorer_says_one(controls.edits), controls.edits.is_one, strict=True), strict=True)
        answers: dict[str, dict[tuple[str, Pair], KnownAnswer]] = {made.reviewer: {} for made in self.model_decisions}
        for made in (*self.by_models, *(replace(made, volume=volume) for made in self.model_decisions)):
            if made.verdict != Verdict.UNSURE and (site := (made.volume, made.pair)) in known:
                answers.setdefault(made.reviewer, {})[site] = KnownAnswer(made.verdict == Verdict.YES, *known[site])
        return {name: trust_of(list(own.values())) for name, own in answers.items()}

    @cached_property
    def trusted_verdicts(self) -> dict[Pair, bool]:
        """Those of the models that have earned trust, where no person has said yes or no."""
        verdicts = settled(
            votes_by_pair([made for made in self.model_decisions if self.trust[made.reviewer].is_earned])
        )
        people = self._said
        return {pair: is_one for pair, is_one in verdicts.items() if pair not in people}

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The edits of both checks."""
        undecidable, sizes = self.votes.keys() - self.verdicts.keys(), {True: check.CUTS_SIZE, False: check.SIZE}
        kinds = {is_cut: self._eligible(is_cut) for is_cut in sizes}
        return pd.concat(check.sample(own, own.pair.isin(undecidable), sizes[kind]) for kind, own in kinds.items())

    @cached_property
    def check(self) -> Check:
        return self._checked(is_cut=False)

    @cached_property
    def cut_check(self) -> Check:
        return replace(self._checked(is_cut=True), kind="cuts")

    @property
    def threshold(self) -> float:
        return _threshold(self.check, self.outcome.held, self.done.threshold)

    @property
    def cut_threshold(self) -> float:
        cuts = self.outcome.cuts
        return _threshold(self.cut_check, cuts.held, self.done.cut_threshold) if cuts else NEVER

    @cached_property
    def edits(self) -> pd.DataFrame:
        """Joins and cuts each have their own `rank`: those that the scorer applies, and then the rest."""
        edits = self.ranked.edits
        edits = edits.assign(accepted=edits.level >= np.where(edits.is_cut, self.cut_threshold, self.threshold))
        edits = edits.sort_values("accepted", ascending=False, kind="stable")
        return edits.assign(rank=edits.groupby("is_cut").cumcount() + 1)

    @cached_property
    def joins(self) -> pd.DataFrame:
        return self.edits[~self.edits.is_cut]

    @cached_property
    def cuts(self) -> pd.DataFrame:
        return self.edits[self.edits.is_cut]

    @cached_property
    def neurons(self) -> Neurons:
        """Of supervoxels, if there are any."""
        return self.neurons_after(self._said | self.trusted_verdicts)

    @cached_property
    def unreviewed(self) -> Neurons:
        return self.neurons_after({})

    def neurons_after(self, verdicts: Mapping[Pair, bool]) -> Neurons:
        """Of verdicts that contradict each other, the first counts."""
        cuts, agglomeration = list(self.cuts.pair[self.cuts.accepted]), self.ranked.agglomeration
        is_cut = set(cuts).__contains__
        links = (pair for pair in pairs_of(agglomeration.links) if not is_cut(pair)) if agglomeration else ()
        return Neurons(self.joins.pair[self.joins.accepted], verdicts, self.ranked.tracing, links, cuts)

    @cached_property
    def known(self) -> Neurons:
        """By the tracing and people's decisions alone."""
        return Neurons((), self._said, self.ranked.tracing)

    @cached_property
    def supervoxels(self) -> pd.DataFrame | None:
        """As `Agglomeration.assigned` gives them."""
        return self.ranked.agglomeration.assigned(self.neurons) if self.ranked.agglomeration else None

    @cached_property
    def mapping(self) -> list[tuple[str, str]]:
        """The segments that an edit has changed, each with its neuron's id, or CUT."""
        if (table := self.supervoxels) is None:
            return self.neurons.mapping()
        is_changed = table.is_cut | (table.groupby("neuron").part.transform("nunique") > 1)
        rows = table[is_changed].drop_duplicates("segment").sort_values(["is_cut", "neuron", "segment"])
        return list(zip(rows.segment.astype(str), rows.neuron.astype(str).mask(rows.is_cut, CUT), strict=True))

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The edits, each with the `doubt` that the result has it right. Decisions renew the joins that are open."""
        edits, rescorer = self.edits, self.ranked.rescorer
        if rescorer and (self.votes or self.trusted_verdicts) and not missing_openmp():
            is_asked = edits.index.isin(self.sample.index) | edits.pair.isin(self.votes.keys())
            kept, joins = edits[edits.is_cut | edits.accepted | is_asked], rescorer.joins(self.neurons)
            joins = joins[~joins.pair.isin(set(kept.pair))]
            ranks = dict(zip(self.joins.pair, self.joins["rank"], strict=True))
            joins = joins.assign(rank=np.array([ranks.get(pair, UNRANKED) for pair in joins.pair], int), **OPEN_JOIN)
            edits = pd.concat([kept, joins.set_axis(joins.index + len(edits))])
        return edits.assign(doubt=(edits.accepted - edits.probability).abs())

    @cached_property
    def queue(self) -> pd.DataFrame:
        """In the order of review. The `gain` is what a right answer is expected to take off VI, as `stakes` counts."""
        is_by_rank = self.done.wanted.review == "rank"
        edits = self.edits if is_by_rank else self.scored
        edits = edits[edits.is_proposed]
        gains = (edits.accepted - edits.probability).abs() * stakes(edits)
        edits = edits.assign(gain=gains, is_implied=self.are_implied(edits))
        return self._reordered(edits if is_by_rank else edits.sort_values("gain", ascending=False, kind="stable"))

    def are_implied(self, edits: pd.DataFrame) -> pd.Series:
        """Whether other decisions, or edits, leave nothing to ask."""
        return pd.Series(map(self._is_implied, edits.pair, edits.is_cut, edits.accepted), edits.index, bool)

    def applied(self, dataset: str) -> Applied:
        is_cut = self.edits.is_cut[self.edits.accepted & (self.edits.box == self.outcome.boxes.index(dataset))]
        cuts = Applied(self.cut_threshold, int(is_cut.sum()), self.cut_check) if self.outcome.cuts else None
        return Applied(self.threshold, int((~is_cut).sum()), self.check, cuts)

    @property
    def _said(self) -> dict[Pair, bool]:
        """A pair that is disputed stays apart."""
        return {pair: votes.verdict == Verdict.YES for pair, votes in self.votes.items() if votes.standing}

    def _reordered(self, edits: pd.DataFrame) -> pd.DataFrame:
        """First come the edits on which a model contradicts the scorer, and last those that a trusted one settled."""
        if not self.model_decisions:
            return edits
        said = {(made.pair, made.verdict) for made in self.model_decisions}
        opposite = np.where(edits.accepted != edits.is_cut, Verdict.NO, Verdict.YES).tolist()
        is_contested = np.array([site in said for site in zip(edits.pair, opposite, strict=True)], bool)
        places = np.where(edits.pair.isin(self.trusted_verdicts.keys()), 2, ~is_contested)
        return edits.iloc[np.argsort(places, kind="stable")]

    def _is_implied(self, pair: Pair, is_cut: bool, is_accepted: bool) -> bool:
        neurons = self.known if is_cut else self.neurons
        return neurons.are_apart(pair) or ((is_cut or not is_accepted) and neurons.are_one(pair))

    def _eligible(self, is_cut: bool) -> pd.DataFrame:
        edits = self.ranked.edits
        return edits[(edits.draw != check.NOT_DRAWN) & (edits.is_cut == is_cut)]

    def _checked(self, is_cut: bool) -> Check:
        pairs = self.sample.pair[self.sample.is_cut == is_cut]
        answers = {row: self.verdicts[pair] != is_cut for row, pair in pairs.items() if pair in self.verdicts}
        if (key := (len(pairs), *answers.items())) not in self._checks:
            self._checks[key] = check.checked(self._eligible(is_cut), len(pairs), answers, self.done.wanted)
        return self._checks[key]


def _threshold(found: Check, held: str, earned: float) -> float:
    if found.precision:
        return found.threshold
    return NEVER if held else earned
