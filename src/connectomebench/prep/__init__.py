"""The prep stage: from a source to items and meshes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import digest
from connectomebench.core.parallel import Workers
from connectomebench.core.records import DRAWING, Census, Dataset, Item, Scene, Subject
from connectomebench.core.study import SAMPLING, DatasetSpec
from connectomebench.core.terminal import Tally, say
from connectomebench.core.workspace import Workspace
from connectomebench.prep.merge_errors import merge_lineup, paper_merge
from connectomebench.prep.sampling import Matched, Sampling
from connectomebench.prep.scenes import Sampler
from connectomebench.prep.segment_types import segment_items
from connectomebench.prep.split_errors import paper_split, split_lineup
from connectomebench.sources import recipe_for
from connectomebench.sources.recipe import LackingError, Recipe
from connectomebench.sources.segmentation import Edit

FAULTS_SHOWN = 5
NOT_SELECTED = "its items have not been prepared, since TASKS left them out"

Needs = Sequence[tuple[DatasetSpec, set[Subject]]]
"""Datasets, each with the subjects that are wanted of it."""


def prepare(workspace: Workspace, needs: Needs, workers: Workers, tally: Tally) -> None:
    stale = []
    for spec, subjects in needs:
        recipe = recipe_for(workspace, spec)
        recipe.provide_files()
        if dataset := _current(recipe, subjects):
            tally.reused += sum(census.kept for census in dataset.census.values())
        else:
            stale.append((recipe, subjects))
    readable = []
    for recipe, subjects in stale:
        say(f"  {recipe.spec.name}: reading")
        with _excusing(recipe, tally):
            recipe.check()
            readable.append((recipe, subjects))
    for recipe, subjects in readable:
        with _excusing(recipe, tally):
            recipe.read(workers, tally)
            stored = workspace.load_dataset(recipe.spec)
            workspace.save_dataset(_build(recipe, subjects | set(stored.census if stored else ()), workers, tally))


def probe(workspace: Workspace) -> None:
    """Finds out whether the study's data can be had, for `out_of_reach` to tell. It makes no item."""
    for spec in workspace.study.datasets:
        stored, recipe = workspace.load_dataset(spec), recipe_for(workspace, spec)
        if stored and not stored.unavailable:
            continue
        try:
            recipe.provide_files()
            recipe.check()
        except UnavailableError as error:
            say(f"The data of {workspace.study.name} cannot be had: {error}")
            _note_unavailable(workspace, spec, error)
            return
        if stored:
            workspace.items(spec.name).unlink()


def out_of_reach(workspace: Workspace) -> str:
    """Why the last try gave none of the study's data, if so."""
    stored = list(filter(None, map(workspace.load_dataset, workspace.study.datasets)))
    return stored[0].unavailable if stored and all(dataset.unavailable for dataset in stored) else ""


def _note_unavailable(workspace: Workspace, spec: DatasetSpec, error: UnavailableError) -> None:
    settings = workspace.study.settings_of(spec)
    workspace.save_dataset(Dataset(spec.name, spec.species, settings, unavailable=str(error)))


@contextmanager
def _excusing(recipe: Recipe[Any], tally: Tally) -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        spec, workspace = recipe.spec, recipe.workspace
        if not recipe.IS_OPTIONAL:
            raise
        say(f"  {spec.name} cannot be had: {error}")
        tally.failed += 1
        stored = workspace.load_dataset(spec)
        if stored and stored.items and all(map(workspace.can_show, _scenes(stored))):
            workspace.save_dataset(replace(stored, pending=dict.fromkeys(stored.pending, str(error))))
        else:
            _note_unavailable(workspace, spec, error)


def current_dataset(workspace: Workspace, spec: DatasetSpec, subjects: set[Subject]) -> Dataset | None:
    """The prepared dataset, if prep would leave it as it is."""
    recipe = recipe_for(workspace, spec)
    return _current(recipe, subjects) if recipe.folder.exists() else None


def is_outdated(workspace: Workspace, spec: DatasetSpec, dataset: Dataset) -> bool:
    """Whether its files have changed since prep. Where they are not at hand, finished work still stands."""
    recipe = recipe_for(workspace, spec)
    return not dataset.unavailable and all(map(Path.exists, recipe.paths())) and dataset.inputs != recipe.inputs()


