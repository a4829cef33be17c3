"""The stored replies to an exam."""

from collections.abc import Iterable

from connectomebench.core.records import Reply, Status
from connectomebench.core.workspace.stores import ReplyStore
from connectomebench.evaluate.exam import Exam, Trial, request_key
from connectomebench.evaluate.given import GivenExam
from connectomebench.solvers.base import Request


class Replies(dict[str, Reply]):
    """By the key of their request, failures included."""

    @classmethod
    def stored(cls, exam: Exam, store: ReplyStore) -> "Replies":
        if isinstance(exam, GivenExam):
            return cls(exam.stored_replies())
        found = cls(store.find([trial.request.key for trial in exam.trials]))
        for synonym in dict.fromkeys(exam.cell.solver.synonyms()):
            keys = {request_key(synonym, t.request.question, t.vote): t.request.key for t in exam.trials}
            for old_key, reply in store.find(list(keys)).items():
                if not found.answers(keys[old_key]):
                    found[keys[old_key]] = reply
        return found

    def answers(self, key: str) -> bool:
        return key in self and self[key].status is not Status.FAILED

    @property
    def answered(self) -> int:
        return sum(map(self.answers, self))

    def unanswered(self, trials: Iterable[Trial]) -> list[Request]:
        """Those that have failed before come last, so that they cannot hold up the others."""
        requests = {trial.request.key: trial.request for trial in trials if not self.answers(trial.request.key)}
        return sorted(requests.values(), key=lambda request: request.key in self)
