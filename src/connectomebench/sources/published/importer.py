"""From an entry of the dataset to stored pictures and items."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from connectomebench.core.files import digest
from connectomebench.core.geometry import Box
from connectomebench.core.protocol import Protocol
from connectomebench.core.records import Item, Scene, Subject, Task
from connectomebench.core.workspace.pictures import PictureStore
from connectomebench.sites import PAIR_HALF_NM, SINGLE_HALF_NM
from connectomebench.sources.published.entries import Drawn, MergeError, SegmentEntry
from connectomebench.sources.published.files import AbsentError, Files
from connectomebench.sources.published.splits import SplitError
from connectomebench.sources.segmentation import DamagedError, LeftOutError
from connectomebench.tasks.colours import colour_counts, flattened_png
from connectomebench.tasks.items import Shown, edit_items

MAX_PICTURE_PX = 4096
STRAY_PIXELS = 20


@dataclass(frozen=True)
class Importer:
    """Fetches, checks and stores an entry's pictures. It is sent to worker processes."""

    files: Files
    pictures: PictureStore
    protocol: Protocol
    seed: int
    key: str

    def segment(self, entry: SegmentEntry) -> tuple[Item, ...]:
        (shown,) = self._shown([entry.drawn], entry.box, entry.neuron, entry.where)
        return (
            Item(entry.id, Task.SEGMENT_TYPE, (shown.scene,), entry.letter, entry.id, entry.neuron, shown.segments),
        )

    def merge_error(self, entry: MergeError) -> tuple[Item, ...]:
        box = Box.around(entry.center_nm, SINGLE_HALF_NM)
        return edit_items(
            Subject.MERGE, entry.id, self.seed, self._shown(entry.drawn, box, entry.neuron, entry.where, True)
        )

    def split_error(self, entry: SplitError) -> tuple[Item, ...]:
        drawn = entry.drawn(self.files)
        if len(drawn) < 2 and self.protocol.matched_negatives:
            raise LeftOutError("it has no distractor")
        box, where = Box.around(entry.center_nm, PAIR_HALF_NM), self.files.where(entry.folder)
        return edit_items(Subject.SPLIT, entry.id, self.seed, self._shown(drawn, box, entry.neuron, where))

    def _shown(
        self, drawn: Sequence[Drawn], box: Box, neuron: str, where: str, box_is_least: bool = False
    ) -> list[Shown]:
        shown = []
        for one in drawn:
            scene = Scene((), box, origin=digest(self.key, one.paths), box_is_least=box_is_least)
            if not self.pictures.find(scene):
                with ThreadPoolExecutor() as threads:
                    pngs = list(threads.map(partial(self._png, where=where, segments=len(one.segments)), one.paths))
                self.pictures.add(scene, pngs)
                for path in one.paths:
                    self.files.discard(path)
            shown.append(Shown(replace(scene, content=self.pictures.content(scene)), one.segments, (neuron,)))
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
