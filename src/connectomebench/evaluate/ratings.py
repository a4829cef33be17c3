"""A person's exam. People remember, so each edit is shown to them once: as a yes, as a no or as a choice."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from connectomebench.core.files import seeded
from connectomebench.core.records import UNSURE, Item, Task
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.exam import Exam, request_key
from connectomebench.solvers.human import Human
from connectomebench.solvers.registry import is_person
from connectomebench.tasks.prompts import Templates
from connectomebench.tasks.splits import subset

PRACTICE_EDITS = 2
EDITS_FOR_EACH_PRACTICE = 4


@dataclass(eq=False, kw_only=True)
class RatingExam(Exam):
    workspace: Workspace

    @cached_property
    def items(self) -> list[Item]:
        """Every rating counts, whatever rules chose its item, unless the person had a say in its right answer."""
        spec, seen = self.cell.spec, {item.edit for item in self._rated}
        own = [item for item in self._rated if item.task is self.cell.task and item.edit not in self._own_edits]
        planned = subset(self._share(), self.study.seed, spec.max_edits, None)
        fresh = [item for item in planned if item.edit not in seen and item.edit not in self._own_edits]
        return own + (fresh[: max(0, spec.max_items - len(own))] if spec.max_items else fresh)

    @cached_property
    def practice(self) -> list[Item]:
        """Shown with their answers, so their edits are never asked."""
        items = self._shuffled(item for item in self._pool(self.cell.dataset.name) if item.edit in self._practice_edits)
        for n in range(1, len(items)) if self.cell.task.is_choice else ():
            if items[n].answer == items[n - 1].answer:  # That would teach a place, and not a shape.
                items[n] = _rotated(items[n])
        return items

    @property
    def note(self) -> str:
        count = len(self._own_edits)
        return f"segments left out since this person labelled them: {count}" if count else ""

    @cached_property
    def _opinions(self) -> dict[str, dict[str, str]]:
        """For each edit whose right answer comes from the rating page, each person's letter."""
        if self.cell.task is not Task.SEGMENT_TYPE:
            return {}
        opinions = self.workspace.people.opinions(self.cell.dataset.name)
        prepared = self.workspace.load_dataset(self.cell.dataset) if opinions else None
        unlabelled = {item.edit: item.segments[0] for item in prepared.items if not item.answer} if prepared else {}
        return {edit: opinions.get(segment, {}) for edit, segment in unlabelled.items() if edit in self._edits}

    @cached_property
    def _own_edits(self) -> set[str]:
        """Those that this person labelled. To be unsure has no say in the right answer."""
        rater = self.cell.solver.rater if isinstance(self.cell.solver, Human) else None
        return {edit for edit, said in self._opinions.items() if rater and said.get(rater, UNSURE) != UNSURE}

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
        """The first, which stay so when the study grows. For segment types, one of each type that has several.

        None was labelled on the rating page, since whoever practises on it may be asked for a label of their own.
        """
        if self.cell.task is Task.SEGMENT_TYPE:
            known = {edit: items[0].answer for edit, items in self._edits.items() if edit not in self._opinions}
            counts = Counter(known.values())
            first = {answer: edit for edit, answer in reversed(known.items())}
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
        stored = self.workspace.replies.find([key for key, _ in keyed])
        return [item for key, item in keyed if key in stored]

    def _keyed(self, items: Iterable[Item]) -> Iterable[tuple[str, Item]]:
        templates = Templates(self.study)
        prompts = {task: templates.prompt(task, self.cell.prompt_name) for task in self._related_tasks}
        for item in items:
            if (prompt := prompts[item.task]) and all(map(self.questions.option, item.scenes)):
                question = self._question(item, prompt)
                yield request_key(self.identity, question, 0), item


def _rotated(choice: Item) -> Item:
    """With each option one place later, and the last one first."""
    answer = str(int(choice.answer) % len(choice.scenes) + 1) if choice.answer.isdigit() else choice.answer
    return replace(choice, scenes=(choice.scenes[-1], *choice.scenes[:-1]), answer=answer)
