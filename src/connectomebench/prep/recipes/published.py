"""The recipe for the paper's finished pictures."""

import io
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from connectomebench.errors import BadInputError
from connectomebench.files import digest
from connectomebench.geometry import Box
from connectomebench.prep.merge_errors import MIN_MARGIN_NM
from connectomebench.prep.recipes.base import LackingError, Recipe
from connectomebench.prep.sampling import Sampling
from connectomebench.prep.scenes import Shown, edit_items
from connectomebench.prep.split_errors import CROP_HALF_NM
from connectomebench.protocol import Protocol
from connectomebench.records import VIEWS, Item, Scene, Task
from connectomebench.sources.published import entries
from connectomebench.sources.published.entries import Drawn, MergeError, Segment
from connectomebench.sources.published.files import AbsentError, Files, download_seconds, endpoint
from connectomebench.sources.published.splits import OUTPUT, SplitError, split_errors
from connectomebench.sources.segmentation import DamagedError, LeftOutError, Omissions
from connectomebench.study import Publication, PublishedSpec
from connectomebench.tasks.colours import colour_counts, flattened_png
from connectomebench.workspace import Workspace
from connectomebench.workspace.pictures import PictureStore

MAX_PICTURE_PX = 4096
STRAY_PIXELS = 20
SCENES_CHECKED = 10
MOST_FAULTY = 0.1
FILES_PER_ENTRY = {"segment": 3, "split": 7, "merge": 6}
PICTURE_S = 0.03
# Of the real dataset: how many merge errors it has, and a neuron of theirs or of its segments.
LANDMARKS = {"fly": (137, b"720575940620919646"), "mouse": (148, b"864691134965949727")}
STRICT_NOTE = (
    "Of the strict rules, these apply to finished pictures: edits without a distractor are dropped, backgrounds are "
    "white, choices are asked in both orders, every vote counts, and folds are grouped by neuron. These need meshes "
    "and do not: matched distractors and negatives, each candidate's own centre, and one scale with a scale bar."
)


def downloads(workspace: Workspace, place: Publication) -> Path:
    return workspace.scratch("published", digest(endpoint(), place.repository, place.revision))


class FromPublished(Recipe[PublishedSpec]):
    @cached_property
    def files(self) -> Files:
        return Files.open(self.spec, self.workspace.study.folder, downloads(self.workspace, self.spec))

    def paths(self) -> list[Path]:
        return [self._path(self.spec.folder)] if self.spec.folder else []

    def inputs(self) -> dict[str, str]:
        files = Files.known(self.spec, self.workspace.study.folder, downloads(self.workspace, self.spec))
        if files.repository:
            return {"repository": files.repository, "revision": files.revision}
        folder, species = files.folder, self.spec.species
        tables = sorted([*folder.glob(f"{species}_*.jsonl"), *folder.glob(f"training_data/*{species}*.jsonl")])
        pictures = [
            (path.name, path.stat()) for path in sorted(folder.glob(f"{OUTPUT}/{species}_*/**/*.png")) if path.exists()
        ]
        listing = digest([(name, state.st_size, state.st_mtime_ns) for name, state in pictures])
        return {path.name: self.workspace.file_hash(path) for path in tables} | {"listing of pictures": listing}

    def check(self) -> None:
        _ = self.files

    def sampling(self, subject: str) -> Sampling[Any]:
        files, study, omissions = self.files, self.workspace.study, Omissions()
        key = digest(self.content, "pictures", study.protocol, study.seed)
        importer = _Importer(files, self.workspace.pictures, study.rules, study.seed, key)
        readers: dict[str, tuple[Any, Any]] = {
            "segment": (entries.segments, importer.segment),
            "split": (split_errors, importer.split_error),
            "merge": (entries.merge_errors, importer.merge_error),
        }
        read, make_items = readers[subject]
        try:
            found = list(read(files, self.spec.species, omissions))
        except AbsentError as error:
            raise LackingError(str(error)) from None
        label, quota = f"{self.spec.name}, {subject} pictures", None if subject == "segment" else study.max_edits
        return Sampling(label, self._key(subject), found, make_items, quota, omissions, most_faulty=MOST_FAULTY)

    def seconds(self, edits: Mapping[str, int], cores: int) -> float:
        files = sum(FILES_PER_ENTRY[subject] * count for subject, count in edits.items())
        return max(files * PICTURE_S / cores, 0 if self.spec.folder else download_seconds(files))

    def notes(self, items: list[Item]) -> Iterator[str]:
        self._require_orange([item.scenes[0] for item in items if item.task.subject == "split"][:SCENES_CHECKED])
        if self.files.repository:
            yield f"From {self.files.repository}, revision {self.files.revision}."
        if self.workspace.study.rules.matched_negatives:
            yield STRICT_NOTE

    @cached_property
    def stand_in(self) -> str:
        if self.files.is_from_loopback:
            return "a stand-in for the published dataset"
        if self.spec.synthetic or self.files.is_from_home:
            return super().stand_in
        count, neuron = LANDMARKS[self.spec.species]
        try:
            merges, segments = (
                self.files.read(f"{self.spec.species}_{kind}_annotations.jsonl") for kind in ("merge_error", "segment")
            )
        except AbsentError:
            merges = segments = b""
        is_genuine = len(merges.strip().splitlines()) == count and neuron in merges + segments
        return "" if is_genuine else "a copy that is not the published dataset"

    def _require_orange(self, scenes: Sequence[Scene]) -> None:
        """One scene may hide its orange segment, but several cannot."""
        pngs = (self.workspace.pictures.path(scene, view).read_bytes() for scene in scenes for view in VIEWS)
        if scenes and not any(colour_counts(png)[1] > STRAY_PIXELS for png in pngs):
            raise BadInputError(
                f"{self.files.where(OUTPUT)}: expected blue and orange in split-error pictures, found no orange"
            )


