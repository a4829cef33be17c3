"""Compares a run with reference results."""

import io
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.records import VIEWS, Dataset, Item, Scene
from connectomebench.core.tables import read_table, write_table
from connectomebench.core.terminal import say
from connectomebench.core.workspace import Workspace
from connectomebench.tasks.colours import tints
from connectomebench.tasks.questions import Questions

# Graphics drivers differ along edges, and maths libraries in their last digits.
PIXEL_SHARE, PIXELS, CENTRE_PX, BRIGHTNESS = 0.02, 30, 2, 3
SCORE = 0.02
MOST_SHOWN = 20
METRICS = ("accuracy", "balanced_accuracy")

Entries = dict[str, str]


@dataclass(frozen=True)
class ReferenceFile:
    name: str
    columns: tuple[str, str]
    found: Entries
    matches: Callable[[str, str], bool]


def update_reference(workspace: Workspace, datasets: dict[str, Dataset], folder: Path) -> None:
    parts = _parts(workspace, datasets)
    for part in parts:
        if gaps := [name for name, value in part.found.items() if not value] if part.found else ["any"]:
            raise BenchError(f"a reference needs a complete run, and this has no {part.name} for {gaps[0]}")
    for part in parts:
        write_table(folder / f"{part.name}s.csv", part.columns, part.found.items())
    say(f"Wrote the reference results to {folder}")


def verify(workspace: Workspace, datasets: dict[str, Dataset], folder: Path) -> None:
    if not folder.is_dir():
        raise BadInputError(f"{folder}: no reference results; a clone has them for the study demo")
    problems, counts = [], []
    for part in _parts(workspace, datasets):
        rows = read_table(folder / f"{part.name}s.csv", part.columns)
        found = list(_differences(part, {row.text(part.columns[0]): row.text(part.columns[1]) for row in rows}))
        for problem in found[:MOST_SHOWN]:
            say(f"  {problem}")
        if len(found) > MOST_SHOWN:
            say(f"  and {len(found) - MOST_SHOWN} more {part.name}s")
        problems += found
        counts.append(f"{len(rows)} {part.name}s")
    if problems:
        raise BenchError(f"{len(problems)} results differ from {folder}, or did not run")
    say(f"Verified: {', '.join(counts)} agree with {folder}", "bold")


def _differences(part: ReferenceFile, expected: Entries) -> Iterator[str]:
    for name in expected | part.found:
        if name not in expected:
            yield f"{part.name} {name} is not in the reference"
        elif not part.found.get(name):
            yield f"{part.name} {name} did not run, or is missing or damaged"
        elif not part.matches(part.found[name], expected[name]):
            yield f"{part.name} {name} differs: {part.found[name]}, where the reference has {expected[name]}"


def _parts(workspace: Workspace, datasets: dict[str, Dataset]) -> list[ReferenceFile]:
    items = {f"{name}/{item.id}": item for name, dataset in datasets.items() for item in dataset.items}
    # A choice shows the scenes of its binary items again.
    scenes = {scene: name for name, item in reversed(items.items()) for scene in item.scenes}
    questions = Questions(workspace)

    def measure(scene: Scene) -> str:
        try:
            option = questions.option(scene)
            return " ".join(_measures(picture.png()) for picture in option.pictures) if option else ""
        except BenchError:
            return ""

    with ThreadPoolExecutor(machine.cores()) as threads:
        pictures = dict(sorted(zip(scenes.values(), threads.map(measure, scenes), strict=True)))
    return [
        ReferenceFile("item", ("item", "content"), {name: _content(item) for name, item in items.items()}, str.__eq__),
        ReferenceFile("picture", ("item", "measures"), pictures, _pictures_match),
        ReferenceFile("score", ("score", "value_and_n"), _scores(workspace), _scores_match),
    ]


def _content(item: Item) -> str:
    boxes = (",".join(f"{nm:.0f}" for nm in (*scene.box.low_nm, *scene.box.high_nm)) for scene in item.scenes)
    return " ".join([item.task, item.answer, item.neuron, *item.segments, *boxes])


def _measures(png: bytes) -> str:
    """How many pixels are blue and orange, where their centre is, and how bright they are."""
    image = Image.open(io.BytesIO(png))
    blue, orange = tints(image)
    rows, columns = np.nonzero(blue | orange)
    means = (columns, rows, np.asarray(image.getchannel("G"))[rows, columns])
    return " ".join(
        f"{value:.0f}" for value in (blue.sum(), orange.sum(), *(mean.mean() if len(mean) else 0 for mean in means))
    )


def _pictures_match(found: str, expected: str) -> bool:
    ours, theirs = (np.array(text.split(), float).reshape(len(VIEWS), -1) for text in (found, expected))
    allowed = theirs * [PIXEL_SHARE, PIXEL_SHARE, 0, 0, 0] + [PIXELS, PIXELS, CENTRE_PX, CENTRE_PX, BRIGHTNESS]
    return bool((np.abs(ours - theirs) <= allowed).all())


def _scores(workspace: Workspace) -> Entries:
    path, added = workspace.scores, {spec.label for spec in workspace.added.all()}
    cell = ("dataset", "task", "solver", "prompt", "metric")
    rows = [row.cells for row in read_table(path, (*cell, "value", "n"))] if path.exists() else []
    return {
        "/".join(row[column] for column in cell): row["value"] and f"{row['value']} {row['n']}"
        for row in rows
        if row["metric"] in METRICS and row["solver"] not in added
    }


def _scores_match(found: str, expected: str) -> bool:
    (ours, our_n), (theirs, n) = (map(float, text.split()) for text in (found, expected))
    return our_n == n and abs(ours - theirs) <= max(SCORE, 1 / n) + 1e-5
