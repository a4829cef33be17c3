"""Chooses rows of a split, and turns them into stored pictures and items."""

from dataclasses import dataclass
from typing import Any

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest, digest_bytes, seeded
from connectomebench.core.geometry import Box
from connectomebench.core.records import CONNECTOMEBENCH2, DRAWING, NO, YES, Item, Scene, Subject, Task
from connectomebench.core.workspace.pictures import PictureStore
from connectomebench.core.workspace.slices import SliceStore
from connectomebench.sources.connectomebench2.pictures import em_columns, em_pngs, shape_pngs
from connectomebench.sources.connectomebench2.tables import HASH, LABELS, read_row
from connectomebench.sources.published.files import Files

SAMPLE_TYPES = {
    "merge_edit": (Subject.SPLIT, 1),
    "adjacent_control": (Subject.SPLIT, 0),
    "synapse_control": (Subject.SPLIT, 0),
    "split_edit": (Subject.MERGE, 1),
    "junction_control": (Subject.MERGE, 0),
}
"""The subject and label of each. The dataset names an edit for the correction, and we for the error."""
LEAST_HALF_NM = {"mouse": 5000, "fly": 2000, "human": 6000, "zebrafish": 2500}
"""Of the shapes' crop, whose true size only the metadata tells."""


@dataclass(frozen=True)
class IndexRow:
    name: str
    shard: str
    place: int


@dataclass(frozen=True)
class YesAndNo:
    """Two unrelated rows. They count as one edit, so that every subset is balanced."""

    yes: IndexRow
    no: IndexRow

    @property
    def id(self) -> str:
        return digest(self.yes.name, self.no.name)[:16]

    @property
    def neuron(self) -> str:
        """What prep groups its work by."""
        return self.yes.shard


def require_known_labels(index: Any, where: str) -> None:
    for kind, rows in index.groupby("sample_type"):
        if kind not in SAMPLE_TYPES:
            raise BadInputError(f"{where}: expected a sample_type of {', '.join(SAMPLE_TYPES)}, found '{kind}'")
        subject, label = SAMPLE_TYPES[kind]
        labels = rows[LABELS[subject]]
        if len(odd := labels[labels != label]):
            raise BadInputError(f"{where}: expected {label} in {LABELS[subject]} of a {kind}, found {odd.iloc[0]}")


def rows_of(index: Any, species: str, subject: Subject) -> Any:
    kinds = [kind for kind, (own, _) in SAMPLE_TYPES.items() if own == subject]
    return index[(index.species == species) & index.sample_type.isin(kinds)]


def first_pairs(rows: Any, subject: Subject, count: int, seed: int) -> list[YesAndNo]:
    """The rows come shuffled, so those that begin shards in a seeded order are a fair sample, and lie together."""
    turns = {shard: seeded(seed, "shard", shard) for shard in rows.shard.unique()}
    ordered = rows.assign(turn=rows.shard.map(turns)).sort_values(["turn", "place"])
    yes, no = (ordered[ordered[LABELS[subject]] == label][[HASH, "shard", "place"]][:count] for label in (1, 0))
    pairs = zip(yes.itertuples(index=False), no.itertuples(index=False), strict=False)
    return [YesAndNo(IndexRow(*one), IndexRow(*other)) for one, other in pairs]


@dataclass(frozen=True)
class RowImporter:
    """It is sent to worker processes."""

    files: Files
    pictures: PictureStore
    slices: SliceStore
    species: str
    subject: Subject

    def __call__(self, pair: YesAndNo) -> tuple[Item, ...]:
        task = Task(f"{self.subject}-binary")
        # Which neurons a row shows is in the metadata, so each row counts as a neuron and a segment of its own.
        return tuple(
            Item(row.name, task, (self._scene(row),), answer, pair.id, neuron=row.name, segments=(row.name,))
            for row, answer in ((pair.yes, YES), (pair.no, NO))
        )

    def _scene(self, listed: IndexRow) -> Scene:
        row = read_row(self.files, listed.shard, listed.name, listed.place)
        shapes, slices = shape_pngs(row, self.subject), em_pngs(row, self.subject)
        em = (row[column]["bytes"] for columns in em_columns(self.subject) for column in columns)
        content = digest_bytes(b"".join([row["geometry"], *em]))
        scene = Scene(
            meshes=(),
            box=Box.around((0, 0, 0), LEAST_HALF_NM[self.species]),
            origin=f"{self.subject} {content}",
            box_is_least=True,
            drawing=DRAWING,
            is_site=True,
            slices=tuple(map(self.slices.add, slices)),
            content=content,
            style=CONNECTOMEBENCH2,
        )
        self.pictures.add(scene, shapes)
        return scene
