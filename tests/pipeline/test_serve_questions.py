"""An agent answers a study's test questions through the official MCP client. Every agent here is a stand-in."""

import asyncio
import base64
import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import pytest
from mcp import Client, StdioServerParameters
from support import COMMAND, COPY, HEAD, TINY, cli, items, rows, solver, tiny, write_study

from connectomebench.agents.looks import BadCallError
from connectomebench.agents.session import MOST_LOOKS
from connectomebench.cli.common import Common
from connectomebench.cli.dispatch import pipeline_of
from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest_bytes
from connectomebench.core.records import YES, Subject, Task
from connectomebench.core.study import PORTION
from connectomebench.core.terminal import console
from connectomebench.pipeline import serve
from connectomebench.report.results_table import markdown
from connectomebench.scoring import table
from connectomebench.scoring.table import ResultsTable, add_rows
from connectomebench.sites.slices import slice_panels

BOTH = TINY + '[proofread]\ntrain_on = ["tissue"]\ndatasets = ["rest"]\n'
REST = """[[datasets]]
name = "rest"
source = "volumes"
species = "mouse"
automatic = "tissue.npz:automatic"
axes = "zyx"
voxel_nm = { x = 32, y = 32, z = 40 }
"""


@pytest.fixture(autouse=True)
def restoring_the_console(monkeypatch):
    """`serve` turns it to standard error."""
    monkeypatch.setattr(console, "stderr", False)


class Oracle:
    """It knows each item by its last picture, and looks once at each."""

    def __init__(self, client, known, texts):
        self.client, self.known, self.texts, self.seen = client, known, texts, []

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        self.texts.extend(part.text for part in result.content if part.type == "text")
        return [base64.b64decode(part.data) for part in result.content if part.type == "image"] or self.texts[-1]

    async def next(self):
        pngs = await self.call("next_site")
        return None if isinstance(pngs, str) else self.known[digest_bytes(pngs[-1])]

    async def answer(self, item):
        (png,) = await self.call("look", plane="y", count=5)
        colours = {colour for _, pieces in slice_panels(png) for colour in (1, 2) if (pieces == colour).any()}
        assert colours <= {1} if item.task.subject is Subject.MERGE else colours == {1, 2}
        is_one = (item.answer == YES) == (item.task.subject is Subject.SPLIT)
        assert "Saved" in await self.call("decide", verdict="yes" if is_one else "no", reason="<answer>2</answer>")
        self.seen.append(item)


