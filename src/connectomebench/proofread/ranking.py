"""Trains or loads the scorer, and ranks the joins of each volume that the study wants proofread."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.files import digest
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally, say
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.decisions.identity import Identity
from connectomebench.proofread.decisions.ranked import Ranked, save
from connectomebench.proofread.decisions.votes import Decisions, settled, votes_by_pair
from connectomebench.proofread.edits.joining import Joining
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import Pair, pair_of
from connectomebench.proofread.edits.tracing import starting_pieces, traced
from connectomebench.proofread.edits.truth import Truth, assess
from connectomebench.proofread.export.handover import handovers
from connectomebench.proofread.graph.base_layer import BaseLayer
from connectomebench.proofread.graph.keys import place_of, volume_key
from connectomebench.proofread.graph.tissue import Tissue, mean_side_nm, names
from connectomebench.proofread.job import ProofreadJob
from connectomebench.proofread.learn import check
from connectomebench.proofread.learn.domain_shift import differences, misfits, more_doubt, voxel_differences
from connectomebench.proofread.learn.model import Model
from connectomebench.proofread.learn.threshold import earned
from connectomebench.proofread.learn.training import EVEN_ODDS, reviewed, train
from connectomebench.scoring.proofreading import NEVER, Outcome, Proofreading
from connectomebench.sources.volumes.source import FromVolumes
from connectomebench.volumes.addresses import viewer_sources

LEAST_JUDGED = 0.8
"""Of the held-out joins. A sparse tracing that judges fewer says little of the small cells that it leaves out."""


@dataclass
class Ranking:
    job: ProofreadJob
    workers: Workers
    tally: Tally

    def run(self) -> None:
        job, learned = self.job, self.job.to_learn
        for recipe in job.recipes:
            recipe.check()
        greys, _ = self._needs
        for recipe in job.recipes:
            self._other_voxels(recipe)
        for recipe in job.recipes:
            say(f"  {recipe.spec.name}: reading")
            recipe.describe(self.workers, self.tally)
        model = self._saved or self._trained()
        threshold, rankings, outcomes = earned(model.held_out, job.wanted), {}, []
        for name, boxes in self._volumes.items():
            rankings[name], own = self._rank(self._tissue(boxes), model, threshold)
            outcomes += own
        trained = (model.trained_on, model.is_synthetic, greys, model.held_out)
        save(job.workspace, Proofreading(job.key, learned, job.wanted, *trained, threshold, tuple(outcomes)), rankings)

    @cached_property
    def _saved(self) -> Model | None:
        return Model.load(self.job.model_path) if self.job.model_path else None

    @cached_property
    def _volumes(self) -> dict[str, list[FromVolumes]]:
        """The boxes of each automatic volume, by the name of the first."""
        boxes = defaultdict(list)
        for recipe in self.job.targets:
            boxes[place_of(recipe)].append(recipe)
        return {own[0].spec.name: own for own in boxes.values()}

    @cached_property
    def _needs(self) -> tuple[tuple[str, ...], float]:
        """The grey volumes that the scorer reads, and its unit of length."""
        recipes = self.job.recipes
        shared = tuple(role for role in ("image", "boundary") if all(role in r.layout.greys for r in recipes))
        if not (saved := self._saved):
            for recipe in recipes:
                for role in recipe.layout.greys.keys() - set(shared):
                    say(
                        f"Warning: the {role} of {recipe.spec.name} is not used, since another dataset has none", "bold"
                    )
            return shared, mean_side_nm(self.job.training_sets)
        for recipe in recipes:
            if lacking := [role for role in saved.greys if role not in recipe.layout.greys]:
                raise BadInputError(
                    f"{recipe.where}: has no {lacking[0]}, which the model {self.job.model_path} was trained with; "
                    f"add {lacking[0]} to the dataset, or train a model without it"
                )
        return saved.greys, saved.unit_nm

    def _other_voxels(self, recipe: FromVolumes) -> list[str]:
        trained_nm = self._saved.voxel_nm if self._saved else self.job.training_sets[0].layout.voxel_nm
        return voxel_differences(recipe.layout.voxel_nm, trained_nm, recipe.where)

    def _tissue(self, boxes: list[FromVolumes]) -> Tissue:
        return Tissue.measured(boxes, *self._needs, self.workers, self.tally)

    @cached_property
    def _training_tissues(self) -> list[Tissue]:
        return [self._tissue([recipe]) for recipe in self.job.training_sets]

    def _trained(self) -> Model:
        """It is kept, so that another threshold or target costs no training."""
        workspace, taught = self.job.workspace, {name: own for name, own in self._taught.items() if own}
        decided = [(self._volumes[name][0].content, sorted(verdicts.items())) for name, verdicts in taught.items()]
        kept = workspace.scratch("scorers", f"{digest(self.job.training_key, self._needs, decided)}.json")
        try:
            model = Model.load(kept)
        except BadInputError:
            more = [reviewed(self._tissue(self._volumes[name]), verdicts) for name, verdicts in taught.items()]
            if more:
                say(f"  learning from {sum(map(len, taught.values()))} decisions too")
            model = train(self._training_tissues, more, *self._needs, workspace.study.seed, self.workers)
            model.save(kept)
        model.save(workspace.scorer)
        return model

    @cached_property
    def _taught(self) -> dict[str, dict[Pair, bool]]:
        """For each volume, the verdicts to learn from. Those of its check must stay unseen."""
        workspace, taught, unseen = self.job.workspace, {}, set()
        if not self.job.wanted.learn_from_review:
            return {}
        if last := read_record(workspace.proofreading, Proofreading):
            with suppress(BenchError):
                unseen = {pair for one in handovers(workspace, last) for pair in one.result().sample.pair}
        for name, boxes in self._volumes.items():
            votes = votes_by_pair(_identity(self._tissue(boxes)).own(Decisions(workspace).all()))
            taught[name] = {pair: is_join for pair, is_join in settled(votes).items() if pair not in unseen}
        return taught

    def _rank(self, tissue: Tissue, model: Model, threshold: float) -> tuple[Ranked, list[Outcome]]:
        graph, boxes, wanted = tissue.graph, tissue.boxes, self.job.wanted
        say(f"  {names(boxes)}: joining")
        tracing = traced(tissue, self.job.training_sets)
        neurons = Neurons((), {}, tracing)
        caution = model.cells.caution(graph.volumes_nm3[1:].sum())
        joining = Joining(graph, model.scorer(), caution, *starting_pieces(tissue, neurons))
        joining.descend(lowest := min(threshold, EVEN_ODDS) if wanted.threshold == "lowest-vi" else wanted.floor)
        lowest = max(lowest, joining.lowest_before_runaway(wanted.precision))
        identity, joins = _identity(tissue), self._joins(tissue, joining, neurons, lowest)
        shared = Outcome(
            boxes=tuple(box.spec.name for box in boxes),
            volume=identity.key,
            fingerprint=identity.fingerprint,
            segments=graph.size - 1,
            pairs=len(graph.ends),
            held=next(self._reasons_to_hold(tissue, joining, model, threshold), ""),
            warnings=tuple(_warnings(tissue, joining)),
            voxel_nm=boxes[0].layout.voxel_nm,
        )
        outcomes = []
        for box in boxes:
            assessment = (
                assess(graph, joining, Truth.of(box.survey, tissue.ids), lowest) if box.spec.proofread else None
            )
            outcomes += [
                replace(shared, dataset=box.spec.name, sources=viewer_sources(box.layout), assessment=assessment)
            ]
        self.tally.done += len(boxes)
        return Ranked(joins, identity, tracing, BaseLayer.of(tissue, tissue.ids)), outcomes

    def _joins(self, tissue: Tissue, joining: Joining, traced_neurons: Neurons, lowest: float) -> pd.DataFrame:
        joins = joining.ranked()
        joins.loc[joins.level < lowest, "level"] = 0
        joins = joins.assign(segment_a=tissue.ids[joins.segment_a], segment_b=tissue.ids[joins.segment_b])
        places = joins[["x_a", "y_a", "z_a"]].to_numpy()
        joins["box"] = np.argmax([box.layout.region.holds(places) for box in tissue.boxes], axis=0)
        pairs = pd.Series(list(map(pair_of, joins.segment_a, joins.segment_b)), dtype=object)
        is_taught = pairs.isin(self._taught.get(tissue.boxes[0].spec.name, {}).keys())
        joins = check.drawn(joins, (joins.level > 0) & ~is_taught)
        return joins[~pairs.map(traced_neurons.are_apart).astype(bool)]

    def _reasons_to_hold(self, tissue: Tissue, joining: Joining, model: Model, threshold: float) -> Iterator[str]:
        """The likeliest cause comes first."""
        yield from misfits(tissue.graph, tissue.membranes, model.membranes)
        yield from self._other_voxels(tissue.boxes[0])
        if self._saved:
            yield "the scorer is a saved model, which has not been tried on it"
        if misplaced := [recipe for recipe in self.job.training_sets if any(recipe.warnings())]:
            yield f"the two volumes of {names(misplaced)} hardly agree"
        if threshold == NEVER:
            yield "no threshold gave what was asked on the training box"
        level = model.held_out.at(threshold)
        if level.judged < LEAST_JUDGED * level.joins:
            yield f"the tracing judges only {level.judged:,} of the {level.joins:,} joins in its own box"
        trained = [one.graph for one in self._training_tissues]
        yield from differences(tissue.graph, trained, self.job.workspace.study.seed)
        yield from more_doubt(joining.made().level, model.held_out)


def _identity(tissue: Tissue) -> Identity:
    return Identity(volume_key(tissue.boxes), tissue.boxes[0].inputs()["automatic"], tissue.ids[tissue.graph.ends])


def _warnings(tissue: Tissue, joining: Joining) -> Iterator[str]:
    greys = " or ".join(tissue.membranes)
    if count := tissue.graph.is_blind.sum():
        yield f"Only a reviewer joins {count:,} contacts, where the {greys} is blank or does not fit the labels."
    if count := len(np.unique(joining.groups[list(joining.stopped)])):
        yield f"A runaway was stopped: {count} pieces would have outgrown what training saw. Review their joins."