@dataclass(frozen=True)
class _Importer:
    """Fetches, checks and stores an entry's pictures. It is sent to worker processes."""

    files: Files
    pictures: PictureStore
    protocol: Protocol
    seed: int
    key: str

    def segment(self, entry: Segment) -> tuple[Item, ...]:
        (shown,) = self._shown([entry.drawn], entry.box, entry.neuron, entry.where)
        return (
            Item(entry.id, Task.SEGMENT_TYPE, (shown.scene,), entry.letter, entry.id, entry.neuron, shown.segments),
        )

    def merge_error(self, entry: MergeError) -> tuple[Item, ...]:
        box = Box.around(entry.center_nm, MIN_MARGIN_NM)
        return edit_items("merge", entry.id, self.seed, self._shown(entry.drawn, box, entry.neuron, entry.where, True))

    def split_error(self, entry: SplitError) -> tuple[Item, ...]:
        drawn = entry.drawn(self.files)
        if len(drawn) < 2 and self.protocol.matched_negatives:
            raise LeftOutError("it has no distractor")
        box, where = Box.around(entry.center_nm, CROP_HALF_NM), self.files.where(entry.folder)
        return edit_items("split", entry.id, self.seed, self._shown(drawn, box, entry.neuron, where))

    def _shown(
        self, drawn: Sequence[Drawn], box: Box, neuron: str, where: str, box_is_least: bool = False
    ) -> list[Shown]:
        shown = []
        for one in drawn:
            scene = Scene((), box, origin=digest(self.key, one.paths), box_is_least=box_is_least)
            if not self.pictures.find(scene):
                with ThreadPoolExecutor() as threads:
                    pngs = list(
                        threads.map(self._png, one.paths, [where] * len(VIEWS), [len(one.segments)] * len(VIEWS))
                    )
                self.pictures.add(scene, pngs)
                for path in one.paths:
                    self.files.discard(path)
            shown.append(Shown(scene, one.segments, neuron))
        return shown

    def _png(self, path: str, where: str, segments: int) -> bytes:
        from PIL import Image

        try:
            png = self.files.read(path)
            with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
                if max(image.size) > MAX_PICTURE_PX:
                    raise ValueError(f"it is {image.width} x {image.height} pixels, and the limit is {MAX_PICTURE_PX}")
                if image.getcolors(1):
                    raise ValueError("it is blank")
            _, orange = colour_counts(png)
        except AbsentError:
            raise DamagedError(f"{where}: expected the picture {path}, found no such file") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            if getattr(error, "errno", None):
                raise
            self.files.discard(path)
            raise DamagedError(
                f"{where}: expected a PNG picture in {path}, found none that can be used ({error})"
            ) from None
        if segments == 1 and orange > STRAY_PIXELS:
            raise DamagedError(f"{where}: expected only blue in {path}, found orange, which belongs to split errors")
        return flattened_png(png, "white") if self.protocol.one_scale else png
