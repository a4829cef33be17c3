"""A study's scores, with what must be said beside each."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from connectomebench.core.records import NO_PROMPT, SEGMENT_CLASSES, Category, Dataset, Sheet, Status, Task
from connectomebench.core.study import Study
from connectomebench.core.terminal import marked, with_note
from connectomebench.scoring.intervals import FEW_NEURONS
from connectomebench.scoring.results import Results
from connectomebench.scoring.scores import Score, headline, score_sheet
from connectomebench.tasks.prompts import DESCRIPTION

COUNTED_APART = (Status.UNPARSED, Status.REFUSED, Status.TRUNCATED)
FEW_ITEMS = 20
MOST_UNPARSED, EXAMPLE_CHARACTERS = 0.05, 120


@dataclass(frozen=True)
class Scored:
    results: Results
    scores: list[Score]

    @classmethod
    def of(cls, results: Results) -> "Scored":
        study = results.study
        items = {dataset.name: {item.id: item for item in dataset.items} for dataset in results.datasets}
        unscored = {spec.name: spec.unscored_classes for spec in study.datasets}
        return cls(
            results,
            [
                score_sheet(s, items.get(s.dataset, {}), study.rules, study.seed, unscored[s.dataset])
                for s in results.sheets
            ],
        )

    @property
    def study(self) -> Study:
        return self.results.study

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        return {dataset.name: dataset for dataset in self.results.datasets}

    @cached_property
    def groups(self) -> dict[tuple[Task, str], list[Score]]:
        """By task and dataset, with the shortcut solvers last."""
        groups = defaultdict(list)
        for score in sorted(self.scores, key=lambda s: (list(Task).index(s.sheet.task), s.sheet.shortcut)):
            groups[score.sheet.task, score.sheet.dataset].append(score)
        return dict(groups)

    @cached_property
    def answered(self) -> dict[tuple[Task, str], list[Score]]:
        """The same, without what has no score."""
        found = {key: [score for score in group if score.n] for key, group in self.groups.items()}
        return {key: group for key, group in found.items() if group}

    def data_mark(self, dataset: str) -> str:
        return self.datasets[dataset].stand_in if dataset in self.datasets else ""

    def title(self, dataset: str) -> str:
        return with_note(dataset, self.data_mark(dataset))

    def described(self, dataset: str) -> str:
        """Its name, with what it is."""
        spec = self.study.dataset(dataset)
        mark = self.data_mark(dataset) or ("synthetic data" if spec.synthetic else "")
        return with_note(dataset, mark or spec.description or f"real {spec.species} tissue")

    def remarks(self, score: Score) -> list[str]:
        """Of the solver and its replies."""
        sheet = score.sheet
        remarks = [f"stand-in: {sheet.stand_in}"] if sheet.stand_in and score.n else []
        if 0 < score.n < FEW_ITEMS:
            remarks.append("too few items to judge by")
        if 0 < score.neurons < FEW_NEURONS:
            remarks.append(f"too few neurons ({score.neurons}), so the interval counts each as one item")
        chance = self.chance(sheet.task, sheet.dataset) if sheet.shortcut and score.n else 0
        if chance and score.metrics[headline(sheet.task)].is_clearly_under(chance):
            remarks.append("clearly under chance: what it learns on some neurons is reversed on others")
        if sheet.mean_looks is not None:
            remarks.append(f"an agent that could look further, and took {sheet.mean_looks:.1f} looks a question")
        if sheet.note and score.n:
            remarks.append(sheet.note)
        if sheet.obstacle:
            remarks.append(f"{score.n} of {sheet.wanted} items: {sheet.obstacle}" if score.n else sheet.obstacle)
        return remarks + [f"{score.statuses[status]} {status}" for status in COUNTED_APART if score.statuses[status]]

    def shortcut_warning(self, task: Task, dataset: str) -> str:
        """For a table in which a probe is clearly over chance."""
        chance, probes = self.chance(task, dataset), [s for s in self.groups[task, dataset] if s.sheet.shortcut and s.n]
        figures = {probe.sheet.solver: probe.metrics[headline(task)] for probe in probes}
        if over := [f"{name} scores {f.value:.2f}" for name, f in figures.items() if f.is_clearly_over(chance)]:
            return (
                f"{', '.join(over)}, where chance is {chance:.2f}. This task has a shortcut: "
                "a solver shows an understanding of shape only as far as it scores higher."
            )
        return ""

    def chance(self, task: Task, dataset: str) -> float:
        """What guessing among the answers that can be right would score."""
        if task.is_binary or dataset not in self.datasets:
            return 1 / len(SEGMENT_CLASSES) if task is Task.SEGMENT_TYPE else 0.5
        items = self.datasets[dataset].labelled(task)
        if task.is_choice:
            return sum(1 / len(item.scenes) for item in items) / len(items) if items else 0.5
        unscored = self.study.dataset(dataset).unscored_classes
        return 1 / len({SEGMENT_CLASSES[item.answer] for item in items} - set(unscored) or SEGMENT_CLASSES)


def unparsed_warning(score: Score) -> str:
    """A score says little about a solver whose answers could not be read."""
    unparsed, total = score.statuses[Status.UNPARSED], score.statuses.total()
    if unparsed <= MOST_UNPARSED * total:
        return ""
    ballots = (ballot for verdict in score.verdicts.values() for ballot in verdict.ballots)
    example = next(ballot.vote.reply.text for ballot in ballots if ballot.status is Status.UNPARSED)
    return (
        f"{unparsed} of {total} replies give no plain answer, such as one that ends {example[-EXAMPLE_CHARACTERS:]!r}"
    )


def row_name(sheet: Sheet) -> str:
    is_plain = sheet.prompt == NO_PROMPT or (sheet.category is Category.PERSON and sheet.prompt == DESCRIPTION)
    return sheet.solver if is_plain else f"{sheet.solver} + {sheet.prompt}"


def marked_name(sheet: Sheet) -> str:
    return marked(row_name(sheet), sheet.stand_in)
