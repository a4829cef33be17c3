"""The answers behind the table of results. They ship with the package, and are scored with no data and no key.

A folder for each version of the standard set holds `questions.csv` and a JSON file for each row.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from connectomebench.core.errors import BadInputError, first_unknown
from connectomebench.core.files import digest, write
from connectomebench.core.records import Category, Dataset, Item, Reply, Sheet, Status, Task, Vote
from connectomebench.core.study import STANDARD, Study
from connectomebench.core.tables import read_table, write_table
from connectomebench.core.workspace.stores import parse_record
from connectomebench.scoring.fingerprints import fingerprint_of_keys, question_keys
from connectomebench.scoring.results import Results
from connectomebench.sources import load_study
from connectomebench.tasks.splits import subset

HOME = Path(__file__).parents[1] / "table"
COLUMNS = ("question", "dataset", "task", "answer", "neuron")


@dataclass(frozen=True)
class TableRow:
    """One solver with one prompt."""

    solver: str
    prompt: str
    category: Category
    is_probe: bool
    settings: dict[str, Any]
    note: str
    replies: dict[str, list[str]]
    """By the key of the question: the text of each vote."""
    looks: dict[str, int] = field(default_factory=dict)
    """By the same keys: how often an agent looked further."""

    def sheet(self, dataset: str, task: Task, items: Mapping[str, str]) -> Sheet:
        """On those of the questions that it answered. `items` has each one's id by its key."""
        keys = [key for key in items if key in self.replies]
        votes = (Vote(items[key], False, n, Reply(text)) for key in keys for n, text in enumerate(self.replies[key]))
        return Sheet(
            dataset,
            task,
            self.solver,
            self.prompt,
            tuple(votes),
            wanted=len(keys),
            shortcut=self.is_probe,
            settings=self.settings,
            note=self.note,
            category=self.category,
            fingerprint=fingerprint_of_keys(keys),
            looks={items[key]: self.looks[key] for key in keys if key in self.looks},
        )


@dataclass(frozen=True)
class ResultsTable:
    study: Study
    questions: dict[tuple[str, Task], list[Item]]
    """By dataset and task, in the order in which portions are taken. Their ids are their keys."""
    rows: list[TableRow]

    @classmethod
    def read(cls, home: Path = HOME) -> Self:
        study = load_study(STANDARD)
        folder, questions = _folder(study, home), dict[tuple[str, Task], list[Item]]()
        for row in read_table(folder / "questions.csv", COLUMNS):
            key, dataset, task, answer, neuron = map(row.text, COLUMNS)
            questions.setdefault((dataset, Task(task)), []).append(Item(key, Task(task), (), answer, key, neuron))
        return cls(study, questions, [parse_record(p.read_bytes(), TableRow) for p in sorted(folder.glob("*.json"))])

    def results(self, portion: int | None = None) -> Results:
        """On the first so many questions of each dataset and task, or on all. Each row has as many as it answered."""
        datasets = {spec.name: Dataset(spec.name, spec.species, "") for spec in self.study.datasets}
        sheets = []
        for (name, task), items in self.questions.items():
            datasets[name] = replace(datasets[name], items=(*datasets[name].items, *items))
            sheets += [row.sheet(name, task, {item.id: item.id for item in items[:portion]}) for row in self.rows]
        return Results(self.study, tuple(datasets.values()), tuple(sheet for sheet in sheets if sheet.votes))

    def beside(self, results: Results, solver: str) -> Results:
        """A run's rows of one solver, and the table's on the very same questions, as far as it has them."""
        own = [sheet for sheet in results.sheets if sheet.solver == solver and sheet.votes]
        keys, others = _keys(results), []
        for name, task in dict.fromkeys((sheet.dataset, sheet.task) for sheet in own):
            votes = (vote for sheet in own if (sheet.dataset, sheet.task) == (name, task) for vote in sheet.votes)
            items = {keys[name][vote.item]: vote.item for vote in votes}
            others += [row.sheet(name, task, items) for row in self.rows if row.solver != solver]
        return replace(results, sheets=(*own, *(sheet for sheet in others if sheet.votes)))


