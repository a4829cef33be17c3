"""The review, in a real browser."""

import errno
import io
import re
import sqlite3
from functools import partial
from threading import Event, Thread
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from reviewing import LOADED, QUESTION, await_picture, await_text, press
from standins import volumes as write
from standins.server import DROP, Response
from support import HEAD, cli, proofreading_study, rows, start, wait_until, write_study

from connectomebench.core.workspace import Workspace
from connectomebench.proofread.job import volumes_of
from connectomebench.proofread.review import viewer
from connectomebench.proofread.review.page import Page, serving
from connectomebench.proofread.review.voxels import picture_of
from connectomebench.sources import load_study


def shown(tab):
    return re.search(r"(?:Rank \d+|New|Check): (\d+) and (\d+)", tab.inner_text("body")).groups()


def zoom(tab):
    return tab.evaluate("[viewer.crossSectionScale.value, viewer.projectionScale.value]")


@pytest.mark.slow
def test_keys_decide_and_undo_and_a_kill_loses_nothing(ranked, launch, tab):
    def handed(name):
        return rows(ranked / f"results/tiny/proofread/rest/{name}.csv")

    study = proofreading_study(ranked, rest='image = "rest.npz:em"')
    cli("proofread", study, "--out", ranked)
    review = partial(launch, "review", study, "--out", ranked, "--reviewer")
    process, url = review("İrem", "--port", 0)
    tab.goto(url)
    await_picture(tab, QUESTION)
    first, layers = shown(tab), tab.evaluate("viewer.state.toJSON().layers")
    assert {layer["name"]: set(layer.get("segments", ())) for layer in layers}["pieces"] == set(first)
    assert layers[0]["type"] == "image"
    tab.evaluate("viewer.crossSectionScale.value = 0.125; viewer.projectionScale.value = 50")
    hit = partial(press, tab)
    hit("n", "(0 yes, 1 no, 0 unsure)")
    second = shown(tab)
    hit("d", "(0 yes, 1 no, 1 unsure)")
    hit("u", "(0 yes, 1 no, 0 unsure)")
    assert shown(tab) == second != first
    hit("y", "(1 yes, 1 no, 0 unsure)")
    third = shown(tab)
    wait_until(lambda: len(handed("decisions")) == 2, process)
    sources = "JSON.stringify(viewer.state.toJSON().layers[0].source)"
    before = tab.evaluate(sources)
    process.kill()
    process.wait()

    process, again = review("İrem", "--port", urlsplit(url).port)
    tab.wait_for_function(f"before => ({LOADED})() && {sources} !== before", arg=before)  # With no reload.
    assert again == url and shown(tab) == third and zoom(tab) == [0.125, 50]
    hit("d", "(1 yes, 1 no, 1 unsure)")
    process.terminate()  # As Ctrl-C, which a test in the background would ignore.
    assert process.wait(60) == 0
    assert [(row["decision"], row["reviewer"]) for row in handed("decisions")] == [
        (verdict, "İrem") for verdict in ("no", "yes", "unsure")
    ]
    neuron = {row["segment_id"]: row["neuron_id"] for row in handed("mapping")}
    assert neuron[first[0]] != neuron[first[1]] and neuron[second[0]] == neuron[second[1]]


@pytest.mark.slow
def test_two_reviewers_who_start_together_get_joins_of_their_own(ranked, browser, tab):
    study = proofreading_study(ranked, 'train_on = ["tissue"]\nprecision = 0.9')  # So both find a ranking to do.
    processes = [start("review", study, "--out", ranked, "--port", 0, "--reviewer", name) for name in ("Ana", "Bo")]
    tabs, seen = [tab, browser.new_page(viewport={"width": 900, "height": 600})], []
    try:
        for process, own in zip(processes, tabs, strict=True):
            own.goto(next(found[0] for line in process.stdout if (found := re.search(r"http://\S+/v/\S+", line))))
            await_picture(own, QUESTION)
        for count, own in enumerate(tabs * 2, 1):
            assert shown(tabs[0]) != shown(tabs[1])
            seen.append(shown(own))
            press(own, "y", f"({count} yes, 0 no, 0 unsure)")
        wait_until(lambda: len(rows(ranked / "results/tiny/proofread/rest/decisions.csv")) == 4)
    finally:
        tabs[1].close()
        for process in processes:
            process.kill()
            process.communicate()
    decided = rows(ranked / "results/tiny/proofread/rest/decisions.csv")
    assert len(set(seen)) == 4 and [row["reviewer"] for row in decided] == ["Ana", "Bo"] * 2


