"""The phantom: seeded synthetic tissue, written as ordinary volumes and meshes."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from connectomebench.core.records import SEGMENT_CLASSES
from connectomebench.core.tables import write_table
from connectomebench.sources.mesh_files import write_mesh
from connectomebench.sources.phantom.em import synthetic_em
from connectomebench.sources.phantom.objects import MAKERS
from connectomebench.sources.phantom.tissue import SHAPE_ZYX, grow_tissue

OBJECTS_PER_CLASS = 22


@dataclass(frozen=True)
class Phantom:
    seed_offset: int
    shape_zyx: tuple[int, int, int]
    per_class: int


PHANTOMS = {
    "phantom": Phantom(0, SHAPE_ZYX, OBJECTS_PER_CLASS),
    "small-phantom": Phantom(0, (160, 200, 200), 10),
    "second-phantom": Phantom(1, (130, 160, 160), 0),
}
"""By the name in `files_from`. The demo learns on the small one, and proofreads the second."""


def write_phantom(
    folder: Path, seed: int, shape_zyx: tuple[int, int, int] = SHAPE_ZYX, per_class: int = OBJECTS_PER_CLASS
) -> None:
    """Writes tissue.npz (`automatic`, `proofread`), em.npy, labels.csv and its meshes, and only then the folder."""
    draft = folder.with_name(f".draft-{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    automatic, proofread = grow_tissue(np.random.default_rng([seed, 0]), shape_zyx)
    np.savez_compressed(draft / "tissue.npz", automatic=automatic, proofread=proofread)
    np.save(draft / "em.npy", synthetic_em(np.random.default_rng([seed, 0, 1]), proofread))
    rows = []
    for number, letter in enumerate(list(MAKERS) * per_class, 1):
        write_mesh(draft / f"{number}.ply", MAKERS[letter](np.random.default_rng([seed, number])))
        rows.append((number, f"{number}.ply", SEGMENT_CLASSES[letter]))
    write_table(draft / "labels.csv", ("segment_id", "file", "label"), rows)
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
