"""The prep stage: from a source to items and meshes."""

from collections.abc import Iterator, Mapping, Sequence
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
from connectomebench.core.terminal import Tally, detail, say
from connectomebench.core.workspace import Workspace
from connectomebench.prep.merge_errors import merge_lineup, paper_merge
from connectomebench.prep.sampling import Matched, Sampling
from connectomebench.prep.scenes import Lineup, Sampler
from connectomebench.prep.segment_types import segment_items
from connectomebench.prep.split_errors import paper_split, split_lineup
from connectomebench.prep.training_pairs import training_item
from connectomebench.prep.wrong_joins import join_lineup, without_pairs
from connectomebench.sources import source_for
from connectomebench.sources.segmentation import Edit, WrongJoin
from connectomebench.sources.source import LackingError, Source

FAULTS_SHOWN = 5
NOT_SELECTED = "its items have not been prepared, since TASKS left them out"

Quotas = Mapping[Subject, int | None]
"""The subjects that are wanted of a dataset, each with how many edits. None asks for all."""
Needs = Sequence[tuple[DatasetSpec, Quotas]]


def prepare(workspace: Workspace, needs: Needs, workers: Workers, tally: Tally) -> None:
    stale = []
    for spec, subjects in needs:
        source = source_for(workspace, spec)
        source.provide_files()
        if dataset := _current(source, subjects):
            tally.reused += sum(census.kept for census in dataset.census.values())
        else:
            stale.append((source, subjects))
    readable = []
    for source, subjects in stale:
        detail(f"  {source.spec.name}: reading")
        with _excusing(source, tally):
            source.check()
            readable.append((source, subjects))
    for source, subjects in readable:
        with _excusing(source, tally):
            source.read(workers, tally)
            stored = workspace.load_dataset(source.spec)
            workspace.save_dataset(_build(source, _with_stored(subjects, stored, workspace), workers, tally))


def probe(workspace: Workspace) -> None:
    """Finds out whether the study's data can be had, for `out_of_reach` to tell. It makes no item."""
    for spec in workspace.study.datasets:
        stored, source = workspace.load_dataset(spec), source_for(workspace, spec)
        if stored and not stored.unavailable:
            continue
        try:
            source.provide_files()
            source.check()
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
def _excusing(source: Source[Any], tally: Tally) -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        spec, workspace = source.spec, source.workspace
        if not source.IS_OPTIONAL:
            raise
        say(f"  {spec.name} cannot be had: {error}")
        tally.failed += 1
        stored = workspace.load_dataset(spec)
        if stored and stored.items and all(map(workspace.can_show, _scenes(stored))):
            workspace.save_dataset(replace(stored, pending=dict.fromkeys(stored.pending, str(error))))
        else:
            _note_unavailable(workspace, spec, error)


def current_dataset(workspace: Workspace, spec: DatasetSpec, subjects: Quotas) -> Dataset | None:
    """The prepared dataset, if prep would leave it as it is."""
    source = source_for(workspace, spec)
    return _current(source, subjects) if source.is_provided else None


def is_outdated(workspace: Workspace, spec: DatasetSpec, dataset: Dataset) -> bool:
    """Whether its files have changed since prep. Where they are not at hand, finished work still stands."""
    source = source_for(workspace, spec)
    return not dataset.unavailable and all(map(Path.exists, source.paths())) and dataset.inputs != source.inputs()


def _current(source: Source[Any], subjects: Quotas) -> Dataset | None:
    workspace = source.workspace
    dataset, inputs = workspace.load_dataset(source.spec), source.inputs()
    if not dataset or dataset.unavailable or (dataset.inputs, dataset.sampling) != (inputs, SAMPLING):
        return None
    has_enough = all(subject not in dataset.pending and dataset.has(subject, n) for subject, n in subjects.items())
    return dataset if has_enough and all(map(workspace.can_show, _scenes(dataset))) else None


def _with_stored(subjects: Quotas, stored: Dataset | None, workspace: Workspace) -> Quotas:
    """A dataset never shrinks, or asking for less would take away what other solvers have answered or learned from."""
    if not stored:
        return subjects
    if not stored.is_for_training:
        return dict.fromkeys(stored.census, workspace.study.max_edits) | dict(subjects)
    quotas = dict(subjects)
    for subject, census in stored.census.items():
        if census.has(subjects.get(subject, 0)):
            quotas[subject] = None if census.has(None) else census.kept
    return quotas


def _scenes(dataset: Dataset) -> set[Scene]:
    return {scene for item in dataset.items for scene in item.scenes}


