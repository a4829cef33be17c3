"""A sample of items, with their pictures and what each solver said."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from connectomebench.core import machine
from connectomebench.core.records import Item
from connectomebench.core.workspace import Workspace
from connectomebench.report.scored import Scored, marked_name
from connectomebench.scoring.scores import Score
from connectomebench.tasks.answers import TAG, answer_name
from connectomebench.tasks.questions import Option, Picture, Questions
from connectomebench.tasks.subsets import subset

MAX_PER_TABLE, MAX_ITEMS = 24, 200
MAX_REASONING = 2500
THUMBNAIL_PX = 340


@dataclass(frozen=True)
class Said:
    solver: str
    answer: str
    is_right: bool
    votes: str
    reasoning: str


@dataclass(frozen=True)
class Card:
    dataset: str
    item: Item
    options: list[Option]
    said: list[Said]


def cards(workspace: Workspace, scored: Scored) -> list[Card]:
    """The start of each task's subset, which every solver was asked first."""
    questions, found = Questions(workspace), []
    count = max(2, min(MAX_PER_TABLE, MAX_ITEMS // max(1, len(scored.groups))))
    for (task, dataset), group in scored.groups.items():
        items = scored.datasets[dataset].labelled(task) if dataset in scored.datasets else []
        for item in subset(items, scored.study.seed, None, count):
            options = list(filter(None, map(questions.option, item.scenes)))
            found.append(Card(scored.title(dataset), item, options, list(_said(item, group))))
    return found


def thumbnails(workspace: Workspace, shown: Sequence[Card]) -> dict[str, str]:
    """Base64 WebP, by each picture's key."""
    pictures = {picture.key: picture for card in shown for option in card.options for picture in option.pictures}
    with ThreadPoolExecutor(machine.cores()) as threads:
        return workspace.cache.remember_all("thumbnail", pictures, lambda missing: threads.map(_thumbnail, missing))


def _thumbnail(picture: Picture) -> str:
    image, file = picture.rgb(), io.BytesIO()
    image.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX), reducing_gap=1)
    image.save(file, "webp", quality=80, method=2)
    return base64.b64encode(file.getvalue()).decode()


def _said(item: Item, group: Sequence[Score]) -> Iterator[Said]:
    for score in group:
        if verdict := score.verdicts.get(item.id):
            typical = min(verdict.ballots, key=lambda ballot: (ballot.meant != verdict.answer, ballot.vote.swapped))
            text = typical.vote.reply.text.strip()
            is_bare = len(TAG.sub("", text)) <= 2
            reversed_note = "(It saw the options in reverse order.)\n" if typical.vote.swapped else ""
            counts = Counter(answer_name(item.task, ballot.meant) for ballot in verdict.ballots)
            yield Said(
                solver=marked_name(score.sheet),
                answer=answer_name(item.task, verdict.answer),
                is_right=verdict.credit == 1,
                votes=", ".join(f"{n} for {name}" for name, n in counts.most_common()) if len(counts) > 1 else "",
                reasoning=""
                if is_bare
                else reversed_note + (text if len(text) <= MAX_REASONING else f"{text[:MAX_REASONING]} …"),
            )
