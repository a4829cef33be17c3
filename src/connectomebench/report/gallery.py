"""Every answered item with what each solver said, packed for the page to unpack when it is wanted.

The page links the pictures where they lie in the work folder. It holds small copies of the first ones, so that it still
shows something when it is sent on alone.
"""

import base64
import gzip
import io
import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import ClassVar

from pydantic_core import to_json

from connectomebench.core import machine
from connectomebench.core.records import SLICES, VIEWS, Item, Scene
from connectomebench.core.workspace import Workspace
from connectomebench.report.scored import Scored, marked_name
from connectomebench.scoring.scores import Score
from connectomebench.scoring.votes import ItemResult
from connectomebench.tasks.answers import TAG, answer_name
from connectomebench.tasks.questions import Picture, Questions, caption_of
from connectomebench.tasks.splits import subset
from connectomebench.tasks.wording import SLICES_HINT

EMBEDDED_ITEMS = 60
THUMBNAIL_PX = 400
EMBEDDED_SLICES, SLICE_PX = 10, 640
"""EM needs more pixels and hardly compresses, so fewer items have theirs copied."""


@dataclass(frozen=True)
class Gallery:
    views: ClassVar = VIEWS
    captions: ClassVar = {
        "plain": [caption_of(view, is_site=False) for view in VIEWS],
        "site": [caption_of(view, is_site=True) for view in VIEWS],
        "slices": [caption_of(view, is_site=True) for view in SLICES],
    }

    solvers: list[str]
    packed: str
    """A line of JSON for each item, gzipped and in base64."""
    pictures: str
    """The way from the page to their folder."""
    thumbnails: dict[str, str]
    """Base64 WebP, by each picture's path in that folder."""
    slices_hint: str
    """How to read the EM, if there is any."""


def gallery_of(workspace: Workspace, scored: Scored) -> Gallery | None:
    if not (solvers := list(dict.fromkeys(marked_name(score.sheet) for score in scored.scores if score.n))):
        return None
    tables = {key: _answered(scored, group) for key, group in scored.answered.items()}
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as file:
        for (task, dataset), items in tables.items():
            scores = [(solvers.index(marked_name(s.sheet)), s) for s in scored.answered[task, dataset]]
            for item in items:
                said = [(n, *_said(s.verdicts[item.id])) for n, s in scores if item.id in s.verdicts]
                scenes = [_packed(workspace, scene) for scene in item.scenes]
                right = answer_name(task, item.answer)
                file.write(to_json((task, scored.title(dataset), item.id, right, item.link, scenes, said)) + b"\n")
    firsts = filter(None, (item for turn in zip_longest(*tables.values()) for item in turn))
    thumbnails = _thumbnails(workspace, list(islice(firsts, EMBEDDED_ITEMS)))
    way = os.path.relpath(workspace.pictures.folder, workspace.results)
    hint = SLICES_HINT if any(item.scenes[0].slices for items in tables.values() for item in items) else ""
    return Gallery(solvers, base64.b64encode(packed.getvalue()).decode(), way, thumbnails, hint)


def _packed(workspace: Workspace, scene: Scene) -> tuple[str, bool, list[str]]:
    """The stem of its views' paths, which captions they take, and the paths of its slices."""
    slices = [_name(workspace, workspace.slices.path(key)) for key in scene.slices]
    return workspace.pictures.stem(scene), scene.is_site, slices


def _name(workspace: Workspace, picture: Path) -> str:
    return str(picture).removeprefix(f"{workspace.pictures.folder}/")


def _answered(scored: Scored, group: Sequence[Score]) -> list[Item]:
    """In the order of the subsets, whose first items every solver is asked."""
    items = {name: verdict.item for score in group for name, verdict in score.verdicts.items()}
    return subset(list(items.values()), scored.study.seed, None, None)


def _said(verdict: ItemResult) -> tuple[str, float, str, str]:
    """The verdict, its credit, the votes if they differ, and the whole of one reply that agrees with the verdict."""
    task, typical = verdict.item.task, min(verdict.ballots, key=lambda b: (b.meant != verdict.answer, b.vote.swapped))
    text = typical.vote.reply.text.strip().encode(errors="replace").decode()
    if len(TAG.sub("", text)) <= 2:
        text = ""
    elif typical.vote.swapped:
        text = f"(It saw the options in reverse order.)\n{text}"
    counts = Counter(ballot.meant for ballot in verdict.ballots)
    votes = ", ".join(f"{n} for {answer_name(task, answer)}" for answer, n in counts.most_common())
    return answer_name(task, verdict.answer), verdict.credit, votes if len(counts) > 1 else "", text


def _thumbnails(workspace: Workspace, items: Sequence[Item]) -> dict[str, str]:
    questions = Questions(workspace)
    shapes: dict[str, Picture] = {}
    slices: dict[str, Picture] = {}
    sliced = [item for item in items if item.scenes[0].slices][:EMBEDDED_SLICES]
    for item in items:
        for scene in item.scenes:
            if option := questions.option(scene):
                names = {view: _name(workspace, path) for view, path in workspace.picture_paths(scene).items()}
                shapes |= {names[picture.view]: picture for picture in option.pictures}
                slices |= {names[picture.view]: picture for picture in option.slices if item in sliced}
    return _copies(workspace, shapes, THUMBNAIL_PX) | _copies(workspace, slices, SLICE_PX)


def _copies(workspace: Workspace, pictures: dict[str, Picture], side_px: int) -> dict[str, str]:
    by_key, shrink = {picture.key: picture for picture in pictures.values()}, partial(_small, side_px)
    with ThreadPoolExecutor(machine.cores()) as threads:
        small = workspace.cache.remember_all(f"thumbnail {side_px}", by_key, lambda new: threads.map(shrink, new))
    return {name: small[picture.key] for name, picture in pictures.items()}


def _small(side_px: int, picture: Picture) -> str:
    image, file = picture.rgb(), io.BytesIO()
    image.thumbnail((side_px, side_px), reducing_gap=1)
    image.save(file, "webp", quality=80, method=2)
    return base64.b64encode(file.getvalue()).decode()
