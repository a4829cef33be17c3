"""Every answered item with what each solver said, packed for the page to unpack when it is wanted.

The page links the pictures where they lie in the work folder. It holds small copies of the first ones, so that it still
shows something when it is sent on alone.
"""

import base64
import gzip
import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, zip_longest

from pydantic_core import to_json

from connectomebench.core import machine
from connectomebench.core.records import Item
from connectomebench.core.workspace import Workspace
from connectomebench.report.scored import Scored, marked_name
from connectomebench.scoring.scores import Score
from connectomebench.scoring.votes import ItemResult
from connectomebench.tasks.answers import TAG, answer_name
from connectomebench.tasks.questions import Picture, Questions
from connectomebench.tasks.splits import subset

EMBEDDED_ITEMS = 60
THUMBNAIL_PX = 400


@dataclass(frozen=True)
class Gallery:
    solvers: list[str]
    packed: str
    """A line of JSON for each item, gzipped and in base64."""
    pictures: str
    """The way from the page to their folder."""
    thumbnails: dict[str, str]
    """Base64 WebP, by each picture's path in that folder."""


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
                scenes = [workspace.pictures.stem(scene) for scene in item.scenes]
                right = answer_name(task, item.answer)
                file.write(to_json((task, scored.title(dataset), item.id, right, item.link, scenes, said)) + b"\n")
    firsts = filter(None, (item for turn in zip_longest(*tables.values()) for item in turn))
    thumbnails = _thumbnails(workspace, islice(firsts, EMBEDDED_ITEMS))
    way = os.path.relpath(workspace.pictures.folder, workspace.results)
    return Gallery(solvers, base64.b64encode(packed.getvalue()).decode(), way, thumbnails)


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


def _thumbnails(workspace: Workspace, items: Iterator[Item]) -> dict[str, str]:
    questions, pictures = Questions(workspace), {}
    for scene in (scene for item in items for scene in item.scenes):
        for picture in option.pictures if (option := questions.option(scene)) else ():
            pictures[f"{workspace.pictures.stem(scene)}-{picture.view}"] = picture
    with ThreadPoolExecutor(machine.cores()) as threads:
        by_key = {picture.key: picture for picture in pictures.values()}
        small = workspace.cache.remember_all(f"thumbnail {THUMBNAIL_PX}", by_key, lambda new: threads.map(_small, new))
    return {name: small[picture.key] for name, picture in pictures.items()}


def _small(picture: Picture) -> str:
    image, file = picture.rgb(), io.BytesIO()
    image.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX), reducing_gap=1)
    image.save(file, "webp", quality=80, method=2)
    return base64.b64encode(file.getvalue()).decode()