def add_rows(results: Results, solvers: Sequence[str], note: str, home: Path = HOME) -> None:
    """From a run of the standard set. A row of the same solver and prompt is replaced."""
    answered = [sheet for sheet in results.sheets if sheet.votes]
    if unknown := first_unknown(solvers, [sheet.solver for sheet in answered]):
        raise BadInputError(f"this run of {STANDARD} has no answers of {unknown}")
    if marked := next((sheet for sheet in answered if sheet.solver in solvers and sheet.stand_in), None):
        raise BadInputError(f"the table takes no stand-in, and {marked.solver} is one: {marked.stand_in}")
    folder, keys = _folder(results.study, home), _keys(results)
    _keep_questions(folder / "questions.csv", list(_question_rows(results)))
    for solver, prompt in dict.fromkeys((s.solver, s.prompt) for s in answered if s.solver in solvers):
        sheets = [sheet for sheet in answered if (sheet.solver, sheet.prompt) == (solver, prompt)]
        replies: dict[str, list[str]] = {}
        for sheet in sheets:
            for vote in sheet.votes:
                text = vote.reply.text if vote.reply.status is Status.ANSWERED else ""
                replies.setdefault(keys[sheet.dataset][vote.item], []).append(text)
        first = sheets[0]
        settings = {key: value for key, value in first.settings.items() if key in ("kind", "views", "shots")}
        looks = {keys[sheet.dataset][item]: count for sheet in sheets for item, count in sheet.looks.items()}
        said = note or first.described_as
        row = TableRow(solver, prompt, first.category, first.shortcut, settings, said, replies, looks)
        write(_path(folder, row), _as_json(row))


def _path(folder: Path, row: TableRow) -> Path:
    name = re.sub(r"[^a-z0-9]+", "-", f"{row.solver} {row.prompt}".lower().removesuffix(" none")).strip("-")
    path = folder / f"{name}.json"
    if path.exists() and (other := parse_record(path.read_bytes(), TableRow).solver) != row.solver:
        raise BadInputError(f"the table has a row '{other}' already; score '{row.solver}' under another name")
    return path


def _folder(study: Study, home: Path) -> Path:
    return home / f"{study.name}-{study.version}"


def _keys(results: Results) -> dict[str, dict[str, str]]:
    return {dataset.name: question_keys(dataset, results.study.protocol) for dataset in results.datasets}


def _question_rows(results: Results) -> Iterator[tuple[str, ...]]:
    """They hold nothing of the tissue: no place, and no id of a segment or neuron."""
    study, keys = results.study, _keys(results)
    if len(results.datasets) < len(study.datasets) or any(dataset.pending for dataset in results.datasets):
        raise BadInputError(f"all tasks and datasets of {STANDARD} must be prepared first; run prep {STANDARD}")
    for dataset in results.datasets:
        for task in study.tasks:
            for item in subset(dataset.labelled(task), study.seed, None, None):
                yield keys[dataset.name][item.id], dataset.name, task, item.answer, "n" + digest(item.neuron)[:7]


def _keep_questions(path: Path, rows: Sequence[tuple[str, ...]]) -> None:
    if not path.exists():
        write_table(path, COLUMNS, rows)
    elif [tuple(map(row.text, COLUMNS)) for row in read_table(path, COLUMNS)] != list(rows):
        raise BadInputError(f"this run's questions are not those of {path}; other questions need a new version")


def _as_json(row: TableRow) -> str:
    """With a line for each question, so that a change can be reviewed."""
    fields = {name: value for name, value in asdict(row).items() if name not in ("replies", "looks")}
    looks = {"looks": dict(sorted(row.looks.items()))} if row.looks else {}
    head = json.dumps(fields | looks | {"replies": {}}, indent=1).removesuffix("}\n}")
    lines = (f"{json.dumps(key)}: {json.dumps(texts)}" for key, texts in sorted(row.replies.items()))
    return head + "\n" + ",\n".join(lines) + "\n}}\n"
