"""Plays a reviewer of the tiny study: on its queue, or in a browser."""

from playwright.sync_api import expect
from support import rows

from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.export.handover import handovers
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.proofread.review.queue import Review
from connectomebench.sources import load_study

expect.set_options(timeout=60_000)

LOADED = "() => viewer.layerManager.managedLayers.length > 2 && viewer.isReady()"
QUESTION = "Are blue and orange one neuron?"


YES, NO, UNSURE = Verdict


def review(lab, name="Ana", segment=""):
    workspace = Workspace(load_study(lab / "study.toml"), lab)
    (handover,) = handovers(workspace, ProofreadJob(workspace).finished())
    return Review(handover, name, ["rest"], volumes_of(workspace, "rest").layout.region, segment)


def answer(queue, verdict):
    pair = queue.edit.pair
    queue.decide(verdict)
    queue.move_on()
    return pair


def handed(lab, name):
    return rows(lab / f"results/tiny/proofread/rest/{name}.csv")


def await_text(tab, text):
    expect(tab.locator("body")).to_contain_text(text)


def await_picture(tab, text):
    await_text(tab, text)
    tab.wait_for_function(LOADED)


def press(tab, key, text):
    tab.keyboard.press(key)
    await_picture(tab, text)


def groups(ids, labels):
    return {frozenset(int(one) for one, own in zip(ids, labels, strict=True) if own == label) for label in labels}


def assignment(folder):
    import tensorstore

    spec = {"driver": "n5", "kvstore": f"file://{folder}/fragment-segment-assignment"}
    return dict(tensorstore.open(spec).result().read().result().tolist())
