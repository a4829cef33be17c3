"""Measures the contact that a split item shows, or the neck in a merge item's piece, for solvers that read features."""

from functools import partial
from typing import TYPE_CHECKING

from connectomebench.core.files import digest
from connectomebench.core.parallel import Workers
from connectomebench.core.proofreading import SCORING
from connectomebench.core.records import Item, Scene, Subject
from connectomebench.core.terminal import Tally, progress
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.job import volumes_of
from connectomebench.sources.volumes.source import FromVolumes

if TYPE_CHECKING:
    import pandas as pd

    from connectomebench.proofread.graph.sums import Graph
    from connectomebench.proofread.necks import Necks

Shown = dict[Scene, tuple[str, ...]]
"""The segments of each scene."""


def features_key(recipe: FromVolumes) -> str:
    """Features are stored a few items at a time, so those of another version must not be kept beside them."""
    return digest(recipe.content, SCORING)


def measure_items(workspace: Workspace, name: str, items: list[Item], workers: Workers, tally: Tally) -> None:
    recipe = volumes_of(workspace, name)
    recipe.make_survey(workers, tally)
    for subject, measured in ((Subject.SPLIT, _contacts), (Subject.MERGE, _necks)):
        if shown := _shown([item for item in items if item.task.subject == subject]):
            table = measured(recipe, shown, workers, tally)
            workspace.features.put(name, features_key(recipe), list(shown), list(table), table.to_numpy())


def _shown(items: list[Item]) -> Shown:
    shown: Shown = {}
    for item in items:
        each = len(item.segments) // len(item.scenes)
        shown |= {scene: item.segments[each * n : each * (n + 1)] for n, scene in enumerate(item.scenes)}
    return shown


def _contacts(recipe: FromVolumes, shown: Shown, workers: Workers, tally: Tally) -> "pd.DataFrame":
    from connectomebench.proofread.graph.tissue import Tissue, mean_side_nm

    tissue = Tissue.measured([recipe], tuple(recipe.layout.greys), mean_side_nm([recipe]), workers, tally)
    return tissue.features_of(list(shown.values()))


def _necks(recipe: FromVolumes, shown: Shown, workers: Workers, tally: Tally) -> "pd.DataFrame":
    from connectomebench.proofread.necks import Necks, neck_features

    graphs = {}
    with progress(f"{recipe.spec.name}, necks", len(shown)) as advance:
        for scene, graph in workers.map(partial(_neck, Necks.of(recipe)), shown.items()):
            graphs[scene] = graph
            tally.done += 1
            advance(1)
    return neck_features([graphs[scene] for scene in shown])


def _neck(necks: "Necks", piece: tuple[Scene, tuple[str, ...]]) -> tuple[Scene, "Graph"]:
    scene, segments = piece
    return scene, necks.graph(segments, scene.box)