class Queue:
    """A `Review` of one voxel after another, each beside the same slab. Its steps fail as `errors` says."""

    reviewer, length = "Ana", 4

    def __init__(self):
        self.verdicts, self.errors, self.written, self.at = [], {}, 0, 0

    @property
    def edit(self):
        ends = {"x_a": 19, "x_b": 20, "y_a": 20, "y_b": 20, "z_a": 8 + 200 * self.at, "z_b": 8 + 200 * self.at}
        return SimpleNamespace(segment_a=1, segment_b=2 + self.at, **ends) if self.at < self.length else None

    @property
    def pieces(self):
        return {"1"}, {str(2 + self.at)}

    @property
    def status(self):
        return [f"At join {self.at}."]

    def decide(self, verdict):
        self._try("decide")
        self.verdicts.append(verdict)

    def undo(self):
        self.verdicts.pop()

    def move_on(self):
        self._try("move_on")
        self.at = len(self.verdicts)

    def refresh(self):
        return False

    def write(self):
        self._try("write")
        self.written = len(self.verdicts)

    def _try(self, step):
        if error := self.errors.get(step):
            raise error


def workspace_in(folder, keys='automatic = "a.npy"'):
    entry = f'[[datasets]]\nname = "v"\nsource = "volumes"\nspecies = "fly"\n{keys}'
    return Workspace(load_study(write_study(folder, HEAD + entry)), folder)


@pytest.fixture
def queue(tmp_path, server, tab, monkeypatch):
    """Open in the tab. Its volumes are on the server, and no two joins share a chunk."""
    monkeypatch.setattr(viewer, "TICK_S", 0.1)
    labels, queue = np.zeros((620, 40, 40), np.uint32), Queue()
    labels[:, :, :20], labels[8::200, 20, 20] = 1, (2, 3, 4, 5)
    write.zarr_2(tmp_path / "a", labels, (40, 40, 40))
    write.zarr_2(tmp_path / "em", np.where(labels == 1, 40, 20).astype(np.uint8), (40, 40, 40))
    keys = f'automatic = "{server.url}/a.zarr/volumes/labels"\nimage = "{server.url}/em.zarr/volumes/labels"'
    workspace = workspace_in(tmp_path, keys)
    with serving(0):
        page = Page(workspace, "test")
        shower = viewer.Viewer(queue, volumes_of(workspace, "v").layout, page, tmp_path)
        (thread := Thread(target=shower.run, args=[queue.write])).start()
        try:
            tab.goto(page.url)
            await_picture(tab, "At join 0.")
            yield queue
        finally:
            shower.close()
            thread.join()


@pytest.mark.slow
def test_one_press_is_one_decision_on_a_picture_that_was_drawn(queue, tab):
    def hold(key, text):
        tab.keyboard.down(key)
        await_picture(tab, text)
        for _ in range(5):
            tab.keyboard.down(key)
        tab.keyboard.up(key)

    hold("n", "At join 1.")
    held = []
    tab.route("**/neuroglancer/info/**", lambda route: held.append(route))
    tab.keyboard.press("Shift+Y")
    await_text(tab, "At join 2.")
    tab.keyboard.press("n")  # The page has the join, and none of its voxels.
    tab.unroute_all()
    tab.wait_for_function(LOADED)
    # Caps Lock on a German keyboard, and a Russian one's key at that place. Each is pressed twice in haste.
    for key, code in (("Y", "KeyZ"), ("\u043d", "KeyY")):
        event = f"viewer.element.dispatchEvent(new KeyboardEvent('keydown', {{key: '{key}', code: '{code}'}}))"
        tab.evaluate(f"{event}; {event}")
        await_picture(tab, "At join 3.")
        assert held and queue.verdicts == ["no", "yes", "yes"]
        hold("u", "At join 2.")
    tab.keyboard.press("Control+y")
    press(tab, "d", "At join 3.")
    tab.keyboard.press("n")
    await_text(tab, "At join 4.")
    assert QUESTION not in tab.inner_text("body") and queue.verdicts == ["no", "yes", "unsure", "no"]
    tab.keyboard.press("u")
    wait_until(lambda: queue.at == 3)


