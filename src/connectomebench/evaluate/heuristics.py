"""Heuristics from a model's own mistakes (paper 4.2.3), tested on neurons that they were not drawn from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from string import Template

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.files import digest, read_text, seeded, write, write_json
from connectomebench.core.records import FORMAT, Category, Dataset, Status, Subject
from connectomebench.core.study import Study
from connectomebench.core.tables import write_table
from connectomebench.core.terminal import clauses, say, show_table
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.evaluate.cells import Cell
from connectomebench.evaluate.jobs import Job, make_jobs
from connectomebench.evaluate.run import context_of
from connectomebench.evaluate.schedule import Permission, obstacles
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.scoring.scores import Score, difference, score_sheet
from connectomebench.solvers.base import Answerer, Request
from connectomebench.solvers.hosted.budget import Budget
from connectomebench.tasks.answers import TAG, answer_name
from connectomebench.tasks.prompts import DESCRIPTION, MAX_TEMPLATE_BYTES, Templates
from connectomebench.tasks.questions import Question, swap

REQUEST = Path(__file__).with_name("heuristics.txt")
LEARNED = "learned"
MAX_MISTAKES, MAX_REASONING = 20, 2000
HEADER = ("dataset", "task", "n", "before", "after", "difference", "ci_low", "ci_high", "note")
BULLET = r"[ \t]*(?:[-*•]|\d+[.)])[ \t]+"


@dataclass(frozen=True)
class RuleSource:
    """Kept beside the rules, so that a study with a new seed still tests them on the other neurons."""

    seed: int
    format: int = FORMAT


def listed_rules(reply: str) -> list[str]:
    """Each entry of a list, with the lines that carry it on."""
    entries = re.split(rf"^{BULLET}", reply, flags=re.MULTILINE)[1:]
    return [rule for entry in entries if (rule := " ".join(re.split(r"\n\s*\n(?=\S)", entry)[0].split()))]


def is_for_development(seed: int, neuron: str) -> bool:
    return seeded(seed, "development", neuron) % 2 == 0


def heuristics_cells(study: Study, chosen: Sequence[Cell]) -> list[Cell]:
    readers = (cell for cell in chosen if cell.solver.reads_prompts and cell.solver.category is not Category.PERSON)
    models = [cell for cell in readers if cell.task.subject == Subject.SPLIT]
    if len(labels := sorted({cell.spec.label for cell in models})) != 1:
        raise BadInputError(f"{study.path}: name one model with a split task in SOLVERS; it has {labels or 'none'}")
    if models[0].solver.server_to_start():
        raise BadInputError("heuristics needs a model of the kind openai, anthropic or transformers")
    templates, each = Templates(study), {(cell.dataset.name, cell.task): cell for cell in models}
    return [
        replace(cell, prompt_name=DESCRIPTION, prompt=templates.prompt(cell.task, DESCRIPTION) or cell.prompt)
        for cell in each.values()
    ]


@dataclass(frozen=True)
class HeuristicsRun:
    workspace: Workspace
    cells: Sequence[Cell]
    datasets: dict[str, Dataset]
    permission: Permission
    budget: Budget
    ask: Callable[[list[Job]], None]

    def test_rules(self) -> list[tuple[object, ...]]:
        """Has rules proposed if there are none. Returns a row for each cell."""
        write_json(self._rules_path.with_name("origin.json"), self._origin)
        if self._rules_path.exists():
            say(f"  testing {self._rules_path} as it stands; delete it to have new rules proposed")
        else:
            write(self._rules_path, self._propose())
        text = read_text(self._rules_path, MAX_TEMPLATE_BYTES).strip()
        taught = [replace(cell, prompt_name=LEARNED, prompt=cell.prompt.with_rules(text)) for cell in self.cells]
        before, after = (self._scores(asked, development=False) for asked in (self.cells, taught))
        return [self._change(one, other) for one, other in zip(before, after, strict=True)]

    def show(self, rows: list[tuple[object, ...]]) -> None:
        write_table(self._rules_path.with_name("change.csv"), HEADER, rows)
        shown = ([f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows)
        show_table("Accuracy on the other neurons, before and after the rules", HEADER, shown)
        say(f"Rules: {self._rules_path}", "bold")

    @property
    def _rules_path(self) -> Path:
        return self.workspace.heuristics(re.sub(r"[^\w.+-]", "-", self.cells[0].spec.label)) / f"split.{LEARNED}.txt"

    @cached_property
    def _origin(self) -> RuleSource:
        stored = (
            read_record(self._rules_path.with_name("origin.json"), RuleSource) if self._rules_path.exists() else None
        )
        return stored or RuleSource(self.workspace.study.seed)

    def _jobs(self, cells: Sequence[Cell], development: bool) -> list[Job]:
        halves, seed = {}, self._origin.seed
        for name, dataset in self.datasets.items():
            items = (item for item in dataset.items if is_for_development(seed, item.neuron) == development)
            halves[name] = replace(dataset, items=tuple(items))
        return make_jobs(self.workspace, halves, cells)

    def _scores(self, cells: Sequence[Cell], development: bool) -> list[Score]:
        jobs, study = self._jobs(cells, development), self.workspace.study
        self.ask(jobs)
        scores = []
        for job, obstacle in obstacles(jobs, self.permission).items():
            if (sheet := sheet_of(job, obstacle)).obstacle:
                raise BenchError(f"{job.cell} is incomplete: {sheet.obstacle}")
            scores.append(score_sheet(sheet, {item.id: item for item in job.exam.items}, study.rules, study.seed))
        return scores

    def _propose(self) -> str:
        mistakes = sorted(_mistakes(self._scores(self.cells, development=True)), key=seeded)[:MAX_MISTAKES]
        if not mistakes:
            raise BenchError(f"{self.cells[0].spec.label} made no mistake with reasoning on the development neurons")
        text = Template(REQUEST.read_text(encoding="utf-8")).substitute(mistakes="\n\n".join(mistakes))
        job = self._jobs(self.cells, development=True)[0]
        request = Request(digest(job.exam.identity, text), Question(job.cell.task, text, ()))
        assert isinstance(job.cell.solver, Answerer)
        replies = dict(job.cell.solver.answer_all([request], context_of(job, self.budget)))
        job.workspace.replies.put(replies.items())
        reply = replies[request.key]
        rules = listed_rules(reply.text)
        if reply.status is not Status.ANSWERED or not rules:
            raise BenchError(f"{job.cell.spec.label} proposed no list of rules ({reply.status}): {reply.text[:300]}")
        return "Rules of thumb:\n" + "".join(f"- {rule}\n" for rule in rules)

    def _change(self, before: Score, after: Score) -> tuple[object, ...]:
        sheet = before.sheet
        change = difference(list(after.verdicts.values()), list(before.verdicts.values()), self.workspace.study.seed)
        marks = clauses(self.datasets[sheet.dataset].stand_in, sheet.stand_in)
        accuracies = (score.metrics["accuracy"].value for score in (before, after))
        return (sheet.dataset, sheet.task, before.n, *accuracies, change.value, change.low, change.high, marks)


def _mistakes(scores: Sequence[Score]) -> list[str]:
    found = []
    for verdict in (verdict for score in scores for verdict in score.verdicts.values() if verdict.credit < 1):
        item = verdict.item
        wrong = next(
            (b.vote for b in verdict.ballots if b.meant != item.answer and b.status is not Status.UNPARSED), None
        )
        if wrong and len(TAG.sub("", wrong.reply.text).strip()) > 2:
            right = answer_name(item.task, swap(item.answer) if wrong.swapped else item.answer)
            found.append(f"The right answer was: {right}. You wrote:\n{wrong.reply.text[-MAX_REASONING:]}")
    return found
