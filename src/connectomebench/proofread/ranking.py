"""Trains or loads the scorer, and ranks the joins of each dataset that the study wants proofread."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import write_json
from connectomebench.core.parallel import Workers
from connectomebench.core.proofreading import Outcome, Proofreading
from connectomebench.core.terminal import Tally, say
from connectomebench.proofread.decisions import Decisions
from connectomebench.proofread.job import Job
from connectomebench.proofread.joining import Joining
from connectomebench.proofread.likeness import differences, profile, voxel_differences
from connectomebench.proofread.model import Model
from connectomebench.proofread.tissue import Tissue, mean_side_nm
from connectomebench.proofread.training import Examples, reviewed, train
from connectomebench.proofread.truth import Truth, assess
from connectomebench.sources.volumes.addresses import viewer_sources
from connectomebench.sources.volumes.recipe import FromVolumes


@dataclass
class Ranking:
    job: Job
    workers: Workers
    tally: Tally

    def run(self) -> None:
        job = self.job
        for recipe in (*job.teachers, *job.targets):
            recipe.check()
        greys, _ = self._needs
        voxel_nm = self._saved.voxel_nm if self._saved else job.teachers[0].layout.voxel_nm
        unlike = {r.spec.name: voxel_differences(r.layout.voxel_nm, voxel_nm, r.where) for r in job.recipes}
        for recipe in job.recipes:
            say(f"  {recipe.spec.name}: reading")
            recipe.describe(self.workers, self.tally)
        model = self._saved or self._trained()
        threshold = model.threshold(job.wanted)
        outcomes = tuple(self._rank(recipe, model, threshold, unlike[recipe.spec.name]) for recipe in job.targets)
        done = Proofreading(job.key, model.trained_on, model.is_synthetic, greys, model.held_out, threshold, outcomes)
        write_json(job.workspace.proofreading, done)

    @cached_property
    def _saved(self) -> Model | None:
        return Model.load(self.job.model_path) if self.job.model_path else None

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
            return shared, mean_side_nm(self.job.teachers)
        for recipe in recipes:
            if lacking := [role for role in saved.greys if role not in recipe.layout.greys]:
                raise BadInputError(
                    f"{recipe.where}: has no {lacking[0]}, which the model {self.job.model_path} was trained with; "
                    f"add {lacking[0]} to the dataset, or train a model without it"
                )
        return saved.greys, saved.unit_nm

    def _tissue(self, recipe: FromVolumes) -> Tissue:
        return Tissue.measured(recipe, *self._needs, self.workers, self.tally)

    def _trained(self) -> Model:
        """It is kept, so that another threshold or target costs no training."""
        job, workspace = self.job, self.job.workspace
        kept = workspace.scratch("scorers", f"{job.training_key(self._needs[0])}.json")
        try:
            model = Model.load(kept)
        except BadInputError:
            tissues = list(map(self._tissue, job.teachers))
            model = train(tissues, list(self._reviewed()), *self._needs, workspace.study.seed, self.workers)
            model.save(kept)
        model.save(workspace.scorer)
        return model

    def _reviewed(self) -> Iterator[Examples]:
        for recipe in self.job.targets if self.job.wanted.learn_from_review else ():
            if verdicts := Decisions(self.job.workspace, recipe.spec.name).verdicts():
                say(f"  learning from {len(verdicts)} decisions on {recipe.spec.name} too")
                yield reviewed(self._tissue(recipe), verdicts)

    def _rank(self, recipe: FromVolumes, model: Model, threshold: float, unlike: Sequence[str]) -> Outcome:
        name, layout, tissue = recipe.spec.name, recipe.layout, self._tissue(recipe)
        say(f"  {name}: joining")
        joining = Joining(tissue.graph, model.scorer())
        assessment = assess(joining, Truth.of(recipe.survey), threshold) if layout.proofread else None
        joining.descend(threshold)
        ranked = _with_ids(joining.ranked(), tissue)
        self.job.save_ranking(name, ranked)
        self.tally.done += 1
        reasons = "; ".join([*unlike, *differences(profile(tissue.graph), model.profile)])
        warning = f"It is unlike the training data, so the held-out precision may not hold: {reasons}. Review a sample."
        return Outcome(
            dataset=name,
            segments=tissue.graph.size - 1,
            pairs=len(tissue.graph.ends),
            accepted=int(ranked.accepted.sum()),
            warnings=(warning,) if reasons else (),
            assessment=assessment,
            volume=recipe.inputs()["automatic"],
            voxel_nm=layout.voxel_nm,
            sources=viewer_sources(layout),
        )


def _with_ids(ranked: pd.DataFrame, tissue: Tissue) -> pd.DataFrame:
    """With `priority`, which is highest where a person's look is worth most: at doubtful joins of large pieces."""
    doubt = np.minimum(ranked.probability, 1 - ranked.probability)
    ids = {end: tissue.ids[ranked[end]] for end in ("segment_a", "segment_b")}
    return ranked.assign(**ids, priority=doubt * np.sqrt(ranked.smaller_voxels))
