"""A dataset's graph, added up from its chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.parallel import Workers
from connectomebench.core.proofreading import SCORING
from connectomebench.core.terminal import Tally
from connectomebench.proofread.features import features
from connectomebench.proofread.graph import Graph, Sums, stacked, summed
from connectomebench.proofread.measuring import CONTACT, PIECE, Grey, Subject, measure
from connectomebench.proofread.surroundings import RADII
from connectomebench.sources.volumes.blocks import Block
from connectomebench.sources.volumes.chunks import chunks
from connectomebench.sources.volumes.recipe import FromVolumes
from connectomebench.sources.volumes.scan import Arrays, Scanner, blank_slices
from connectomebench.sources.volumes.volume import Ids, Volume

SIDE = 160
"""Of a chunk. It is fixed, since a contact is looked at once in each chunk that it crosses."""
BYTES_PER_PAIR = 10_000
SAMPLE_REACH, SAMPLE_PLACES = 16, (0.17, 0.5, 0.83)


@dataclass(frozen=True)
class Tissue:
    recipe: FromVolumes
    graph: Graph

    @classmethod
    def measured(
        cls, recipe: FromVolumes, greys: Sequence[str], unit_nm: float, workers: Workers, tally: Tally
    ) -> "Tissue":
        survey, layout = recipe.survey, recipe.survey.layout
        if (pairs := len(survey.table("contacts"))) * BYTES_PER_PAIR > machine.memory_gb() * 1e9:
            raise BadInputError(
                f"{recipe.where}: its {pairs:,} touching pairs need {pairs * BYTES_PER_PAIR / 1e9:.0f} GB of memory to "
                f"proofread, and this machine has {machine.memory_gb():.0f}; set a box"
            )
        scaled = tuple((role, _scaled(layout.greys[role], layout.region)) for role in greys)
        subject = Subject(layout.automatic, scaled, layout.region, layout.voxel_nm, unit_nm, recipe.spec.grow_voxels)
        halo = math.ceil(RADII[-1] * unit_nm / min(layout.voxel_nm)) + subject.grow_voxels
        todo = list(chunks(layout.region, SIDE, halo, blank_slices(survey.table("filled").z, layout)))
        folder = survey.folder / f"graph-{digest(SCORING, greys, unit_nm)}"
        parts = Scanner(folder, workers, tally, f"{recipe.spec.name}, contacts").each(partial(measure, subject), todo)
        # In a fixed order, or the last bits of the sums would depend on which worker finished first.
        return cls(recipe, _added(sorted(parts, key=lambda part: part["corner"].tolist()), _ids(recipe)))

    @property
    def ids(self) -> Ids:
        return _ids(self.recipe)

    def features_of(self, pairs: Sequence[tuple[str, ...]]) -> pd.DataFrame:
        """A row for each two segments, by their ids. It is empty where they do not touch."""
        numbers = pd.Index(self.ids).get_indexer(np.array(pairs, np.uint64).ravel()).clip(0)
        return features(self.graph).reindex(self.graph.rows_of(numbers.reshape(-1, 2)))


def mean_side_nm(recipes: Sequence[FromVolumes]) -> float:
    return round(float(np.exp(np.log([recipe.layout.voxel_nm for recipe in recipes]).mean())), 3)


def _ids(recipe: FromVolumes) -> Ids:
    return np.asarray(recipe.survey.table("segments").id)


def _scaled(volume: Volume, region: Block) -> Grey:
    """With its mean and spread, from small cubes all over it, so that neither brightness nor type matters."""
    middles = (np.add(region.low, np.multiply(region.shape, at)) for at in product(SAMPLE_PLACES, repeat=3))
    cubes = (Block.of(np.floor(middle), np.floor(middle)).grown(SAMPLE_REACH) & region for middle in middles)
    values = np.nan_to_num(np.concatenate([volume.read(cube).ravel() for cube in cubes]).astype(float))
    return Grey(volume, float(values.mean()), float(values.std()) or 1)


def _added(parts: Sequence[Arrays], ids: Ids) -> Graph:
    def sums(prefix: str) -> Sums:
        names = [name for name in parts[0] if name.startswith(prefix)]
        return stacked([{name.removeprefix(prefix): part.pop(name) for name in names} for part in parts])

    numbers = [ids.searchsorted(part["ids"]) for part in parts]
    for part, rows in zip(parts, numbers, strict=True):
        part["sites"][..., 0] = rows[part["sites"][..., 0]]
    sites, contacts = np.concatenate([part["sites"] for part in parts]), sums(CONTACT)
    pieces = summed(sums(PIECE), np.concatenate(numbers), len(ids))
    return Graph(pieces, sites[..., 0], contacts, sites, contacts["moments"][:, 0]).tidied()