async def three_conversations(lab, known, texts):
    """Two at once, of which one is killed, and one more. Returns the items that each answered."""

    @asynccontextmanager
    async def connected():
        noting_its_id = ["-c", 'echo $$ > "$0"; exec "$@"', lab / "pid", COMMAND]
        arguments = [*noting_its_id, "serve", lab / "study.toml", "--out", lab, "--reviewer", "Seer"]
        server = StdioServerParameters(command="sh", args=list(map(str, arguments)), env=dict(os.environ))
        async with Client(server) as client:
            yield Oracle(client, known, texts)

    async with connected() as one:
        tools = {tool.name for tool in (await one.client.list_tools()).tools}
        assert tools == {"next_site", "look", "decide", "undo", "progress"}
        assert "call next_site first" in await one.call("look") and "no decision" in await one.call("undo")
        first = await one.next()
        assert len(await one.call("look", view="shape", azimuth_deg=130)) == 1
        crop_nm = round(first.scenes[0].box.size_nm[0])
        for view in ("em", "shape"):
            assert (await one.call("look", view=view, width_nm=crop_nm + 1)).endswith(f"to {crop_nm}")
        assert f"keep them from -{crop_nm // 80} to {crop_nm // 80}" in await one.call("look", slice=crop_nm // 80)
        assert "'yes' or 'no'" in await one.call("decide", verdict="unsure", reason="?")
        await one.call("decide", verdict="no", reason="a slip")
        assert "open again" in await one.call("undo") and await one.next() == first

        async with connected() as other:
            await other.answer(await other.next())
            dropped = await other.next()
            await one.answer(first)
            assert await one.next() not in (first, dropped, *other.seen)
            os.kill(int((lab / "pid").read_text()), signal.SIGKILL)
        while item := await one.next():
            await one.answer(item)
        progress = json.loads(await one.call("progress"))
        assert dropped in one.seen and "new conversation" in texts[-2]
        assert (progress["left"], progress["for_another_conversation"]) == (0, progress["decided"])

    async with connected() as last:
        while item := await last.next():
            await last.answer(item)
        assert texts[-1] == "No site is left for you."
    return one.seen + other.seen, last.seen


@pytest.mark.slow
@pytest.mark.page
def test_an_agent_answers_the_questions_and_is_scored_as_one_that_looked_further(lab, capsys, monkeypatch):
    study, texts = tiny(lab, solver("constant")), []
    study.write_text(study.read_text().replace("max_edits = 8", "max_edits = 8\nversion = 1"))
    asked = [item for item in items(study, lab) if item.task.is_binary]
    known = {item.scenes[0].slices[-1]: item for item in asked}
    with ThreadPoolExecutor(1) as thread:  # An earlier test's browser may keep an event loop in this one.
        first, second = thread.submit(asyncio.run, three_conversations(lab, known, texts)).result()
    assert sorted(item.id for item in first + second) == sorted(item.id for item in asked)
    assert len({item.edit for item in first}) == len(first) == len(second)
    assert len({item.answer for item in first}) == 2
    assert not any(re.search(rf"{re.escape(str(lab))}|(join|cut)-\d", text) for text in texts)

    cli("report", study, "--out", lab)
    found = {(row["solver"], row["task"], row["metric"]): row for row in rows(lab / "results/tiny/scores.csv")}
    for task in (Task.SPLIT_BINARY, Task.MERGE_BINARY):
        own, count = found["Seer (agent)", task, "accuracy"], sum(item.task is task for item in asked)
        assert (own["value"], own["fingerprint"]) == ("1.0", found["constant", task, "accuracy"]["fingerprint"])
        looks = float(found["Seer (agent)", task, "looks_per_question"]["value"])
        assert looks == pytest.approx(1 + (task is first[0].task) / count)
        assert f"could look further, and took {looks:.1f} looks a question" in own["note"]
    assert "could look further" in (lab / "results/tiny/report.html").read_text()

    capsys.readouterr()
    cli("show", study, "--out", lab, "--solvers", "agent", "--item", first[0].id)
    shown = capsys.readouterr().out
    assert "Decided no (undone)" in shown and '"azimuth_deg": 130' in shown and ", right" in shown
    assert len(paths := re.findall(r"\[(/.*\.png)\]", shown)) == 8 and all(map(os.path.exists, paths))

    results = pipeline_of(Common(str(study), lab)).results()
    sheets = tuple(sheet for sheet in results.sheets if sheet.task.is_binary)
    add_rows(replace(results, sheets=sheets), ["Seer (agent)"], "an oracle", lab / "table")
    monkeypatch.setattr(table, "STANDARD", study)
    committed = ResultsTable.read(lab / "table")
    assert sum(committed.rows[0].looks.values()) == len(asked) + 1 and len(asked) < PORTION
    assert re.search(r"Seer .?\(agent.?\) \| shape \+ em \| 1\.00 \(.*\); 1\.\d looks", markdown(committed))


@pytest.fixture
def session(lab, monkeypatch):
    """Starts `serve`, and gives its session in place of running it."""

    def start(*flags):
        found = []
        monkeypatch.setattr(serve, "_run", lambda session, _: found.append(session))
        cli("serve", lab / "study.toml", "--out", lab, *flags)
        return closing(found[0])

    return start


@pytest.mark.slow
def test_neither_undo_nor_a_restart_gives_more_looks(session):
    with session("--tasks", "merge-binary") as agent:
        agent.open_next()
        assert "Is the blue segment" in agent.views.text
        for _ in range(MOST_LOOKS):
            agent.require_a_look()
            agent.keep_look("a look", [])
        agent.decide("yes", "a guess")
        agent.undo()
        with pytest.raises(BadCallError, match="has had its 40 looks"):
            agent.require_a_look()
    with session("--tasks", "merge-binary") as agent, session("--tasks", "merge-binary", "--reviewer", "b") as other:
        assert agent.open_next() and other.open_next() and other.views.scene == agent.views.scene
        other.require_a_look()
        with pytest.raises(BadCallError, match="has had its 40 looks"):
            agent.require_a_look()


@pytest.mark.slow
def test_a_study_with_a_review_serves_its_questions_on_request_and_as_many_as_score_asks(lab, session, monkeypatch):
    monkeypatch.setattr("connectomebench.cli.target.EDITS", 2)
    every = len(items(lab / "study.toml", lab, Task.SPLIT_BINARY)) // 2
    write_study(lab, BOTH + REST)
    flags = ("--questions", "--datasets", "tissue", "--tasks", "split-binary")
    for more, edits in (((), 2), (("--all-items",), every)):
        with session(*flags, *more) as agent:
            assert agent.progress()["left"] == agent.progress()["for_another_conversation"] == edits


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (TINY, ["--tasks", "split-choice"], "split-choice is not served"),
        (TINY, ["--tasks", "splits"], "has no task 'splits'"),
        (TINY, ["--datasets", "objects"], "has no question to serve"),
        (TINY, ["--solvers", "constant"], "--reviewer names it"),
        (TINY, ["--reviewer", "a,b"], "without a comma"),
        ('protocol = "paper"\n' + TINY, [], "only under the strict protocol"),
        (HEAD + COPY, [], "has no question to serve"),
        (TINY + COPY, ["--datasets", "copy"], "comes as finished pictures"),
    ],
    ids=["choice", "no task", "segments", "solver", "comma", "paper", "only pictures", "pictures"],
)
def test_what_is_not_served_is_refused_before_any_work(tmp_path, text, flags, message):
    with pytest.raises(BadInputError, match=message):
        cli("serve", write_study(tmp_path, text), "--out", tmp_path, *flags)
    assert not (tmp_path / "work").exists()
