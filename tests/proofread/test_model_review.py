"""Models that review: their trust, a solver's run, and an agent's tools. Every model here is a stand-in."""

import asyncio
import base64
import io
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from mcp import Client, StdioServerParameters
from PIL import Image
from reviewing import NO, YES, answer, handed, review
from standins.models import Models
from support import (
    COMMAND,
    EM,
    HEAD,
    PRICE,
    TISSUE,
    cli,
    kill_when,
    model,
    proofreading_study,
    rows,
    solver,
    start,
    write_study,
)

from connectomebench.core.errors import BadInputError
from connectomebench.core.records import Dataset
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.proofread.decisions.model_log import LOOK, ModelAction, ModelLog
from connectomebench.proofread.decisions.trust import KnownAnswer, trust_of
from connectomebench.proofread.decisions.votes import Decision, Decisions
from connectomebench.proofread.export.handover import handovers
from connectomebench.proofread.job import ProofreadJob
from connectomebench.proofread.review.model_queue import ModelQueue
from connectomebench.sources import load_study

TARGET = """
[[datasets]]
name = "rest"
source = "volumes"
species = "mouse"
synthetic = true
automatic = "rest.npz:automatic"
proofread = "rest.npz:truth"
image = "rest-em.npy"
items = false
axes = "zyx"
voxel_nm = { x = 32, y = 32, z = 40 }

[proofread]
train_on = ["tissue"]
datasets = ["rest"]
"""


def study(lab, *solvers):
    return write_study(lab, HEAD + TISSUE + EM + "items = false\n" + TARGET + "".join(solvers))


@pytest.fixture(scope="session")
def lab_once(phantom, scrap, once):
    def rank(folder):
        folder.mkdir()
        shutil.copy(phantom / "tissue.npz", folder)
        # Noise, so that the EM is there to be shown and leaves the scorer some doubt.
        with np.load(phantom / "tissue.npz") as train, np.load(scrap / "tissue.npz") as rest:
            for name, truth in (("em", train["proofread"]), ("rest-em", rest["proofread"])):
                noise = np.random.default_rng(0).integers(0, 60, truth.shape)
                np.save(folder / name, (noise + 150 * (truth > 0)).astype(np.uint8))
            ids = np.where(rest["automatic"] > 0, rest["automatic"].astype(np.uint64) + np.uint64(2**63), 0)
            np.savez_compressed(folder / "rest.npz", automatic=ids, truth=rest["proofread"])
        cli("step", study(folder), "--out", folder, "--name", "proofread")

    return once("model-review", rank)


@pytest.fixture
def lab(lab_once, tmp_path):
    return shutil.copytree(lab_once, tmp_path / "lab")


def workspace_of(lab):
    return Workspace(load_study(lab / "study.toml"), lab)


def result_of(lab):
    (handover,) = handovers(workspace := workspace_of(lab), ProofreadJob(workspace).finished())
    return handover.write()


def true_answers(result):
    """By each site's volume and pair."""
    controls, own = result.ranked.controls.edits, result.ranked.truths.by_box[0].are_one(list(result.edits.pair))
    known = {(site.volume, site.pair): site.is_one for site in controls.itertuples()}
    return known | {(result.outcome.volume, pair): is_one for pair, is_one in own.items()}


def play(lab, name, says):
    """The model decides its whole queue, and all controls. `says` gets the truth."""
    truth = true_answers(result_of(lab))
    ModelLog(workspace_of(lab)).add(
        ModelAction("rest", *pair, YES if says(is_one) else NO, name, "2027-01-01", volume)
        for (volume, pair), is_one in truth.items()
    )
    return result_of(lab)


def known_answers(wins, losses):
    """Against the scorer. As many again on which both are right keep both constants behind."""
    won = [KnownAnswer(n % 2 == 0, n % 2 == 1, n % 2 == 0) for n in range(wins)]
    agreed = [KnownAnswer(*[n % 2 == 0] * 3) for n in range(100)]
    return won + [KnownAnswer(True, False, False)] * losses + agreed


@pytest.mark.parametrize(("wins", "losses"), [(9, 0), (22, 5)])
def test_trust_takes_the_wins_that_the_docs_say(wins, losses):
    assert trust_of(known_answers(wins, losses)).is_earned
    assert not trust_of(known_answers(wins - 1, losses)).is_earned


@pytest.mark.parametrize("yes_share", [0, 0.5, 0.8, 1])
def test_no_coin_or_constant_earns_trust_beside_a_scorer_that_is_always_wrong(yes_share):
    random, passed = np.random.default_rng(0), 0
    for _ in range(40):
        truths, said = (random.random(200) < 0.6).tolist(), (random.random(200) < yes_share).tolist()
        answers = [KnownAnswer(own, not truth, truth) for own, truth in zip(said, truths, strict=True)]
        passed += any(trust_of(answers[:count]).is_earned for count in range(10, 201, 10))
    assert passed == 0