@pytest.mark.slow
def test_a_server_that_fails_gets_a_message_and_a_retry_and_no_verdict(queue, server, tab, monkeypatch):
    def fail(response, cause, path="/"):
        server.intercept = lambda request: request.path.startswith(path) and response()
        tab.keyboard.press("y")
        await_text(tab, re.compile(f"cannot be shown: .*{cause}"))
        assert QUESTION not in tab.inner_text("body")
        tab.keyboard.press("n")

    def mend(number):
        server.intercept = lambda request: None
        await_picture(tab, QUESTION)
        assert queue.verdicts == ["yes"] * number and "blank" not in tab.inner_text("body")

    tab.evaluate("viewer.crossSectionScale.value = 0.125; viewer.projectionScale.value = 50")
    fail(lambda: Response(status=403), "em.zarr", "/em")
    mend(1)
    fail(lambda: Response(status=404), "a.zarr")
    mend(2)
    assert zoom(tab) == [0.125, 50]
    monkeypatch.setattr(viewer, "SLOW_S", 0.2)
    woken = Event()
    fail(lambda: woken.wait() and DROP, "does not answer")
    tab.keyboard.press("k")
    await_text(tab, "At join 4.")
    woken.set()
    assert queue.verdicts == ["yes"] * 3 + ["unsure"]


def test_a_blank_image_is_left_out_and_said_to_be(tmp_path):
    labels = np.arange(1, 3, dtype=np.uint32).repeat(20) * np.ones((40, 40, 1), np.uint32)
    named = write.zarr_2(tmp_path / "a", labels), write.zarr_2(tmp_path / "em", 0 * labels)
    layout = volumes_of(workspace_in(tmp_path, 'automatic = "{}"\nimage = "{}"'.format(*named)), "v").layout
    picture = picture_of(layout, Queue().edit, Queue().pieces)
    assert picture.notes == ["The image is blank here, so it is left out."]
    assert picture.state["layers"][0]["name"] == "segments" and picture.state["layers"][0]["visible"]


@pytest.mark.slow
def test_a_full_disk_gets_one_true_message(queue, tab):
    full = OSError(errno.ENOSPC, "No space left on device")
    queue.errors = {"decide": sqlite3.OperationalError("database or disk is full")}
    press(tab, "y", "NOT SAVED: database or disk is full")
    queue.errors = {"move_on": full, "write": full}
    tab.keyboard.press("n")
    await_text(tab, re.compile("decisions are saved, but the queue .* the disk that holds .* is full"))
    tab.keyboard.press("y")
    text = tab.inner_text("body")
    assert "NOT SAVED" not in text and QUESTION not in text and text.count("is full") == 1
    del queue.errors["move_on"]
    await_picture(tab, "decisions are saved, but the result files are behind")
    queue.errors = {}
    expect(tab.locator("body")).not_to_contain_text("is full")
    assert queue.verdicts == ["no"] and queue.written == 1


@pytest.mark.slow
def test_a_piece_of_one_voxel_is_seen_in_every_slice(queue, tab):
    for panel in tab.locator(".neuroglancer-rendered-data-panel").all()[:4]:
        red, green, blue = np.array(Image.open(io.BytesIO(panel.screenshot())).convert("RGB"), int).T
        is_3d = panel.locator("input[type=checkbox]").count()
        assert is_3d or np.count_nonzero((red > 1.5 * green) & (green > 3 * blue) & (red > 200)) >= 4


def test_an_address_is_kept_for_one_user_and_one_reviewer_alone(tmp_path):
    def token(reviewer):
        return Page(workspace, "review", reviewer).url.split("/")[-2]

    workspace = workspace_in(tmp_path)
    with serving(0):
        first = token("Ana")
        (file,) = workspace.scratch().iterdir()
        assert len(first) >= 32 and first in file.read_text() and file.stat().st_mode & 0o777 == 0o600
        assert token("Ana") == first != token("Bo")
        file.chmod(0o644)
        assert token("Ana") != first
