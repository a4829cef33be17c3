"""The prep stage: from a source to items and meshes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from connectomebench.errors import BadInputError, UnavailableError
from connectomebench.parallel import Workers
from connectomebench.prep.recipes.base import Recipe
from connectomebench.prep.recipes.cave import FromCave
from connectomebench.prep.recipes.local import FromMeshes, FromVolumes
from connectomebench.prep.recipes.published import FromPublished
from connectomebench.records import Census, Dataset, Item
from connectomebench.sources.fib25 import write_fib25
from connectomebench.study import DatasetSpec
from connectomebench.terminal import Tally, say
from connectomebench.workspace import Workspace

RECIPES: dict[str, type[Recipe[Any]]] = {
    "volumes": FromVolumes,
    "meshes": FromMeshes,
    "published": FromPublished,
    "cave": FromCave,
}

# For the plan: core-seconds to open a source, and for each edit. Downloads are guesses.
SECONDS = {"volumes": (30, 0.04), "meshes": (0, 0.05), "published": (10, 1), "cave": (30, 10)}


def prep_seconds(spec: DatasetSpec, edits: int, cores: int) -> float:
    opening, each = SECONDS[spec.source]
    return (opening + each * edits) / min(cores, 2)


def prepare(workspace: Workspace, specs: Sequence[DatasetSpec], workers: Workers, tally: Tally) -> None:
    stale = []
    for spec in specs:
        _provide_files(workspace, spec)
        recipe = recipe_for(workspace, spec)
        if dataset := _current(recipe):
            tally.reused += sum(census.kept for census in dataset.census.values())
        else:
            stale.append(recipe)
    readable = []
    for recipe in stale:
        say(f"  {recipe.spec.name}: reading")
        with _excusing(recipe):
            recipe.check()
            readable.append(recipe)
    for recipe in readable:
        with _excusing(recipe):
            workspace.save_dataset(_build(recipe, workers, tally))


@contextmanager
def _excusing(recipe: Recipe[Any]) -> Iterator[None]:
    """The paper's tables are written even without its dataset, with the cause in each cell."""
    try:
        yield
    except UnavailableError as error:
        spec, workspace = recipe.spec, recipe.workspace
        if spec.source != "published":
            raise
        say(f"  {spec.name} cannot be had: {error}")
        settings = workspace.study.settings_of(spec)
        workspace.save_dataset(Dataset(spec.name, spec.species, settings, unavailable=str(error)))


def current_dataset(workspace: Workspace, spec: DatasetSpec) -> Dataset | None:
    """The prepared dataset, if prep would leave it as it is."""
    if spec.files_from and not workspace.inputs(spec).exists():
        return None
    return _current(recipe_for(workspace, spec))


def is_outdated(workspace: Workspace, spec: DatasetSpec, dataset: Dataset) -> bool:
    """Whether its files have changed since prep. Where they are not at hand, finished work still stands."""
    recipe = recipe_for(workspace, spec)
    return not dataset.unavailable and all(map(Path.exists, recipe.paths())) and dataset.inputs != recipe.inputs()


def recipe_for(workspace: Workspace, spec: DatasetSpec) -> Recipe[Any]:
    return RECIPES[spec.source](workspace, spec)


def _current(recipe: Recipe[Any]) -> Dataset | None:
    workspace = recipe.workspace
    dataset, inputs = workspace.load_dataset(recipe.spec), recipe.inputs()
    if not dataset or dataset.unavailable or dataset.inputs != inputs:
        return None
    return dataset if all(map(workspace.can_show, {s for item in dataset.items for s in item.scenes})) else None


def _provide_files(workspace: Workspace, spec: DatasetSpec) -> None:
    if spec.files_from == "fib25":
        write_fib25(workspace.inputs(spec))
    elif spec.files_from == "phantom" and not workspace.inputs(spec).exists():
        from connectomebench.phantom import write_phantom

        say("  generating the synthetic phantom")
        write_phantom(workspace.inputs(spec), workspace.study.seed)


def _build(recipe: Recipe[Any], workers: Workers, tally: Tally) -> Dataset:
    spec, study = recipe.spec, recipe.workspace.study
    tasks = study.tasks_of(spec)
    items: list[Item] = []
    census = {}
    for subject in dict.fromkeys(task.subject for task in tasks if task.subject not in recipe.lacking):
        found, census[subject] = recipe.sampling(subject).run(recipe.workspace, workers, tally)
        items += [item for item in found if item.task in tasks]
        say(f"  {spec.name}: {_summary(subject, census[subject])}")
    for cause in recipe.lacking.values():
        say(f"  {spec.name}: {cause}")
    if not items and not recipe.lacking:
        summaries = "; ".join(_summary(subject, counts) for subject, counts in census.items())
        raise BadInputError(f"{recipe.where} gives no item for the study's tasks: {summaries}")
    return Dataset(
        name=spec.name,
        species=spec.species,
        settings=study.settings_of(spec),
        inputs=recipe.inputs(),
        items=tuple(items),
        census=census,
        notes=tuple(recipe.notes(items)),
        stand_in=recipe.stand_in,
        lacking=recipe.lacking,
    )


def _summary(subject: str, census: Census) -> str:
    what = "segments" if subject == "segment" else f"{subject} errors"
    reasons = "".join(f", {count} left out ({reason})" for reason, count in census.left_out.items())
    return f"{census.found} {what} found, {census.kept} kept{reasons}"
