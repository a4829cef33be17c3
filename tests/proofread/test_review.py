"""The review, in a real browser."""

import re
from functools import partial

import pytest
from playwright.sync_api import expect
from support import cli, proofreading_study, rows, start, wait_until

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

LOADED = """() => viewer.layerManager.managedLayers.length > 2 && viewer.isReady()"""


@pytest.fixture
def review(ranked, browser):
    study, started, asked = proofreading_study(ranked, rest='image = "rest.npz:em"'), [], []
    cli("proofread", study, "--out", ranked)

    def opened(name):
        started.append(process := start("review", study, "--out", ranked, "--port", 0, "--reviewer", name))
        url = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        page = browser.new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        page.wait_for_function(LOADED, timeout=120_000)
        return process, page

    yield opened
    for process in started:
        process.kill()
        process.communicate()
    assert all(url.removeprefix("blob:").startswith(("http://127.0.0.1:", "data:")) for url in asked)


def shown(page):
    return re.search(r"Rank \d+: (\d+) and (\d+)", page.inner_text("body")).groups()


def press(page, key, progress):
    page.keyboard.press(key)
    expect(page.locator("body")).to_contain_text(progress)
    page.wait_for_function(LOADED)


def test_keys_decide_and_undo_and_a_kill_loses_nothing(review, ranked):
    def handed(name):
        return rows(ranked / f"results/tiny/proofread/rest/{name}.csv")

    process, page = review("İrem")
    first, layers = shown(page), page.evaluate("viewer.state.toJSON().layers")
    assert {layer["name"]: set(layer.get("segments", ())) for layer in layers}["pieces"] == set(first)
    assert layers[0]["type"] == "image"
    hit = partial(press, page)
    hit("n", "(0 yes, 1 no, 0 unsure)")
    second = shown(page)
    hit("d", "(0 yes, 1 no, 1 unsure)")
    hit("u", "(0 yes, 1 no, 0 unsure)")
    assert shown(page) == second != first
    hit("y", "(1 yes, 1 no, 0 unsure)")
    third = shown(page)
    wait_until(lambda: len(handed("decisions")) == 2, process)
    hit("d", "(1 yes, 1 no, 1 unsure)")
    process.kill()

    process, page = review("Bo")
    assert shown(page) == third
    page.keyboard.press("u")  # He has nothing to undo.
    process.terminate()  # As Ctrl-C, which a test in the background would ignore.
    assert process.wait(60) == 0
    assert [(row["decision"], row["reviewer"]) for row in handed("decisions")] == [
        (verdict, "İrem") for verdict in ("no", "yes", "unsure")
    ]
    neuron = {row["segment_id"]: row["neuron_id"] for row in handed("mapping")}
    assert neuron[first[0]] != neuron[first[1]] and neuron[second[0]] == neuron[second[1]]


def test_the_handed_over_state_opens_in_neuroglancer(review, ranked):
    _, page = review("Ana")
    state = (ranked / "results/tiny/proofread/rest/neuroglancer.json").read_text()
    restored = page.evaluate(
        f"() => {{ viewer.state.reset(); viewer.state.restoreState({state}); return viewer.state.toJSON() }}"
    )
    neurons, joins = restored["layers"]
    assert neurons["equivalences"] and len(joins["annotations"]) > 10
