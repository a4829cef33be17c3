"""One agent's way through the queue. Nothing that it returns holds an id, a place, a probability or a truth."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import IO, Any

from connectomebench.proofread.decisions.model_log import LOOK, ModelAction, ModelLog
from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.export.handover import Handover
from connectomebench.proofread.review.claims import claim
from connectomebench.proofread.review.looks import BadCallError, DrawShapes, SiteViews, contact_nm
from connectomebench.proofread.review.model_queue import ModelQueue
from connectomebench.telemetry.log import now
from connectomebench.volumes.layout import Layout

MOST_LOOKS = 40
"""At one site. Each is kept on disk."""
WRITE_EVERY_S = 30


class AgentReview:
    """Several of one name share a queue, and are handed different sites."""

    def __init__(
        self, handover: Handover, name: str, datasets: Sequence[str], layouts: Mapping[str, Layout], draw: DrawShapes
    ) -> None:
        """It offers the edits of `datasets`. `layouts` show those, and the training boxes."""
        self._handover, self._name, self._datasets, self._draw = handover, name, datasets, draw
        self._layouts = {dataset: replace(layout, proofread=None) for dataset, layout in layouts.items()}
        self._workspace, self._log = handover.workspace, ModelLog(handover.workspace)
        self._queue = ModelQueue(handover.result(), datasets)
        self._site: Any = None
        self._views: SiteViews | None = None
        self._claim: IO[str] | None = None
        self._looks, self._written_s = 0, time.monotonic()
        self._decided: list[tuple[int, Any]] = []
        """In this session, each with the number of its decision."""

    @property
    def views(self) -> SiteViews:
        if not self._views:
            raise BadCallError("no site is open; call next_site first")
        return self._views

    def open_next(self) -> bool:
        """A site stays open until it is decided. False if none is left."""
        # Under the lock, so that nobody decides and lets go of a site between our reading and our claim.
        with self._workspace.handing_over():
            return bool(self._site) or any(map(self._open, self._left(self._handover.latest())))

    def require_a_look(self) -> None:
        if self.views and self._looks >= MOST_LOOKS:
            raise BadCallError(f"this site has had its {MOST_LOOKS} looks; decide, if need be as unsure")

    def keep_look(self, asked: str, pngs: Sequence[bytes]) -> None:
        slices, work = self._workspace.slices, self._workspace.work
        paths = (slices.path(slices.add(png)).relative_to(work).as_posix() for png in pngs)
        self._add(LOOK, asked, "\n".join(paths))
        self._looks += 1

    def decide(self, verdict: Verdict, reason: str) -> None:
        _ = self.views
        self._decided.append((self._add(verdict, reason), self._site))
        self.close()

    def undo(self) -> bool:
        """Returns whether its site is open again, which it is unless another reviewer has it by now."""
        if not self._decided:
            raise BadCallError("there is no decision of this session to undo")
        number, site = self._decided[-1]
        with self._workspace.handing_over():
            self._log.undo(number)
            self._decided.pop()
            self.close()
            return self._open(site)

    def progress(self) -> dict[str, int]:
        result = self._handover.result()
        counts = Counter(made.verdict for made in result.by_models if made.reviewer == self._name)
        return {"decided": counts.total(), **{kind: counts[kind] for kind in Verdict}, "left": len(self._left(result))}

    def write_now_and_then(self) -> None:
        if time.monotonic() - self._written_s > WRITE_EVERY_S:
            self._written_s = time.monotonic()
            self._handover.write()

    def close(self) -> None:
        if self._claim:
            self._claim.close()
        self._site = self._views = self._claim = None

    def _left(self, result: Result) -> list[Any]:
        if (result.done.run, result.stored) != (self._queue.result.done.run, self._queue.result.stored):
            self._queue = ModelQueue(result, self._datasets)
        done = {(result.outcome.volume, made.pair) for made in result.model_decisions if made.reviewer == self._name}
        done |= {(made.volume, made.pair) for made in result.by_models if made.reviewer == self._name}
        return [site for site in self._queue.sites.itertuples() if (site.volume, site.pair) not in done]

    def _open(self, site: Any) -> bool:
        first_box = site.dataset if self._queue.is_control(site) else self._queue.result.outcome.boxes[0]
        if not (claimed := claim(self._workspace, first_box, site.pair)):
            return False
        layout = self._layouts[site.dataset]
        self._views = SiteViews(layout, contact_nm(site, layout.voxel_nm), self._queue.pieces(site), self._draw)
        self._site, self._claim, self._looks = site, claimed, 0
        return True

    def _add(self, verdict: str, text: str, pictures: str = "") -> int:
        site = self._site
        one, other = site.pair
        action = ModelAction(site.dataset, one, other, verdict, self._name, now(), site.volume)
        return self._log.add([replace(action, text=text, pictures=pictures)])
