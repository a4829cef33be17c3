"""Trains or loads the scorer, and ranks the edits of each volume that the study wants proofread."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.files import digest
from connectomebench.core.geometry import as_point
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally, detail, say
from connectomebench.core.workspace.cached_files import load_arrays, save_arrays
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.decisions.ranked import Ranked, save
from connectomebench.proofread.decisions.truths import Truths
from connectomebench.proofread.decisions.votes import Decisions, settled, votes_by_pair
from connectomebench.proofread.edits.joining import Joining
from connectomebench.proofread.edits.pairs import Pair
from connectomebench.proofread.edits.tracing import traced
from connectomebench.proofread.export.handover import handovers
from connectomebench.proofread.graph.keys import place_of
from connectomebench.proofread.graph.supervoxels import Supervoxels, require_touching, with_segments
from connectomebench.proofread.graph.tissue import Tissue, mean_side_nm, names
from connectomebench.proofread.job import ProofreadJob
from connectomebench.proofread.learn.controls import Controls
from connectomebench.proofread.learn.domain_shift import (
    differences,
    misfits,
    more_doubt,
    other_agglomeration,
    voxel_differences,
)
from connectomebench.proofread.learn.model import Model
from connectomebench.proofread.learn.threshold import earned
from connectomebench.proofread.learn.training import reviewed, train
from connectomebench.proofread.people import people_scores
from connectomebench.proofread.proposals import can_be_fragmented, proposals, with_fragment_trees
from connectomebench.proofread.starter import public_tissue
from connectomebench.proofread.volume_ranking import VolumeRanking, identity_of, keys_of
from connectomebench.scoring.proofreading import NEVER, Assessment, CutOutcome, Outcome, Proofreading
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
        self._require_supervoxels()
        for recipe in job.recipes:
            self._other_voxels(recipe)
        for recipe in job.recipes:
            detail(f"  {recipe.spec.name}: reading")
            recipe.describe(self.workers, self.tally)
            if self._has_supervoxels:  # Bad nesting is refused before the long work.
                Supervoxels.of(recipe).overlaps(self.workers, self.tally)
        model, controls = (self._saved, None) if self._saved else self._trained()
        if "image" not in greys and all(recipe.spec.image for recipe in job.targets):
            controls = None  # Without EM, they could be told from the other sites.
        threshold, rankings, outcomes = earned(model.held_out, job.wanted), {}, []
        for name, boxes in self._volumes.items():
            ranked, own = self._rank(boxes, model)
            rankings[name] = replace(ranked, controls=controls)
            outcomes += own
        trained = (model.trained_on, model.is_synthetic, greys, model.held_out)
        done = Proofreading(job.key, learned, job.wanted, *trained, threshold, tuple(outcomes))
        if model.cuts and self._has_supervoxels:
            cuts = model.cuts.held_out
            done = replace(done, held_out_cuts=cuts, cut_threshold=earned(cuts, job.wanted))
        save(job.workspace, done, rankings)

    @cached_property
    def _saved(self) -> Model | None:
        """Unless the study has training data of its own."""
        if self.job.wanted.has_no_training_data:
            return self._starter()
        return Model.load(self.job.model_path) if self.job.model_path else None

    def _starter(self) -> Model:
        job, workspace = self.job, self.job.workspace
        greys = ("image",) if all("image" in recipe.layout.greys for recipe in job.targets) else ()
        public = public_tissue(job.targets[0], has_image=bool(greys))
        kept = workspace.scratch("scorers", f"{digest(job.training_key, public.content)}.json")
        try:
            model = Model.load(kept)
        except BadInputError:
            say(f"  with no train_on, the scorer learns from the public volume {public.spec.name}")
            public.make_survey(self.workers, self.tally)
            unit_nm = mean_side_nm([public])
            tissue = Tissue.measured([public], greys, unit_nm, self.workers, self.tally)
            model, _ = train([tissue], [], greys, unit_nm, job.wanted, workspace.study.seed, self.workers)
            model.save(kept)
        model = model.with_untried_cuts() if self._has_supervoxels else model
        model.save(workspace.scorer)
        return model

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

    @property
    def _has_supervoxels(self) -> bool:
        return any(recipe.spec.supervoxels for recipe in self.job.targets)

    @property
    def _proposes_cuts(self) -> bool:
        """Between fragments of our own, which are made from a grey volume."""
        greys, _ = self._needs
        return self.job.wanted.propose_cuts and bool(greys) and not self._has_supervoxels

    def _require_supervoxels(self) -> None:
        """Of all datasets, or of no target."""
        having = names([recipe for recipe in self.job.recipes if recipe.spec.supervoxels])
        if not self._has_supervoxels:
            if having:
                say(f"Warning: the supervoxels of {having} are not used, since no dataset to proofread has any", "bold")
            return
        if lacking := [recipe for recipe in self.job.recipes if not recipe.spec.supervoxels]:
            raise BadInputError(
                f"{lacking[0].where}: has no supervoxels, and {having} has; cuts are learned from them and made "
                "between them, so add supervoxels to every dataset of train_on and datasets"
            )
        if self._saved and not self._saved.cuts:
            raise BadInputError(
                f"{self.job.model_path}: was trained without supervoxels, and {having} has them; "
                "train it on a box with supervoxels, or delete that key to only join"
            )
        for boxes in self._volumes.values():
            if len(set(map(place_of, self._by_pieces(boxes)))) > 1:
                raise BadInputError(
                    f"{boxes[0].where}: {names(boxes)} share their automatic volume, "
                    "so they must share their supervoxels too"
                )

    def _by_pieces(self, boxes: Sequence[FromVolumes]) -> Sequence[FromVolumes]:
        """As the scorer reads them."""
        return list(map(Supervoxels.of, boxes)) if self._has_supervoxels else boxes

    def _other_voxels(self, recipe: FromVolumes) -> list[str]:
        trained_nm = self._saved.voxel_nm if self._saved else self.job.training_sets[0].layout.voxel_nm
        own_nm = recipe.layout.voxel_nm
        if self.job.wanted.has_no_training_data:  # No public volume is as fine as many labs' are.
            own_nm = as_point(np.maximum(own_nm, trained_nm))
        return voxel_differences(own_nm, trained_nm, recipe.where)

    def _tissue(self, boxes: list[FromVolumes]) -> Tissue:
        if not self._has_supervoxels:
            return Tissue.measured(boxes, *self._needs, self.workers, self.tally)
        parts = list(map(Supervoxels.of, boxes))
        overlaps = [one.overlaps(self.workers, self.tally) for one in parts]
        tissue = with_segments(Tissue.measured(parts, *self._needs, self.workers, self.tally), overlaps)
        require_touching(tissue)
        return tissue

    @cached_property
    def _training_tissues(self) -> list[Tissue]:
        return [self._tissue([recipe]) for recipe in self.job.training_sets]

    def _trained(self) -> tuple[Model, Controls]:
        """It is kept, so that another target costs no training, nor another threshold unless there are cuts."""
        workspace, taught = self.job.workspace, {name: own for name, own in self._taught.items() if own}
        decided = [(self._volumes[name][0].content, sorted(verdicts.items())) for name, verdicts in taught.items()]
        wanted, seed = self.job.wanted, workspace.study.seed
        for_cuts = self._has_supervoxels and (wanted.precision, wanted.threshold)
        proposes = self._proposes_cuts and any(map(can_be_fragmented, self.job.targets))
        key = digest(self.job.training_key, self._needs, decided, for_cuts, proposes)
        kept = workspace.scratch("scorers", f"{key}.json")
        model, controls = None, Controls.among(load_arrays(kept.with_suffix(".npz")) or {})
        with suppress(BadInputError):
            model = Model.load(kept)
        if not model or not controls:
            more = [reviewed(self._tissue(self._volumes[name]), verdicts) for name, verdicts in taught.items()]
            if more:
                say(f"  learning from {sum(map(len, taught.values()))} decisions too")
            model, controls = train(self._training_tissues, more, *self._needs, wanted, seed, self.workers)
            if proposes:
                model = with_fragment_trees(model, self._training_tissues, seed, self.workers, self.tally)
            save_arrays(kept.with_suffix(".npz"), controls.arrays)
            model.save(kept)
        model.save(workspace.scorer)
        return model, controls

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
            votes = votes_by_pair(identity_of(self._tissue(boxes)).own(Decisions(workspace).all()))
            taught[name] = {pair: is_join for pair, is_join in settled(votes).items() if pair not in unseen}
        return taught

    def _rank(self, boxes: list[FromVolumes], model: Model) -> tuple[Ranked, list[Outcome]]:
        tissue = self._tissue(boxes)
        detail(f"  {names(boxes)}: {'cutting and ' * self._has_supervoxels}joining")
        tracing = traced(tissue, self._by_pieces(self.job.training_sets))
        own = VolumeRanking(tissue, model, self.job.wanted, tracing, self._taught.get(boxes[0].spec.name, {}).keys())
        segments = np.unique(np.concatenate([box.survey.table("segments").id for box in boxes]))
        ranked, (held, cuts_held) = own.ranked(int(segments[-1]), self.workers), self._reasons_to_hold(own)
        if self._proposes_cuts and not any(misfits(tissue.graph, tissue.membranes, model.membranes)):
            ranked = replace(ranked, proposals=proposals(tissue, model, self.workers, self.tally))
        shared = Outcome(
            boxes=tuple(box.spec.name for box in boxes),
            volume=ranked.identity.key,
            fingerprint=ranked.identity.fingerprint,
            segments=len(segments) - 1,
            pairs=len(tissue.graph.ends),
            held=held,
            warnings=tuple(_warnings(tissue, own.joining)),
            voxel_nm=boxes[0].layout.voxel_nm,
            volume_nm3=float(tissue.graph.volumes_nm3[1:].sum()),
            neuron_nm3=float(own.caution.neuron_nm3),
        )
        outcomes = []
        for dataset, box in zip(boxes, tissue.boxes, strict=True):
            people = tuple(people_scores(dataset, box, self.workers, self.tally))
            outcome = replace(shared, dataset=box.spec.name, sources=viewer_sources(box.layout), people=people)
            if own.cutting:
                figures = own.assessed_with_cuts(box) if box.spec.proofread else (None, {})
                outcome = replace(outcome, cuts=CutOutcome(len(tissue.ids) - 1, *keys_of(boxes), cuts_held, *figures))
            elif box.spec.proofread:
                outcome = replace(outcome, assessment=own.assessed(box))
            outcomes.append(outcome)
        self.tally.done += len(boxes)
        return replace(ranked, truths=Truths.of(tissue)), outcomes

    def _reasons_to_hold(self, own: VolumeRanking) -> tuple[str, str]:
        """The likeliest cause for the joins, and for the cuts."""
        if first := next(self._misfits(own.tissue, own.model), ""):
            return first, first
        trained, model = [one.graph for one in self._training_tissues], own.model
        unlike = next(differences(own.tissue.graph, trained, self.job.workspace.study.seed), "")
        for_cuts = ""
        if own.cutting and model.cuts:
            levels, held_out = own.cutting.cuts.level, model.cuts.held_out
            unlike = unlike or next(other_agglomeration(levels, model.cuts, own.cut_threshold), "")
            unlike = unlike or next(more_doubt(levels[levels >= own.cut_threshold], held_out, "cuts"), "")
            for_cuts = next(_untried(held_out, own.cut_threshold, "cuts"), unlike)
            if own.cut_threshold != NEVER:  # The joins were tried after the cuts, so they wait with them.
                unlike = for_cuts
        doubt = next(more_doubt(own.joining.made().level, model.held_out), "")
        return next(_untried(model.held_out, own.threshold, "joins"), unlike or doubt), for_cuts

    def _misfits(self, tissue: Tissue, model: Model) -> Iterator[str]:
        if self.job.wanted.has_no_training_data:
            yield "the scorer learned from public tissue, and has not been tried on it"
        yield from misfits(tissue.graph, tissue.membranes, model.membranes)
        yield from self._other_voxels(tissue.boxes[0])
        if self._saved:
            yield "the scorer is a saved model, which has not been tried on it"
        if misplaced := [recipe for recipe in self._by_pieces(self.job.training_sets) if any(recipe.warnings())]:
            yield f"the two volumes of {names(misplaced)} hardly agree"


def _untried(held_out: Assessment, threshold: float, kind: str) -> Iterator[str]:
    if threshold == NEVER:
        yield "no threshold gave what was asked on the training box"
    level = held_out.at(threshold)
    if level.judged < LEAST_JUDGED * level.joins:
        yield f"the tracing judges only {level.judged:,} of the {level.joins:,} {kind} in its own box"


def _warnings(tissue: Tissue, joining: Joining) -> Iterator[str]:
    greys = " or ".join(tissue.membranes)
    if count := tissue.graph.is_blind.sum():
        yield f"Only a reviewer joins {count:,} contacts, where the {greys} is blank or does not fit the labels."
    if count := len(np.unique(joining.groups[list(joining.stopped)])):
        yield f"A runaway was stopped: {count} pieces would have outgrown what training saw. Review their joins."
