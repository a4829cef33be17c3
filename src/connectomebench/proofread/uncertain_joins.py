"""The most uncertain joins as items, staged as the benchmark's are, for a second opinion."""

from collections.abc import Iterator
from functools import partial

from connectomebench.core.files import digest, write_json
from connectomebench.core.geometry import as_point
from connectomebench.core.parallel import Workers
from connectomebench.core.records import DRAWING, Dataset, Item, Task
from connectomebench.core.study import SAMPLING
from connectomebench.core.terminal import Tally, progress
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.core.workspace.slices import SliceStore
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.sites import Site, stage
from connectomebench.sources.scenes import site_scene
from connectomebench.sources.segmentation import Segmentation

UNKNOWN = "?"
"""Stands for the right answer."""


def staged_doubts(job: ProofreadJob, name: str) -> Dataset | None:
    """If they are those of the present ranking."""
    found = read_record(job.workspace.doubts(name), Dataset)
    is_current = found and found.settings == _key(job)
    return found if found and is_current and all(job.workspace.can_show(i.scenes[0]) for i in found.items) else None


def stage_doubts(job: ProofreadJob, name: str, workers: Workers, tally: Tally) -> None:
    from connectomebench.sources.volumes.segmentation import Volumes

    recipe, workspace = volumes_of(job.workspace, name), job.workspace
    recipe.make_survey(workers, tally)
    work = partial(_item, Volumes(recipe.survey), workspace.meshes, workspace.slices)
    sites, items = list(_sites(job, name)), []
    with progress(f"{name}, uncertain joins", len(sites)) as advance:
        for item in workers.map(work, sites):
            items += [item] if item else []
            tally.done += 1
            advance(1)
    doubts = Dataset(name, recipe.spec.species, _key(job), items=tuple(sorted(items, key=lambda item: item.id)))
    write_json(workspace.doubts(name), doubts)


def _key(job: ProofreadJob) -> str:
    return digest((done := job.finished()) and done.run, job.wanted.opinions, SAMPLING, DRAWING)


def _sites(job: ProofreadJob, name: str) -> Iterator[Site]:
    from connectomebench.proofread.decisions.ranked import Ranked

    survey, done = volumes_of(job.workspace, name).survey, job.finished()
    assert done
    (outcome,) = (outcome for outcome in done.outcomes if outcome.dataset == name)
    ids = survey.table("segments").id.to_numpy()
    joins = Ranked.load(job.workspace, done, outcome).joins
    joins = joins[(joins.box == outcome.boxes.index(name)) & joins.segment_a.isin(ids) & joins.segment_b.isin(ids)]
    doubt = (0.5 - (joins.probability - 0.5).abs()) * joins.smaller_nm3**0.5
    top = joins.loc[doubt.nlargest(job.wanted.opinions).index]
    pairs, voxels = ids.searchsorted(top[["segment_a", "segment_b"]]), top[["x_a", "y_a", "z_a"]].to_numpy()
    for pair, voxel in zip(pairs.tolist(), voxels, strict=True):
        yield Site(tuple(pair), as_point((voxel + 0.5) * survey.layout.voxel_nm))


def _item(source: Segmentation, meshes: MeshStore, slices: SliceStore, site: Site) -> Item | None:
    if not (shot := stage(site, [source.mesh(segment, site.region) for segment in site.segments])):
        return None
    segments = tuple(map(source.name, shot.segments))
    name = "-".join(("join", *segments))
    scene = site_scene(source, shot, meshes, slices)
    return Item(name, Task.SPLIT_BINARY, (scene,), UNKNOWN, name, name, segments)
