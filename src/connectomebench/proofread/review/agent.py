"""One agent's way through the review's queue."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from connectomebench.agents.looks import DrawShapes
from connectomebench.agents.session import OpenSite, Session
from connectomebench.core.errors import BenchError
from connectomebench.core.terminal import complain
from connectomebench.core.workspace.claims import claim
from connectomebench.proofread.decisions.model_log import LOOK, ModelAction, ModelLog
from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.export.handover import Handover
from connectomebench.proofread.review.looks import ContactViews, contact_nm
from connectomebench.proofread.review.model_queue import ModelQueue
from connectomebench.telemetry.log import now
from connectomebench.volumes.layout import Layout

WRITE_EVERY_S = 30
INSTRUCTIONS = """\
You are proofreading an automatic segmentation of a {species} brain. Each site is a place where two pieces touch, \
one blue and one orange. Decide whether they are one neuron. Call next_site, look further until you can tell, and \
then decide; and so on. Say unsure where you cannot tell: a wrong yes fuses two neurons. Some sites have a known \
answer, and your decisions change the segmentation only once you have done better on those than a classifier.

{guidance}"""


class AgentReview(Session[Any]):
    verdicts = tuple(map(str, Verdict))

    def __init__(
        self, handover: Handover, name: str, datasets: Sequence[str], layouts: Mapping[str, Layout], draw: DrawShapes
    ) -> None:
        """It offers the edits of `datasets`. `layouts` show those, and the training boxes."""
        super().__init__(handover.workspace)
        self._handover, self._name, self._datasets, self._draw = handover, name, datasets, draw
        self._layouts = {dataset: replace(layout, proofread=None) for dataset, layout in layouts.items()}
        self._log, self._queue = ModelLog(handover.workspace), ModelQueue(handover.result(), datasets)
        self._written_s = time.monotonic()

    def decide(self, verdict: str, reason: str) -> None:
        super().decide(verdict, reason)
        if time.monotonic() - self._written_s > WRITE_EVERY_S:
            self._written_s = time.monotonic()
            try:
                self._handover.write()
            except (BenchError, OSError) as error:
                complain(f"the decisions are saved, but the result files are behind: {error}")

    def progress(self) -> dict[str, int]:
        result = self._handover.result()
        counts = Counter(made.verdict for made in result.by_models if made.reviewer == self._name)
        return {"decided": counts.total(), **{kind: counts[kind] for kind in Verdict}, "left": len(self._left(result))}

    def _next(self) -> OpenSite[Any] | None:
        # Under the lock, so that nobody decides and lets go of a site between our reading and our claim.
        with self._workspace.handing_over():
            return next(filter(None, map(self._claimed, self._left(self._handover.latest()))), None)

    def _take_back(self, number: int, site: Any) -> OpenSite[Any] | None:
        with self._workspace.handing_over():
            self._log.undo(number)
            return self._claimed(site)

    def _log_look(self, site: Any, asked: str, pictures: str) -> None:
        self._log.add([replace(self._action(site, LOOK, asked), pictures=pictures)])

    def _log_decision(self, site: Any, verdict: str, reason: str) -> int:
        return self._log.add([self._action(site, verdict, reason)])

    def _action(self, site: Any, verdict: str, text: str) -> ModelAction:
        one, other = site.pair
        return ModelAction(site.dataset, one, other, verdict, self._name, now(), site.volume, text=text)

    def _left(self, result: Result) -> list[Any]:
        if (result.done.run, result.stored) != (self._queue.result.done.run, self._queue.result.stored):
            self._queue = ModelQueue(result, self._datasets)
        done = {(result.outcome.volume, made.pair) for made in result.model_decisions if made.reviewer == self._name}
        done |= {(made.volume, made.pair) for made in result.by_models if made.reviewer == self._name}
        return [site for site in self._queue.sites.itertuples() if (site.volume, site.pair) not in done]

    def _claimed(self, site: Any) -> OpenSite[Any] | None:
        first_box = site.dataset if self._queue.is_control(site) else self._queue.result.outcome.boxes[0]
        if not (claimed := claim(self._workspace, first_box, site.pair)):
            return None
        layout = self._layouts[site.dataset]
        views = ContactViews(self._draw, layout, contact_nm(site, layout.voxel_nm), self._queue.pieces(site))
        return OpenSite(site, views, claimed)
