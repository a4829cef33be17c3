"""A study's items as Parquet files with their pictures, and a data card, which the `datasets` library opens."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from jinja2 import Environment, PackageLoader, StrictUndefined

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import replacing, write
from connectomebench.core.records import FORMAT, Dataset, Item, ViewKind
from connectomebench.core.terminal import Tally, progress, say
from connectomebench.core.workspace import Workspace
from connectomebench.report.markdown import plain
from connectomebench.report.scored import Scored
from connectomebench.scoring.scores import headline
from connectomebench.tasks.answers import allowed_answers
from connectomebench.tasks.prompts import DESCRIPTION, Templates
from connectomebench.tasks.questions import Questions
from connectomebench.tasks.splits import SPLITS, TEST, Entry, entries

SHARD_BYTES, GROUP_BYTES = 2 * 10**9, 2 * 10**7
OUR_FILES = re.compile(rf"({'|'.join(SPLITS)})(-\d+-of-\d+)?\.parquet")
IMAGES = pa.list_(pa.struct({"bytes": pa.binary(), "path": pa.string()}))
TEXTS = pa.list_(pa.string())
COLUMNS = {
    "id": pa.string(),
    "task": pa.string(),
    "images": IMAGES,
    "prompt": pa.string(),
    "answer": pa.string(),
    "neuron": pa.string(),
    "dataset": pa.string(),
    "captions": TEXTS,
    "allowed": TEXTS,
    "slices": IMAGES,
    "slice_captions": TEXTS,
    "prompt_with_slices": pa.string(),
    "prompt_of_slices": pa.string(),
    "origin": pa.string(),
}


def write_dataset(workspace: Workspace, datasets: Sequence[Dataset], scored: Scored, tally: Tally) -> None:
    study, folder = scored.study, workspace.exported_dataset
    every = entries(datasets, study.seed)
    if not every:
        causes = (dataset.unavailable for dataset in scored.datasets.values() if dataset.unavailable)
        raise BadInputError(f"{study.path}: has no labelled item to export: {next(causes, 'no dataset gives any')}")
    writer, files = _Writer(workspace, Templates(study)), {}
    with progress("items", sum(bool(entry.split) for entry in every)) as advance:
        for split in SPLITS:
            shards = writer.shards([entry for entry in every if entry.split == split])
            files[split] = _names(split, len(shards))
            for name, shard in zip(files[split], shards, strict=True):
                for count in writer.write(folder / name, shard):
                    advance(count)
                    tally.done += count
    for path in list(folder.iterdir()):
        if OUR_FILES.fullmatch(path.name) and not any(path.name in names for names in files.values()):
            path.unlink()
    write(folder / "README.md", _card(scored, every, files))
    counts = Counter(entry.split for entry in every)
    kept = ", ".join(f"{counts[split]} {split}" for split in SPLITS)
    say(f"  {kept}; {counts['']} would give others away, and are left out")
    say(f"Dataset: {folder}", "bold")


def _names(split: str, count: int) -> list[str]:
    return [f"{split}.parquet"] if count == 1 else [f"{split}-{n:05}-of-{count:05}.parquet" for n in range(count)]


@dataclass(frozen=True)
class _Writer:
    workspace: Workspace
    templates: Templates

    def shards(self, chosen: Sequence[Entry], most_bytes: int = 0) -> list[Sequence[Entry]]:
        scenes = (scene for entry in chosen for scene in entry.item.scenes)
        total = sum(path.stat().st_size for scene in scenes for path in self.workspace.picture_paths(scene).values())
        size = math.ceil(len(chosen) / max(1, math.ceil(total / (most_bytes or SHARD_BYTES))))
        return [chosen[start : start + size] for start in range(0, len(chosen), size or 1)] or [[]]

    def write(self, path: Path, shard: Sequence[Entry]) -> Iterator[int]:
        """Yields the count of each group of rows. Only one group is in memory at a time."""
        schema = _schema()
        with replacing(path) as draft, pq.ParquetWriter(draft, schema) as file:
            for group in filter(None, self.shards(shard, GROUP_BYTES)):
                file.write_table(pa.Table.from_pylist(list(map(self._row, group)), schema))
                yield len(group)

    def _row(self, entry: Entry) -> dict[str, Any]:
        item, prompt = entry.item, self.templates.prompt(entry.item.task, DESCRIPTION)
        assert prompt  # One is shipped for each task.
        species, scene = self.workspace.study.dataset(entry.dataset).species, item.scenes[0]
        images, captions = self._pictures(item, ViewKind.SHAPE)
        slices, slice_captions = self._pictures(item, ViewKind.EM) if scene.slices else ([], [])
        return {
            "id": entry.id,
            "task": item.task,
            "images": images,
            "prompt": prompt.text(species, scene, [ViewKind.SHAPE]),
            "answer": item.answer,
            "neuron": entry.id if scene.is_site and entry.split == TEST else entry.neuron,
            "dataset": entry.dataset,
            "captions": captions,
            "allowed": allowed_answers(item.task, len(item.scenes)),
            "slices": slices,
            "slice_captions": slice_captions,
            "prompt_with_slices": prompt.text(species, scene),
            "prompt_of_slices": prompt.text(species, scene, [ViewKind.EM]) if slices else "",
            "origin": "agglomeration" if item.is_agglomerated else "data",
        }

    def _pictures(self, item: Item, view: ViewKind) -> tuple[list[dict[str, Any]], list[str]]:
        """With their captions."""
        question = Questions(self.workspace).pose(item, "", views=[view])
        *captions, _ = (part for part in question.parts() if isinstance(part, str))
        return [{"bytes": picture.png(), "path": None} for picture in question.pictures], captions


def _schema() -> Any:
    """With the note from which `datasets` knows to decode the pictures."""
    text = {"_type": "Value", "dtype": "string"}
    kinds = {pa.string(): text, TEXTS: [text], IMAGES: [{"_type": "Image"}]}
    note = {"info": {"features": {name: kinds[kind] for name, kind in COLUMNS.items()}}}
    return pa.schema(COLUMNS, {"huggingface": json.dumps(note), "connectomebench_format": str(FORMAT)})


def _card(scored: Scored, every: Sequence[Entry], files: dict[str, list[str]]) -> str:
    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["plain"] = plain
    counts = Counter((entry.dataset, entry.item.task, entry.split) for entry in every)
    return templates.get_template("card.md").render(
        study=scored.study,
        scored=scored,
        version=version("connectomebench"),
        files={split: names for split, names in files.items() if any(key[2] == split for key in counts)},
        splits=SPLITS,
        counts=counts,
        tables=sorted({key[:2] for key in counts}),
        total=len(every),
        kept=sum(bool(entry.split) for entry in every),
        probes=[score for score in scored.scores if score.sheet.shortcut and score.n],
        headline=headline,
    )
