"""A person's exam. People remember, so each edit is shown to them once: as a yes, as a no or as a choice."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from connectomebench.core.files import seeded
from connectomebench.core.records import Item, Task
from connectomebench.core.workspace.stores import ReplyStore
from connectomebench.evaluate.exam import Exam, request_key
from connectomebench.solvers.registry import is_person
from connectomebench.tasks.prompts import Templates
from connectomebench.tasks.splits import subset

PRACTICE_EDITS = 2
EDITS_FOR_EACH_PRACTICE = 4


@dataclass(eq=False, kw_only=True)
class RatingExam(Exam):
    store: ReplyStore

    @cached_property
    def items(self) -> list[Item]:
        """Every rating counts, whatever rules chose its item."""
        spec, seen = self.cell.spec, {item.edit for item in self._rated}
        own = [item for item in self._rated if item.task is self.cell.task]
        planned = subset(self._share(), self.study.seed, spec.max_edits, None)
        fresh = [item for item in planned if item.edit not in seen]
        return own + (fresh[: max(0, spec.max_items - len(own))] if spec.max_items else fresh)

    @cached_property
    def practice(self) -> list[Item]:
        """Shown with their answers, so their edits are never asked."""
        return self._shuffled(item for item in self._pool(self.cell.dataset.name) if item.edit in self._practice_edits)

    @cached_property
    def _related_tasks(self) -> list[Task]:
        """The tasks that show the same edits."""
        return [task for task in self.study.tasks_of(self.cell.dataset) if task.subject == self.cell.task.subject]

    @cached_property
    def _edits(self) -> dict[str, list[Item]]:
        """In prep's order, each with its items in all of those tasks."""
        dataset, by_edit = self.datasets.get(self.cell.dataset.name), defaultdict(list)
        for item in (item for task in self._related_tasks for item in dataset.labelled(task)) if dataset else ():
            by_edit[item.edit].append(item)
        return by_edit

    @cached_property
    def _practice_edits(self) -> set[str]:
        """The first, which stay so when the study grows. For segment types, one of each type that has several."""
        if self.cell.task is Task.SEGMENT_TYPE:
            counts = Counter(items[0].answer for items in self._edits.values())
            first = {items[0].answer: edit for edit, items in reversed(self._edits.items())}
            return {edit for answer, edit in first.items() if counts[answer] > 2}
        return set(list(self._edits)[: min(PRACTICE_EDITS, len(self._edits) // EDITS_FOR_EACH_PRACTICE)])

    def _share(self) -> list[Item]:
        """Edits go to the tasks in turn, and within a task to the answer that has had fewer."""
        entries = [spec.tasks or Task for spec in self.study.solvers if is_person(spec)] or [Task]
        tasks = [task for task in self._related_tasks if any(task in entry for entry in entries)]
        asked = sorted(self._edits.keys() - self._practice_edits, key=lambda edit: seeded(self.study.seed, edit))
        chosen, counts = [], Counter[str]()
        for edit in asked[tasks.index(self.cell.task) :: len(tasks)]:
            if own := [item for item in self._edits[edit] if item.task is self.cell.task]:
                chosen.append(min(own, key=lambda item: (counts[item.answer], seeded(self.study.seed, item.id))))
                counts[chosen[-1].answer] += 1
        return chosen

    @cached_property
    def _rated(self) -> list[Item]:
        keyed = list(self._keyed(item for items in self._edits.values() for item in items))
        stored = self.store.find([key for key, _ in keyed])
        return [item for key, item in keyed if key in stored]

    def _keyed(self, items: Iterable[Item]) -> Iterable[tuple[str, Item]]:
        templates = Templates(self.study)
        prompts = {task: templates.prompt(task, self.cell.prompt_name) for task in self._related_tasks}
        for item in items:
            if (prompt := prompts[item.task]) and all(map(self.questions.option, item.scenes)):
                question = self._question(item, prompt)
                yield request_key(self.identity, question, 0), item