@pytest.mark.slow
def test_only_a_model_that_beats_the_scorer_changes_the_mapping_and_a_person_outranks_it(ranked):
    lab = ranked
    cli("step", proofreading_study(lab, rest='proofread = "rest.npz:truth"\n'), "--out", lab, "--name", "proofread")
    before, random = result_of(lab), np.random.default_rng(0)
    assert before.joins.accepted.any()
    queue = play(lab, "no", lambda _: False).queue
    assert queue.accepted.is_monotonic_decreasing and not before.queue.accepted.is_monotonic_decreasing
    assert set(queue.pair) == set(before.queue.pair)
    play(lab, "yes", lambda _: True)
    after = play(lab, "coin", lambda _: random.random() < 0.5)
    assert after.mapping == before.mapping and not any(trust.is_earned for trust in after.trust.values())
    assert {row["applied"].lower() for row in handed(lab, "model-decisions")} == {"false"}

    after = play(lab, "perfect", lambda truth: truth)
    assert after.trust["perfect"].is_earned and after.check.answered == 0 and not handed(lab, "decisions")
    truth = after.ranked.truths.by_box[0]
    assert truth.variation(after.neurons) < truth.variation(before.neurons)
    joined = next(
        pair for pair, is_one in after.trusted_verdicts.items() if is_one and not before.neurons.are_one(pair)
    )
    assert after.neurons.are_one(joined)
    Decisions(workspace_of(lab)).add(Decision("rest", *joined, NO, "perfect", "2026-01-01", after.outcome.volume))
    assert not result_of(lab).neurons.are_one(joined)


@pytest.mark.slow
def test_peoples_decisions_are_known_sites_and_no_models_answer_moves_its_queue(lab):
    sites = ModelQueue(before := result_of(lab), ["rest"]).sites
    assert 0.3 < (sites.dataset[:100] == "tissue").mean() < 0.7
    assert list(ModelQueue(play(lab, "perfect", lambda truth: truth), ["rest"]).sites.pair) == list(sites.pair)
    known, pair = result_of(lab).trust["perfect"].known, next(iter(result_of(lab).trusted_verdicts))
    Decisions(workspace_of(lab)).add(Decision("rest", *pair, YES, "Ana", "2027-01-01", before.outcome.volume))
    assert result_of(lab).trust["perfect"].known == known + 1


def oracle(lab):
    """It knows each staged site by its last picture."""
    workspace, truth = workspace_of(lab), true_answers(result_of(lab))
    pixels = lambda png: Image.open(io.BytesIO(png)).convert("RGB").tobytes()  # noqa: E731
    known = {}
    for path in workspace.work.glob("proofread/rest/sites-*.json"):
        for item in read_record(path, Dataset).items:
            site = (item.neuron.split("\n")[1], tuple(item.edit.split("-")))
            known[pixels(workspace.slices.read(item.scenes[0].slices[-1]))] = truth.get(site)
    words = {True: "1", False: "-1", None: "unsure"}
    return lambda text, pngs: f"<answer>{words[known[pixels(pngs[-1])]]}</answer>"


@pytest.mark.slow
@pytest.mark.page
def test_a_solver_reviews_and_a_killed_run_resumes_within_its_budget(lab, capsys):
    before, flags = result_of(lab).mapping, ("--out", lab, "--limit", 12, "--workers", 1)
    cli("review", study(lab, solver("constant")), "--solver", "constant", *flags)
    assert result_of(lab).mapping == before and {row["decision"] for row in handed(lab, "model-decisions")} == {"yes"}

    right, asked, is_killed = oracle(lab), [], threading.Event()

    def reply(text, pngs):
        asked.append(text)
        if len(asked) == 6:
            is_killed.wait()
        return right(text, pngs)

    with Models(reply) as server:
        path = study(lab, model("openai", server, price=PRICE, concurrency=1, max_tokens=400))
        cli("review", path, "--solver", "seer", *flags)
        assert not asked  # It has no budget.
        kill_when(lambda: len(asked) == 6, start("review", path, "--solver", "seer", *flags, BUDGET_USD=1))
        is_killed.set()
        assert (lab / "work/tiny/budget.json").exists()
        for _ in range(2):
            cli("review", path, "--solver", "seer", *flags, "--budget-usd", 1)
    assert len(asked) == 13 and "unsure" in asked[0] and server.dollars(PRICE) < 1
    assert sum(made.reviewer == "seer" for made in ModelLog(workspace_of(lab)).decisions()) == 12

    curve = [row for row in rows(lab / "results/tiny/proofread/review-curves.csv") if row["reviewer"] == "seer"]
    assert all(row["vi"] == row["perfect_vi"] for row in curve) and float(curve[-1]["vi"]) < float(curve[0]["vi"])
    assert float(curve[-1]["dollars"]) > 0 and "model-labelled" in curve[0]["note"]
    scores = {row["reviewer"]: row for row in rows(lab / "results/tiny/proofread/reviewers.csv")}
    assert float(scores["seer"]["accuracy"]) == 1 > float(scores["seer"]["low"])
    assert "seer on rest" in (lab / "results/tiny/report.html").read_text()
    assert "earns no trust yet" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--solver", "nobody"], "has no solver 'nobody'"), (["--limit", 3], "name one with --solver")],
)
def test_a_review_by_no_solver_is_refused(tmp_path, flags, message):
    with pytest.raises(BadInputError, match=message):
        cli("review", study(tmp_path, solver("constant")), "--out", tmp_path, *flags)