def _build(source: Source[Any], subjects: Quotas, workers: Workers, tally: Tally) -> Dataset:
    spec, study = source.spec, source.workspace.study
    tasks = study.tasks_of(spec)
    items: list[Item] = []
    census, lacking, pending = {}, {}, {}
    for subject in dict.fromkeys(task.subject for task in tasks):
        if subject not in subjects:
            pending[subject] = NOT_SELECTED
            continue
        try:
            found, census[subject] = _sample(source, subject, subjects[subject], workers, tally)
        except LackingError as cause:
            lacking[subject] = str(cause)
            say(f"  {spec.name}: {cause}")
            continue
        items += [item for item in found if item.task in tasks]
        (say if census[subject].faults else detail)(f"  {spec.name}: {_summary(subject, census[subject])}")
    if any(counts.faults for counts in census.values()):
        say(f"  {spec.name}: to try the faulty ones again, delete {source.workspace.items(spec.name)}")
    if tasks and not items and not pending and (census or source.paths()):
        causes = [*(_summary(subject, counts) for subject, counts in census.items()), *lacking.values()]
        raise BadInputError(f"{source.where} gives no item for the study's tasks: {'; '.join(causes)}")
    return Dataset(
        name=spec.name,
        species=spec.species,
        settings=study.settings_of(spec),
        inputs=source.inputs(),
        items=tuple(items),
        census=census,
        notes=tuple(source.notes(items)),
        stand_in=source.stand_in,
        lacking=lacking,
        pending=pending,
        sampling=SAMPLING,
        warnings=tuple(source.warnings()),
        part=spec.part,
    )


def _sample(
    source: Source[Any], subject: Subject, edits: int | None, workers: Workers, tally: Tally
) -> tuple[list[Item], Census]:
    sampling = _sampling(source, subject, workers, tally)
    offer, workspace, study = sampling.offer, source.workspace, source.workspace.study
    quota = None if subject == Subject.SEGMENT else edits
    if not offer.segmentation:
        return sampling.run(offer.importer or partial(segment_items, workspace.meshes, study.rules), quota)
    sampler = Sampler(offer.segmentation, workspace.meshes, workspace.slices, study.rules, study.seed)
    if offer.is_for_training:
        return sampling.run(partial(training_item, sampler, subject), quota)
    if not study.rules.matched_negatives:
        return sampling.run(partial(_paper_items, sampler, subject), quota)
    if any(isinstance(edit, WrongJoin) for edit in offer.candidates) and _has_split_tasks(source):
        splits = _sampling(source, Subject.SPLIT, workers, tally)
        sampling.offer = without_pairs(offer, splits.pairs_shown(partial(split_lineup, sampler)))
        sampling.key = digest(sampling.key, "apart from the split items")
    line_up = partial(split_lineup if subject == Subject.SPLIT else _merge_lineup, sampler)
    return sampling.run(partial(_matched_items, sampler, subject), quota, line_up)


def _sampling(source: Source[Any], subject: Subject, workers: Workers, tally: Tally) -> Sampling:
    workspace, study = source.workspace, source.workspace.study
    key = digest(SAMPLING, DRAWING, source.content, subject, study.protocol, study.seed)
    return Sampling(workspace, workers, tally, f"{source.spec.name}, {_plural(subject)}", key, source.offer(subject))


def _has_split_tasks(source: Source[Any]) -> bool:
    """In the study, whichever of them are selected. What is there to learn from has no secret to keep."""
    tasks = source.workspace.study.tasks_of(source.spec)
    return not source.spec.is_for_training and any(task.subject == Subject.SPLIT for task in tasks)


def _paper_items(sampler: Sampler, subject: Subject, edit: Edit) -> tuple[Item, ...]:
    return sampler.items(subject, edit, (paper_split if subject == Subject.SPLIT else paper_merge)(sampler, edit))


def _merge_lineup(sampler: Sampler, edit: Edit) -> Lineup:
    return join_lineup(sampler, edit) if isinstance(edit, WrongJoin) else merge_lineup(sampler, edit)


def _matched_items(sampler: Sampler, subject: Subject, matched: Matched) -> tuple[Item, ...]:
    return sampler.items(subject, matched.edit, matched.options)


def _plural(subject: Subject) -> str:
    return "segments" if subject == Subject.SEGMENT else f"{subject} errors"


def _summary(subject: Subject, census: Census) -> str:
    reasons = "".join(f", {count} left out ({reason})" for reason, count in census.left_out.items())
    faults = "".join(f"\n    {fault}" for fault in census.faults[:FAULTS_SHOWN])
    if len(census.faults) > FAULTS_SHOWN:
        faults += f"\n    and {len(census.faults) - FAULTS_SHOWN} more, which the report names"
    ours = f" ({census.agglomerated} of them made by agglomeration)" if census.agglomerated else ""
    return f"{census.found} {_plural(subject)} found, {census.kept} kept{ours}{reasons}{faults}"
