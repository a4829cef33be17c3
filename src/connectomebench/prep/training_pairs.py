"""Items to learn from: one for each pair of touching segments. Unlike questions, they need no matching."""

from connectomebench.core.records import NO, YES, Item, Subject, Task
from connectomebench.prep.scenes import Sampler
from connectomebench.sites import Site, stage
from connectomebench.sources.scenes import site_scene
from connectomebench.sources.segmentation import Edit, LeftOutError


def training_item(sampler: Sampler, subject: Subject, pair: Edit) -> tuple[Item, ...]:
    """The pieces are of two cells where the pair has `other_neurons`."""
    assert pair.near_nm
    segmentation, site = sampler.segmentation, Site(pair.pieces, pair.near_nm)
    if not (shot := stage(site, [segmentation.mesh(piece, site.region) for piece in pair.pieces])):
        raise LeftOutError("a piece barely shows")
    neurons = tuple(map(segmentation.name, (pair.neuron, *pair.other_neurons)))
    item = Item(
        id=pair.id,
        task=Task(f"{subject}-binary"),
        scenes=(site_scene(segmentation, shot, sampler.meshes, sampler.slices),),
        answer=NO if pair.other_neurons else YES,
        edit=pair.id,
        neuron=neurons[0],
        segments=tuple(map(segmentation.name, shot.segments)),
        neurons=neurons,
    )
    return (item,)
