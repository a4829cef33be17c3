"""A review as five tools of the Model Context Protocol.

They are coroutines, so that they run one at a time on the one thread that has the OpenGL context.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from connectomebench.core.errors import BenchError
from connectomebench.core.terminal import complain
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.review.agent import AgentReview
from connectomebench.proofread.review.looks import BadCallError

MOST_REASON = 2000
INSTRUCTIONS = """\
You are proofreading an automatic segmentation of a {species} brain. Each site is a place where two pieces touch, \
one blue and one orange. Decide whether they are one neuron. Call next_site, look further until you can tell, and \
then decide; and so on. Say unsure where you cannot tell: a wrong yes fuses two neurons. Some sites have a known \
answer, and your decisions change the segmentation only once you have done better on those than a classifier.

{guidance}"""
SHAPES = (
    "Are blue and orange one neuron? The first picture shows their shapes in 3-D from three sides, with the contact "
    "in the middle. Orange shows through blue, and a flat face is the end of the crop or of the volume."
)
EM = (
    "The second shows three perpendicular planes of the EM, and the third five parallel slices: tinted above, and "
    "plain below. Plain white is outside the volume."
)


def review_server(review: AgentReview, species: str, guidance: str) -> MCPServer:
    instructions = INSTRUCTIONS.format(species=species, guidance=guidance)
    server = MCPServer("connectomebench", instructions=instructions, log_level="WARNING")

    @server.tool(structured_output=False)
    async def next_site() -> list[str | Image]:
        """Shows the next site: are its blue and orange pieces one neuron? It stays open until it is decided."""
        with _as_tool_errors():
            if not review.open_next():
                return ["No site is left for you."]
            review.require_a_look()
            pngs, views = review.views.first(), review.views
            review.keep_look("next_site", pngs)
        (least, most), sides = views.widths_nm, " x ".join(f"{side:g}" for side in views.layout.voxel_nm)
        limits = f"Voxels are {sides} nm in x, y, z. A look may be {least} to {most} nm wide."
        return [" ".join([SHAPES, *[EM] * (len(pngs) > 1), limits]), *(Image(data=png, format="png") for png in pngs)]

    @server.tool(structured_output=False)
    async def look(
        view: Annotated[Literal["em", "shape"], Field(description="Slices of the EM, or the shapes in 3-D.")] = "em",
        width_nm: Annotated[float | None, Field(gt=0, description="The zoom: how much the picture spans.")] = None,
        plane: Annotated[Literal["x", "y", "z"], Field(description="For em: the axis that the slices cross.")] = "z",
        slice: Annotated[int, Field(ge=-100, le=100, description="For em: the middle one; 0 is the contact.")] = 0,
        count: Annotated[int, Field(ge=1, le=5, description="For em: how many parallel slices.")] = 3,
        step: Annotated[int, Field(ge=1, le=20, description="For em: slices from one panel to the next.")] = 1,
        azimuth_deg: Annotated[float, Field(ge=-360, le=360, description="For shape: 0 looks along x, 90 y.")] = 45,
        elevation_deg: Annotated[float, Field(ge=-90, le=90, description="For shape: 90 looks along z.")] = 30,
    ) -> Image:
        """One more picture of the open site, centred on the contact. EM is tinted above, and plain below."""
        with _as_tool_errors():
            review.require_a_look()
            if view == "shape":
                asked: dict[str, object] = {"azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
                png = review.views.shapes(width_nm, azimuth_deg, elevation_deg)
            else:
                asked = {"plane": plane, "slice": slice, "count": count, "step": step}
                offsets = [slice + step * (number - count // 2) for number in range(count)]
                png = review.views.slices(width_nm, "xyz".index(plane), offsets)
            review.keep_look(json.dumps({"view": view, "width_nm": width_nm} | asked), [png])
        return Image(data=png, format="png")

    @server.tool(structured_output=False)
    async def decide(
        verdict: Annotated[Literal["yes", "no", "unsure"], Field(description="yes: they are one neuron. no: two.")],
        reason: Annotated[str, Field(pattern=r"\S", max_length=MOST_REASON, description="What you saw.")],
    ) -> str:
        """Decides the open site, and closes it."""
        with _as_tool_errors():
            review.decide(Verdict(verdict), reason)
        try:
            review.write_now_and_then()
        except (BenchError, OSError) as error:
            complain(f"the decisions are saved, but the result files are behind: {error}")
        return "Saved. Call next_site."

    @server.tool(structured_output=False)
    async def undo() -> str:
        """Takes back your last decision, and opens its site again."""
        with _as_tool_errors():
            return "Undone. Its site is open again." if review.undo() else "Undone. Call next_site."

    @server.tool()
    async def progress() -> dict[str, int]:
        """How many sites are decided under your name, in any session and each way, and how many are left."""
        with _as_tool_errors():
            return review.progress()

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