async def agent_beside_a_person(lab, person):
    """Returns the person's pairs, and all text that the tools gave."""
    arguments = ["serve", str(lab / "study.toml"), "--out", str(lab), "--reviewer", "seer"]
    pairs, texts, log = [], [], ModelLog(workspace_of(lab))

    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        texts.extend(part.text for part in result.content if part.type == "text")
        pictures = [base64.b64decode(part.data) for part in result.content if part.type == "image"]
        assert result.is_error == ("Error" in texts[-1] and not pictures)
        return [np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int) for png in pictures] or texts[-1]

    async with Client(StdioServerParameters(command=str(COMMAND), args=arguments, env=dict(os.environ))) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names == {"next_site", "look", "decide", "undo", "progress"}
        assert "call next_site first" in await call("look") and "no decision" in await call("undo")
        assert len(await call("next_site")) == 3
        for view in ({"view": "shape", "azimuth_deg": 130}, {"plane": "x", "slice": 1, "width_nm": 600}):
            (picture,) = await call("look", **view)
            orange = picture[..., 0] - picture[..., 2]
            assert (orange > 30).sum() > 200 and (orange < -30).sum() > 200
        assert "from 512 to 8192" in await call("look", width_nm=1e6)
        assert "'x', 'y' or 'z'" in await call("look", plane="../../study.toml")
        assert "'yes', 'no' or 'unsure'" in await call("decide", verdict="maybe", reason="?")
        assert "reason" in await call("decide", verdict="yes", reason=" ")
        await call("decide", verdict="no", reason="a slip")
        assert "open again" in await call("undo")
        for _ in range(8):
            await call("next_site")
            if len(pairs) < 5:
                assert (log.all()[-1].dataset, log.all()[-1].pair) != ("rest", person.edit.pair)
                pairs.append(answer(person, YES))
            await call("decide", verdict="yes", reason="=no membrane\x1b[2J")
        assert json.loads(await call("progress"))["yes"] == 8
        person.close()
        # The rest is decided by another session of this model, which leaves the last site.
        *others, last = unasked(lab, "seer")
        log.add(ModelAction(s.dataset, *s.pair, "unsure", "seer", "2027-01-01", s.volume) for s in others)
        await call("next_site")
        await call("decide", verdict="unsure", reason="the last")
        assert log.all()[-1].pair == last.pair and "No site is left" in await call("next_site")
    return pairs, texts


def unasked(lab, name):
    result = result_of(lab)
    done = {(made.volume, made.pair) for made in result.by_models if made.reviewer == name}
    return [site for site in ModelQueue(result, ["rest"]).sites.itertuples() if (site.volume, site.pair) not in done]


@pytest.mark.slow
def test_the_official_client_reviews_beside_a_person(lab, capsys):
    def both():
        with closing(review(lab)) as person:
            return asyncio.run(agent_beside_a_person(lab, person))

    with ThreadPoolExecutor(1) as thread:  # An earlier test's browser may keep an event loop in this one.
        pairs, texts = thread.submit(both).result()
    log, result = ModelLog(workspace_of(lab)), result_of(lab)
    assert [made.pair for made in result.decisions] == pairs and len(pairs) == 5
    sites = [(made.volume, made.pair) for made in log.decisions()]
    assert len(set(sites)) == len(sites) and not unasked(lab, "seer")
    looks = [action for action in log.all() if action.verdict == LOOK]
    assert {look.dataset for look in looks} == {"rest", "tissue"}
    assert len({text for text in texts if text.startswith("Are blue")}) == 1  # The same words for a control.
    assert not any(word in text for text in texts for word in (str(lab), "tissue", "92233720"))
    cli("show", lab / "study.toml", "--out", lab, "--item", "-".join(looks[0].pair))
    shown = capsys.readouterr().out
    assert "Decided no (undone)" in shown and '"azimuth_deg": 130' in shown and "\x1b[2J" not in shown
    assert all((lab / "work/tiny" / path).exists() and path in shown for path in looks[0].pictures.splitlines())