def _current(recipe: Recipe[Any], subjects: set[Subject]) -> Dataset | None:
    workspace = recipe.workspace
    dataset, inputs = workspace.load_dataset(recipe.spec), recipe.inputs()
    if not dataset or dataset.unavailable or (dataset.inputs, dataset.sampling) != (inputs, SAMPLING):
        return None
    return dataset if subjects.isdisjoint(dataset.pending) and all(map(workspace.can_show, _scenes(dataset))) else None


def _scenes(dataset: Dataset) -> set[Scene]:
    return {scene for item in dataset.items for scene in item.scenes}


def _build(recipe: Recipe[Any], subjects: set[Subject], workers: Workers, tally: Tally) -> Dataset:
    spec, study = recipe.spec, recipe.workspace.study
    tasks = study.tasks_of(spec)
    items: list[Item] = []
    census, lacking, pending = {}, {}, {}
    for subject in dict.fromkeys(task.subject for task in tasks):
        if subject not in subjects:
            pending[subject] = NOT_SELECTED
            continue
        try:
            found, census[subject] = _sample(recipe, subject, workers, tally)
        except LackingError as cause:
            lacking[subject] = str(cause)
            say(f"  {spec.name}: {cause}")
            continue
        items += [item for item in found if item.task in tasks]
        say(f"  {spec.name}: {_summary(subject, census[subject])}")
    if any(counts.faults for counts in census.values()):
        say(f"  {spec.name}: to try the faulty ones again, delete {recipe.workspace.items(spec.name)}")
    if tasks and not items and not pending and (census or recipe.paths()):
        causes = [*(_summary(subject, counts) for subject, counts in census.items()), *lacking.values()]
        raise BadInputError(f"{recipe.where} gives no item for the study's tasks: {'; '.join(causes)}")
    return Dataset(
        name=spec.name,
        species=spec.species,
        settings=study.settings_of(spec),
        inputs=recipe.inputs(),
        items=tuple(items),
        census=census,
        notes=tuple(recipe.notes(items)),
        stand_in=recipe.stand_in,
        lacking=lacking,
        pending=pending,
        sampling=SAMPLING,
        warnings=tuple(recipe.warnings()),
    )


def _sample(recipe: Recipe[Any], subject: Subject, workers: Workers, tally: Tally) -> tuple[list[Item], Census]:
    offer, workspace, study = recipe.offer(subject), recipe.workspace, recipe.workspace.study
    key = digest(SAMPLING, DRAWING, recipe.content, subject, study.protocol, study.seed)
    sampling = Sampling(workspace, workers, tally, f"{recipe.spec.name}, {_plural(subject)}", key, offer)
    quota = None if subject == Subject.SEGMENT else study.max_edits
    if not offer.segmentation:
        return sampling.run(offer.importer or partial(segment_items, workspace.meshes, study.rules), quota)
    sampler = Sampler(offer.segmentation, workspace.meshes, study.rules, study.seed)
    if not study.rules.matched_negatives:
        return sampling.run(partial(_paper_items, sampler, subject), quota)
    line_up = partial(split_lineup if subject == Subject.SPLIT else merge_lineup, sampler)
    return sampling.run(partial(_matched_items, sampler, subject), quota, line_up)


def _paper_items(sampler: Sampler, subject: Subject, edit: Edit) -> tuple[Item, ...]:
    return sampler.items(subject, edit, (paper_split if subject == Subject.SPLIT else paper_merge)(sampler, edit))


def _matched_items(sampler: Sampler, subject: Subject, matched: Matched) -> tuple[Item, ...]:
    return sampler.items(subject, matched.edit, matched.options)


def _plural(subject: Subject) -> str:
    return "segments" if subject == Subject.SEGMENT else f"{subject} errors"


def _summary(subject: Subject, census: Census) -> str:
    reasons = "".join(f", {count} left out ({reason})" for reason, count in census.left_out.items())
    faults = "".join(f"\n    {fault}" for fault in census.faults[:FAULTS_SHOWN])
    if len(census.faults) > FAULTS_SHOWN:
        faults += f"\n    and {len(census.faults) - FAULTS_SHOWN} more, which the report names"
    return f"{census.found} {_plural(subject)} found, {census.kept} kept{reasons}{faults}"
