"""One agent's way through some sites. Nothing that it returns holds an id, a place, a probability or a truth."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, ClassVar, Generic, TypeVar

from connectomebench.agents.log import FIRST_LOOK
from connectomebench.agents.looks import BadCallError, SiteViews
from connectomebench.core.workspace import Workspace

MOST_LOOKS = 40
"""At one site, after its first pictures. Each is kept on disk."""

Site = TypeVar("Site")


@dataclass
class OpenSite(Generic[Site]):
    site: Site
    views: SiteViews
    claim: IO[str]
    looks: int = 0


class Session(ABC, Generic[Site]):
    """Several of one name share their sites, and are handed different ones."""

    verdicts: ClassVar[tuple[str, ...]]

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._open: OpenSite[Site] | None = None
        self._decided: list[tuple[int, Site]] = []
        """In this session, each with the number of its decision."""

    @property
    def views(self) -> SiteViews:
        return self._current.views

    @property
    def ending(self) -> str:
        return "No site is left for you."

    def open_next(self) -> bool:
        """A site stays open until it is decided. False if none is left."""
        self._open = self._open or self._next()
        return bool(self._open)

    def require_a_look(self) -> None:
        if self._current.looks >= MOST_LOOKS:
            raise BadCallError(f"this site has had its {MOST_LOOKS} looks; decide on what you have seen")

    def keep_look(self, asked: str, pngs: Sequence[bytes]) -> None:
        slices, work = self._workspace.slices, self._workspace.work
        paths = (slices.path(slices.add(png)).relative_to(work).as_posix() for png in pngs)
        self._log_look(self._current.site, asked, "\n".join(paths))
        self._current.looks += asked != FIRST_LOOK

    def decide(self, verdict: str, reason: str) -> None:
        site = self._current.site
        self._decided.append((self._log_decision(site, verdict, reason), site))
        self.close()

    def undo(self) -> bool:
        """Returns whether its site is open again, which it is unless another has it by now."""
        if not self._decided:
            raise BadCallError("there is no decision of this session to undo")
        self.close()
        self._open = self._take_back(*self._decided[-1])
        self._decided.pop()
        return bool(self._open)

    def close(self) -> None:
        if self._open:
            self._open.claim.close()
        self._open = None

    @abstractmethod
    def progress(self) -> dict[str, int]: ...

    @abstractmethod
    def _next(self) -> OpenSite[Site] | None:
        """The first that is neither decided nor open elsewhere."""

    @abstractmethod
    def _take_back(self, number: int, site: Site) -> OpenSite[Site] | None: ...

    @abstractmethod
    def _log_look(self, site: Site, asked: str, pictures: str) -> None: ...

    @abstractmethod
    def _log_decision(self, site: Site, verdict: str, reason: str) -> int:
        """Returns its number."""

    @property
    def _current(self) -> OpenSite[Site]:
        if not self._open:
            raise BadCallError("no site is open; call next_site first")
        return self._open
