"""An agent's session as five tools of the Model Context Protocol.

They are coroutines, so that they run one at a time on the one thread that has the OpenGL context.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from connectomebench.agents.log import FIRST_LOOK
from connectomebench.agents.looks import BadCallError
from connectomebench.agents.session import Session
from connectomebench.core.errors import BenchError
from connectomebench.core.terminal import complain

MOST_REASON = 2000


def tool_server(session: Session[Any], instructions: str) -> MCPServer:
    server = MCPServer("connectomebench", instructions=instructions, log_level="WARNING")

    @server.tool(structured_output=False)
    async def next_site() -> list[str | Image]:
        """Shows the next site: is what is coloured one neuron? It stays open until it is decided."""
        with _as_tool_errors():
            if not session.open_next():
                return [session.ending]
            pngs = session.views.first()
            session.keep_look(FIRST_LOOK, pngs)
            return [session.views.text, *(Image(data=png, format="png") for png in pngs)]

    @server.tool(structured_output=False)
    async def look(
        view: Annotated[Literal["em", "shape"], Field(description="Slices of the EM, or the shapes in 3-D.")] = "em",
        width_nm: Annotated[float | None, Field(gt=0, description="The zoom: how much the picture spans.")] = None,
        plane: Annotated[Literal["x", "y", "z"], Field(description="For em: the axis that the slices cross.")] = "z",
        slice: Annotated[int, Field(ge=-100, le=100, description="For em: the middle one; 0 is the centre.")] = 0,
        count: Annotated[int, Field(ge=1, le=5, description="For em: how many parallel slices.")] = 3,
        step: Annotated[int, Field(ge=1, le=20, description="For em: slices from one panel to the next.")] = 1,
        azimuth_deg: Annotated[float, Field(ge=-360, le=360, description="For shape: 0 looks along x, 90 y.")] = 45,
        elevation_deg: Annotated[float, Field(ge=-90, le=90, description="For shape: 90 looks along z.")] = 30,
    ) -> Image:
        """One more picture of the open site, around its centre. EM is tinted above, and plain below."""
        with _as_tool_errors():
            session.require_a_look()
            if view == "shape":
                asked: dict[str, object] = {"azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
                png = session.views.shapes(width_nm, [(azimuth_deg, elevation_deg)])
            else:
                asked = {"plane": plane, "slice": slice, "count": count, "step": step}
                offsets = [slice + step * (number - count // 2) for number in range(count)]
                png = session.views.slices(width_nm, "xyz".index(plane), offsets)
            session.keep_look(json.dumps({"view": view, "width_nm": width_nm} | asked), [png])
        return Image(data=png, format="png")

    @server.tool(structured_output=False)
    async def decide(
        verdict: Annotated[Literal[session.verdicts], Field(description="yes: one neuron. no: two.")],  # type: ignore[name-defined]
        reason: Annotated[str, Field(pattern=r"\S", max_length=MOST_REASON, description="What you saw.")],
    ) -> str:
        """Decides the open site, and closes it."""
        with _as_tool_errors():
            session.decide(verdict, reason)
        return "Saved. Call next_site."

    @server.tool(structured_output=False)
    async def undo() -> str:
        """Takes back your last decision, and opens its site again."""
        with _as_tool_errors():
            return "Undone. Its site is open again." if session.undo() else "Undone. Call next_site."

    @server.tool()
    async def progress() -> dict[str, int]:
        """How many sites are decided under your name, in any session and each way, and how many are left."""
        with _as_tool_errors():
            return session.progress()

    return server


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    """Only a mistake of the agent's is told in full. Other messages name files and datasets, so they go to the log."""
    try:
        yield
    except BadCallError as error:
        raise ToolError(str(error)) from None
    except (BenchError, OSError, sqlite3.OperationalError) as error:
        complain(str(error))
        raise ToolError("the server could not read or save its data, and its log says why. Try again later") from None
