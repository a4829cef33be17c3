"""What the front page shows of a study: one question, and a few of its scores."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from connectomebench.core.records import YES, Category, Task, ViewKind
from connectomebench.core.workspace import Workspace
from connectomebench.report.claims.contrasts import is_staging
from connectomebench.report.claims.rows import Basis, Measurement
from connectomebench.report.scored import Scored
from connectomebench.scoring.intervals import Interval
from connectomebench.tasks.colours import colour_counts
from connectomebench.tasks.questions import Picture, Questions
from connectomebench.tasks.wording import WORDING

SHOWN_TASK = Task.SPLIT_BINARY
PICTURE_PX = 256
MOST_TRIED = 6


@dataclass(frozen=True)
class ShownQuestion:
    question: str
    answer: str
    data: str
    is_real: bool
    pictures: dict[str, str]
    """Base64 WebP, by view."""


@dataclass(frozen=True)
class ShownScore:
    """On SHOWN_TASK."""

    name: str
    data: str
    basis: Basis
    figure: Interval
    is_probe: bool


def shown_question(workspace: Workspace, scored: Scored) -> ShownQuestion | None:
    """A true join if there is one, and of the first few the one that shows most of both colours."""
    items = [(data, item) for data in scored.datasets.values() for item in data.items if len(item.scenes) == 1]
    items.sort(key=lambda pair: (pair[1].task is not SHOWN_TASK, bool(pair[0].stand_in), pair[1].answer != YES))
    questions, drawn = Questions(workspace), []
    for dataset, item in items[:MOST_TRIED]:
        if item.answer and (option := questions.option(item.scenes[0], views=[ViewKind.SHAPE])):
            drawn.append((dataset, item, option.pictures))
    if not drawn:
        return None
    fronts = {pictures[0].key: pictures[0] for _, _, pictures in drawn}
    least = workspace.cache.remember_all(
        "lesser colour", fronts, lambda new: [min(colour_counts(p.png())) for p in new]
    )
    dataset, item, pictures = max(drawn, key=lambda one: least[one[2][0].key])
    wording, small = WORDING[item.task], {picture.view: _small(picture) for picture in pictures}
    answer, data = wording.answers[item.answer], scored.described(dataset.name)
    return ShownQuestion(wording.question, answer, data, not dataset.stand_in, small)


def shown_scores(rows: Sequence[Measurement]) -> Iterator[ShownScore]:
    """Of the first dataset: the best person, the best other solver, and staging alone."""
    rows = [row for row in rows if row.task is SHOWN_TASK]
    rows = sorted((row for row in rows if row.data == rows[0].data), key=lambda row: -row.figure.value)
    people = [row for row in rows if row.category is Category.PERSON]
    solvers = [row for row in rows if not row.is_probe and row not in people]
    for row in (*people[:1], *solvers[:1], *filter(is_staging, rows)):
        name = f"staging alone, {row.protocol}" if row.is_probe else row.solver
        if row.score and ViewKind.EM in row.score.sheet.settings.get("views", ()):
            name += ", with EM"
        yield ShownScore(name, row.data, row.basis, row.figure, row.is_probe)


def _small(picture: Picture) -> str:
    image, file = picture.rgb(), io.BytesIO()
    image.thumbnail((PICTURE_PX, PICTURE_PX))
    image.save(file, "webp", quality=80)
    return base64.b64encode(file.getvalue()).decode()
