"""The exam of an agent, whose answers lie in the log that `serve` keeps."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from connectomebench.agents.log import AgentLog, History
from connectomebench.core.records import NO, YES, Reply, Subject
from connectomebench.core.workspace.stores import ReplyStore
from connectomebench.evaluate.exam import Exam, Replies, Trial

ANSWERS = {Subject.SPLIT: {"yes": YES, "no": NO}, Subject.MERGE: {"yes": NO, "no": YES}}
"""An agent always says whether it sees one neuron, and a merge task asks for an error."""


@dataclass(eq=False, kw_only=True)
class ServedExam(Exam):
    log: AgentLog

    def in_rounds(self) -> Iterator[tuple[Trial, int]]:
        """Each with how many of its edit came before it. The trials are shuffled, so that follows no answer."""
        seen = Counter[str]()
        for trial in self.trials:
            yield trial, seen[trial.item.edit]
            seen[trial.item.edit] += 1

    def history(self, trial: Trial) -> History:
        return self._histories[trial.request.key]

    def stored_replies(self, store: ReplyStore) -> Replies:
        answers = ANSWERS[self.cell.task.subject]
        verdicts = {trial.request.key: self.history(trial).verdict for trial in self.trials}
        return Replies({key: Reply.answering(answers[verdict]) for key, verdict in verdicts.items() if verdict})

    @property
    def looks(self) -> dict[str, int]:
        return {trial.item.id: history.looks for trial in self.trials if (history := self.history(trial)).verdict}

    @cached_property
    def _histories(self) -> dict[str, History]:
        return self.log.histories()
