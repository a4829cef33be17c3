"""One agent's way through a study's test questions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from connectomebench.agents.log import LOOK, Action, AgentLog
from connectomebench.agents.looks import SiteViews
from connectomebench.agents.session import OpenSite, Session
from connectomebench.core.terminal import counted
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.claims import claim
from connectomebench.telemetry.log import now

INSTRUCTIONS = """\
This is a test of proofreading an automatic segmentation of a brain. Each site shows two pieces that touch, in blue \
and orange, or one blue segment. Decide whether what is coloured is one neuron. Call next_site, look further if you \
need to, and then decide; and so on, until no site is left. Give your best guess where you cannot tell. Judge each \
site by itself. Your answers are scored, your looks are counted, and nothing tells you whether you were right."""


@dataclass(frozen=True)
class ServedQuestion:
    key: str
    round: int
    """An edit's questions are in different rounds. One is a yes and one a no, so either would give the other away."""
    views: Callable[[], SiteViews]


class AgentTest(Session[ServedQuestion]):
    """It keeps to one round: the first that has a question left when it starts."""

    verdicts = ("yes", "no")

    def __init__(self, workspace: Workspace, log: AgentLog, questions: Sequence[ServedQuestion]) -> None:
        super().__init__(workspace)
        self._log, self._questions = log, questions
        self._round = min((question.round for question in self._left()), default=0)

    @property
    def ending(self) -> str:
        if not (later := self.progress()["for_another_conversation"]):
            return super().ending
        return (
            f"{super().ending} Stop here, and tell the user that {counted(later, 'further question')} can be asked "
            "only in a new conversation, with a new server, since what you have seen would give them away."
        )

    def progress(self) -> dict[str, int]:
        histories, left = self._log.histories(), self._left()
        counts = Counter(histories[question.key].verdict for question in self._questions)
        own = sum(question.round == self._round for question in left)
        decided = {verdict: counts[verdict] for verdict in self.verdicts}
        return {"decided": sum(decided.values()), **decided, "left": own, "for_another_conversation": len(left) - own}

    def _next(self) -> OpenSite[ServedQuestion] | None:
        own = (question for question in self._left() if question.round == self._round)
        return next(filter(None, map(self._claimed, own)), None)

    def _take_back(self, number: int, site: ServedQuestion) -> OpenSite[ServedQuestion] | None:
        self._log.undo(number)
        return self._claimed(site)

    def _log_look(self, site: ServedQuestion, asked: str, pictures: str) -> None:
        self._log.add(site.key, Action(now(), LOOK, asked, pictures))

    def _log_decision(self, site: ServedQuestion, verdict: str, reason: str) -> int:
        return self._log.add(site.key, Action(now(), verdict, reason))

    def _left(self) -> list[ServedQuestion]:
        histories = self._log.histories()
        return [question for question in self._questions if not histories[question.key].verdict]

    def _claimed(self, question: ServedQuestion) -> OpenSite[ServedQuestion] | None:
        if not (claimed := claim(self._workspace, "questions", [question.key])):
            return None
        history = self._log.histories()[question.key]
        if history.verdict:  # Another server decided it between our reading and our claim.
            claimed.close()
            return None
        return OpenSite(question, question.views(), claimed, history.looks)
