"""The source for ConnectomeBench2. What loads pyarrow is imported late: only prep needs it."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from connectomebench.core.records import Item, Part, Subject
from connectomebench.sources.connectomebench2.spec import REPOSITORY, ConnectomeBench2Spec
from connectomebench.sources.published.files import HOME, Files, endpoint
from connectomebench.sources.source import LackingError, Offer, Source

SPLIT_NAMES = {Part.TRAIN: "train", Part.VALIDATION: "val", Part.TEST: "test"}
SPLIT_ROWS = {Part.TRAIN: 531_734, Part.VALIDATION: 82_822, Part.TEST: 101_929}
MOST_FAULTY, POLITE_WORKERS = 0.1, 4


class FromConnectomeBench2(Source[ConnectomeBench2Spec]):
    OPENING_S, EDIT_S, SCENES_PER_EDIT, IS_OPTIONAL = 10, 1, 0, True

    @cached_property
    def files(self) -> Files:
        return Files.open(self.spec, self.workspace)

    def paths(self) -> list[Path]:
        return [self._path(self.spec.folder)] if self.spec.folder else []

    def inputs(self) -> dict[str, str]:
        files = Files.known(self.spec, self.workspace)
        if files.repository:
            return {"repository": files.repository, "revision": files.revision}
        names = (self._index_name, "shards.csv")  # The second has each shard's checksum.
        return {
            name: self.workspace.file_hash(files.folder / name) for name in names if (files.folder / name).is_file()
        }

    def check(self) -> None:
        from connectomebench.sources.connectomebench2.importer import require_known_labels

        require_known_labels(self._index, self.files.where(self._index_name))

    def offer(self, subject: Subject) -> Offer:
        from connectomebench.sources.connectomebench2.importer import RowImporter, first_pairs, rows_of

        spec, workspace = self.spec, self.workspace
        rows = rows_of(self._index, spec.species, subject)
        pairs = first_pairs(rows[rows.has_em.eq(True)], subject, spec.rows // 2, workspace.study.seed)
        if not pairs:
            raise LackingError(
                f"{self._index_name} lacks {spec.species} rows with EM and each answer on {subject} errors"
            )
        importer = RowImporter(self.files, workspace.pictures, workspace.slices, spec.species, subject)
        return Offer(pairs, importer=importer, most_workers=POLITE_WORKERS, most_faulty=MOST_FAULTY)

    def notes(self, items: list[Item]) -> Iterator[str]:
        if self.files.repository:
            yield f"From {self.files.repository}, revision {self.files.revision}."
        own = self._index[self._index.species == self.spec.species]
        yield (
            f"{len(items)} of the {own.has_em.sum()} {self.spec.species} rows with EM in its {self.spec.part} split, "
            f"which has {len(own)} in all. A yes and a no count as one edit."
        )

    @property
    def stand_in(self) -> str:
        if self.files.is_from_loopback:
            return "a stand-in for ConnectomeBench2"
        is_from_home = (self.files.repository, endpoint()) == (REPOSITORY, HOME)
        if self.spec.synthetic or is_from_home or len(self._index) == SPLIT_ROWS[self.spec.part]:
            return super().stand_in
        return "a copy that is not ConnectomeBench2"

    @property
    def _index_name(self) -> str:
        return f"metadata/{SPLIT_NAMES[self.spec.part]}.parquet"

    @cached_property
    def _index(self) -> Any:
        from connectomebench.sources.connectomebench2.tables import read_index

        return read_index(self.files, self._index_name)
