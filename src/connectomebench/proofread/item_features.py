"""Measures the contacts that a dataset's split items show, for solvers that read features."""

from connectomebench.core.parallel import Workers
from connectomebench.core.records import Item, Scene, Subject
from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.job import volumes_of


def contacts_shown(items: list[Item]) -> dict[Scene, tuple[str, ...]]:
    splits = (item for item in items if item.task.subject == Subject.SPLIT)
    return {scene: item.segments[2 * n : 2 * n + 2] for item in splits for n, scene in enumerate(item.scenes)}


def measure_items(workspace: Workspace, name: str, items: list[Item], workers: Workers, tally: Tally) -> None:
    from connectomebench.proofread.graph.tissue import Tissue, mean_side_nm

    recipe, shown = volumes_of(workspace, name), contacts_shown(items)
    recipe.make_survey(workers, tally)
    tissue = Tissue.measured([recipe], tuple(recipe.layout.greys), mean_side_nm([recipe]), workers, tally)
    table = tissue.features_of(list(shown.values()))
    workspace.features.put(name, recipe.content, list(shown), list(table), table.to_numpy())
