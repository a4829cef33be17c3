"""The sites that solvers review, as items that are staged as the benchmark's are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from connectomebench.core.files import digest, write_json
from connectomebench.core.parallel import Workers
from connectomebench.core.records import DRAWING, Dataset, Item, Task
from connectomebench.core.study import SAMPLING
from connectomebench.core.terminal import Tally, progress
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.core.workspace.slices import SliceStore
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.sites import CROP_IN_FRAMES, PAIR_FRAMES_NM, Shot, Site, cube, stage
from connectomebench.sources.scenes import site_scene

if TYPE_CHECKING:
    from connectomebench.proofread.review.model_queue import ModelQueue
    from connectomebench.sources.volumes.joined import JoinedVolumes

UNKNOWN = "?"
"""Stands for the right answer."""


@dataclass(frozen=True)
class SiteRequest:
    """The first sites of each volume's queue."""

    datasets: tuple[str, ...]
    limit: int
    has_known: bool
    has_cuts: bool


@dataclass(frozen=True)
class _Unstaged:
    source: "JoinedVolumes"
    site: Site
    item: Item
    """Without its scene. Its `edit` is the two ids of its decision, and its `neuron` the dataset and the volume."""


def staged_sites(job: ProofreadJob, request: SiteRequest, name: str) -> Dataset | None:
    """If they are those of the present ranking."""
    found = read_record(job.workspace.solver_sites(name, digest(request)), Dataset)
    is_current = found and found.settings == _key(job)
    return found if found and is_current and all(job.workspace.can_show(i.scenes[0]) for i in found.items) else None


def stage_sites(job: ProofreadJob, request: SiteRequest, name: str, workers: Workers, tally: Tally) -> None:
    workspace, unstaged, items = job.workspace, list(_unstaged(job, request, name, workers, tally)), {}
    with progress(f"{name}, sites to review", len(unstaged)) as advance:
        for item in workers.map(partial(_staged, workspace.meshes, workspace.slices), unstaged):
            items[item.id] = item
            tally.done += 1
            advance(1)
    in_order = tuple(items[one.item.id] for one in unstaged)
    dataset = Dataset(name, workspace.study.dataset(name).species, _key(job), items=in_order)
    write_json(workspace.solver_sites(name, digest(request)), dataset)


def _key(job: ProofreadJob) -> str:
    return digest((done := job.finished()) and done.run, SAMPLING, DRAWING)


def _queue(job: ProofreadJob, request: SiteRequest, name: str) -> "ModelQueue":
    from connectomebench.proofread.export.handover import handovers
    from connectomebench.proofread.review.model_queue import ModelQueue

    done = job.finished()
    assert done
    (handover,) = (one for one in handovers(job.workspace, done) if name in one.outcome.boxes)
    return ModelQueue(handover.result(), request.datasets, request.has_known)


def _unstaged(
    job: ProofreadJob, request: SiteRequest, name: str, workers: Workers, tally: Tally
) -> Iterator[_Unstaged]:
    """A volume's controls go with its first box, and so are asked about in the same words."""
    import numpy as np

    from connectomebench.proofread.graph.supervoxels import Supervoxels
    from connectomebench.proofread.review.looks import contact_nm
    from connectomebench.sources.volumes.joined import JoinedVolumes

    queue = _queue(job, request, name)
    ranked, sites = queue.result.ranked, queue.sites
    first_box = next(box for box in queue.result.outcome.boxes if box in request.datasets)
    sites = (sites if request.has_cuts else sites[~sites.is_cut])[: request.limit]
    surveys = {}
    for dataset in set(sites.dataset):
        recipe = volumes_of(job.workspace, dataset)
        (recipe := Supervoxels.of(recipe) if ranked.agglomeration else recipe).make_survey(workers, tally)
        surveys[dataset] = recipe.survey
    for site in sites.itertuples():
        survey, is_control = surveys[site.dataset], queue.is_control(site)
        ids, ends = survey.table("segments").id.to_numpy(), np.array(site.pair, np.uint64)
        if (first_box if is_control else site.dataset) != name or not np.isin(ends, ids).all():
            continue
        rows = ids.searchsorted(ends).tolist()
        members = (np.flatnonzero(np.isin(ids, np.array(list(piece), np.uint64))) for piece in queue.pieces(site))
        pieces = tuple((row, *others.tolist()) for row, others in zip(rows, members, strict=True))
        segments, edit = tuple(map(str, ends if is_control else ranked.segments_of(ends))), "-".join(site.pair)
        where = f"{site.dataset}\n{site.volume}"
        item = Item(
            f"{site.dataset}-{edit}", Task.SPLIT_BINARY, (), UNKNOWN, edit=edit, neuron=where, segments=segments
        )
        yield _Unstaged(
            JoinedVolumes(survey, pieces), Site(tuple(rows), contact_nm(site, survey.layout.voxel_nm)), item
        )


def _staged(meshes: MeshStore, slices: SliceStore, unstaged: _Unstaged) -> Item:
    """The benchmark leaves out a piece that is too small to see well. Here it is shown as closely as can be."""
    source, site, closest_nm = unstaged.source, unstaged.site, float(PAIR_FRAMES_NM[0])
    shapes = [source.mesh(segment, site.region) for segment in site.segments]
    larger_first = site.segments[:: 1 if len(shapes[0].faces) >= len(shapes[1].faces) else -1]
    shot = stage(site, shapes) or Shot(larger_first, cube(site.near_nm, CROP_IN_FRAMES * closest_nm / 2), closest_nm)
    return replace(unstaged.item, scenes=(site_scene(source, shot, meshes, slices),))
