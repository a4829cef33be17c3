"""The render stage: from scenes to pictures."""

from collections.abc import Iterable
from functools import partial

from connectomebench.core.errors import BenchError
from connectomebench.core.parallel import Workers, shards
from connectomebench.core.records import Item, Scene
from connectomebench.core.terminal import Tally, detail, progress
from connectomebench.core.workspace import Workspace

SHARD_SIZE = 16
SECONDS_PER_SCENE = 0.18


def undrawn(workspace: Workspace, items: Iterable[Item]) -> tuple[list[Scene], int]:
    """The scenes that lack pictures, and how many others there are."""
    scenes = dict.fromkeys(scene for item in items for scene in item.scenes)
    missing = [scene for scene in scenes if not workspace.pictures.find(scene)]
    return missing, len(scenes) - len(missing)


def render(workspace: Workspace, items: Iterable[Item], workers: Workers, tally: Tally) -> None:
    from connectomebench.render.drawing import draw_shard

    scenes, tally.reused = undrawn(workspace, items)
    if not all(scene.meshes for scene in scenes):
        raise BenchError("some downloaded pictures are missing; run prep again")
    size = max(1, min(SHARD_SIZE, len(scenes) // (2 * workers.size)))
    jobs = shards(scenes, by=lambda scene: scene.meshes[0], size=size)
    backends = set()
    with progress("scenes", len(scenes)) as advance:
        for count, backend in workers.map(partial(draw_shard, workspace.meshes, workspace.pictures), jobs):
            backends.add(backend)
            tally.done += count
            advance(count)
    if backends:
        detail(f"  drawn by {', '.join(sorted(backends))}")
