"""The claims, who did best, and the commands that are printed."""

import random
import shlex
from collections import Counter
from dataclasses import replace

import pytest
from standins.models import Models
from standins.published import write_copy
from support import api_study, cli, model, rows

from connectomebench.core.records import Category, Dataset, Detection, Detections, Item, Reply, Sheet, Task, Vote
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.cells import study_cells
from connectomebench.pipeline.selection import Selection
from connectomebench.pipeline.stages import Pipeline
from connectomebench.report.claims.contrasts import Lean, Topic, contrasts_of, neurd_contrasts
from connectomebench.report.claims.rows import measurements_of
from connectomebench.report.claims.statements import OURS, PAPERS, model_to_ask
from connectomebench.report.claims.status import claims_of, support_of
from connectomebench.report.findings import em_sentences
from connectomebench.report.leaders import leaders, who_did_best
from connectomebench.report.pairs import lead
from connectomebench.report.paper.comparison import compare
from connectomebench.report.scored import Scored
from connectomebench.report.waiting import command_for, for_others
from connectomebench.scoring.results import Results
from connectomebench.sources import load_study

PAPER, N = load_study("paper"), 100
TASKS = (Task.SPLIT_BINARY, Task.MERGE_BINARY)
ITEMS = {
    task: [Item(f"{task} {n}", task, (None,), ("1", "-1")[n % 2], str(n), str(n)) for n in range(N)] for task in TASKS
}
MICRONS = Dataset("microns", "mouse", "", items=tuple(item for own in ITEMS.values() for item in own))
GPT = {"kind": "openai", "model": "gpt-4o", "votes": 10}
OTHER_MODEL = GPT | {"model": "another"}
SUPPORTED = "open; the paper's own numbers support it"


def sheet(right, name="gpt-4o", prompt="description", task=Task.SPLIT_BINARY, settings=GPT, done=N, **changes):
    """It is right on the first items, so that two sheets disagree on as few as can be."""
    votes = tuple(
        Vote(item.id, False, 0, Reply.answering(item.answer if n < right else str(-int(item.answer))))
        for n, item in enumerate(ITEMS[task][:done])
    )
    return replace(
        Sheet("microns", task, name, prompt, votes, N, settings=settings, category=Category.LANGUAGE_MODEL), **changes
    )


def other(right, name, **changes):
    return sheet(right, name, "none", settings={"kind": name}, **{"category": Category.OTHER} | changes)


def scored(*sheets, dataset=MICRONS, study=PAPER, detections=None):
    return Scored.of(Results(study, (dataset,), sheets, detections))


def claim(topic, out, *studies):
    contrasts = []
    for study in studies:
        comparison = compare(study, Workspace(study.study, out))
        contrasts += contrasts_of(list(measurements_of(study, comparison)))
        contrasts += neurd_contrasts(study.results.detections, comparison)
    return next(claim for claim in claims_of(contrasts, out) if claim.statement.topic is topic)


def prompted(scores, **changes):
    prompts = ("description", "null", "heuristics")
    return [sheet(right, prompt=prompt, **changes) for right, prompt in zip(scores, prompts, strict=False)]


@pytest.mark.parametrize(
    ("scores", "on_a_rerun", "elsewhere"),
    [
        ((80,), "reproduced", "seen elsewhere"),
        ((80, 55), "partly reproduced", "partly seen elsewhere"),
        ((80, 40), "mixed on a rerun", "mixed elsewhere"),
        ((40,), "not reproduced", "not seen elsewhere"),
        ((55,), SUPPORTED, SUPPORTED),
    ],
)
def test_the_numbers_take_a_claim_through_each_status(tmp_path, scores, on_a_rerun, elsewhere):
    assert claim(Topic.SPLITS, tmp_path, scored(*prompted(scores))).status == on_a_rerun
    assert claim(Topic.SPLITS, tmp_path, scored(*prompted(scores, settings=OTHER_MODEL))).status == elsewhere


def test_with_no_run_the_papers_claims_rest_on_its_intervals_and_ours_on_nothing(tmp_path):
    found = {claim.statement.topic: claim for claim in claims_of([], tmp_path)}
    assert all(claim.status.startswith("open") for claim in found.values())
    assert (found[Topic.SEGMENTS].status, found[Topic.EM].status) == (SUPPORTED, "open")
    # By hand: of the twelve pairs of Tables 4 and 5, only o4-mini's two on yes or no are clearly apart.
    assert found[Topic.HEURISTICS].status.endswith("partly support it")
    assert found[Topic.HEURISTICS].evidence[0].text.startswith("partly holds, with 2 of 12 comparisons clearly for")


@pytest.mark.parametrize(
    ("study", "status", "words"),
    [
        (scored(sheet(90), dataset=replace(MICRONS, stand_in="generated")), SUPPORTED, "Stand-in, no evidence"),
        (scored(sheet(90, stand_in="served by localhost")), SUPPORTED, "gpt-4o (stand-in)"),
        (scored(sheet(10, done=10)), SUPPORTED, "The paper's numbers"),
        (scored(other(90, "size-only", shortcut=True)), SUPPORTED, "The paper's numbers"),
        (scored(sheet(50, done=50)), "seen elsewhere", "Elsewhere"),
        (scored(sheet(90, settings=GPT | {"votes": 1})), "seen elsewhere", "Elsewhere"),
        (scored(sheet(90), study=PAPER.model_copy(update={"protocol": "strict"})), "seen elsewhere", "Elsewhere"),
        (scored(replace(other(90, "resnet"), settings={"kind": "resnet", "votes": 1})), "seen elsewhere", "no vision"),
        (scored(sheet(40, settings=OTHER_MODEL), other(90, "geometry")), "not seen elsewhere", "0 of 1"),
        (scored(sheet(40), sheet(90, "another", settings=OTHER_MODEL)), "not reproduced", "Elsewhere: holds"),
    ],
)
def test_weaker_evidence_never_passes_for_stronger(tmp_path, study, status, words):
    found = claim(Topic.SPLITS, tmp_path, study)
    assert found.status == status and words in " ".join(map(str, found.evidence))


def test_synthetic_data_decides_nothing(tmp_path):
    phantom = replace(MICRONS, name="phantom", stand_in="synthetic data")
    study = scored(sheet(95, dataset="phantom"), dataset=phantom, study=load_study("demo"))
    found = claim(Topic.SPLITS, tmp_path, study)
    assert found.status == SUPPORTED and str(found.evidence[-1]).startswith("Synthetic data, no evidence: 1 of 1")


def test_a_study_and_its_export_count_once(tmp_path):
    assert claim(Topic.SPLITS, tmp_path, *[scored(sheet(80))] * 2).evidence[0].text.startswith("holds, with 1 of 1")


def test_one_clear_comparison_among_many_is_luck():
    assert support_of(Counter({Lean.FOR: 1, Lean.UNCLEAR: 19})) == "unclear"
    assert support_of(Counter({Lean.FOR: 19, Lean.AGAINST: 1})) == "holds"


@pytest.mark.parametrize(("better", "worse", "status"), [(90, 60, "reproduced"), (60, 90, "not reproduced")])
def test_each_comparison_points_the_way_that_its_claim_does(tmp_path, better, worse, status):
    person = sheet(better, "human ann", settings={"kind": "human", "votes": 1}, category=Category.PERSON)
    for topic, sheets in {
        Topic.HEURISTICS: (sheet(better, prompt="heuristics"), sheet(worse)),
        Topic.MERGES: (sheet(better), sheet(worse, task=Task.MERGE_BINARY)),
        Topic.PEOPLE: (person, sheet(worse), sheet(30, prompt="null")),
    }.items():
        assert claim(topic, tmp_path, scored(*sheets)).status == status, topic


@pytest.mark.parametrize(
    ("hits", "events", "stand_in", "status"),
    [(0, 14, "", "reproduced"), (1, 14, "", "not reproduced"), (0, 2, "", SUPPORTED), (9, 14, "a fake", SUPPORTED)],
)
def test_neurd(tmp_path, hits, events, stand_in, status):
    found = tuple(
        Detection(str(n), str(n), "ok", suggestions=1, least_nm=0 if n < hits else 9e4) for n in range(events)
    )
    assert claim(Topic.NEURD, tmp_path, scored(detections=Detections("", True, found, {}, stand_in))).status == status


@pytest.mark.parametrize(("right", "as_paper", "as_strict"), [(95, "holds", "fails"), (44, "fails", "holds")])
def test_staging_alone_is_judged_under_each_protocol(tmp_path, right, as_paper, as_strict):
    probe = other(right, "staging-only", shortcut=True)
    strict = scored(probe, study=PAPER.model_copy(update={"protocol": "strict"}))
    topics = (Topic.PAPER_STAGING, Topic.STRICT_STAGING)
    assert [claim(topic, tmp_path, scored(probe)).status for topic in topics] == [as_paper, "open"]
    assert [claim(topic, tmp_path, strict).status for topic in topics] == ["open", as_strict]


def test_em_is_compared_only_between_rows_that_differ_in_nothing_else(tmp_path):
    both, shapes = (OTHER_MODEL | {"views": views} for views in (["shape", "em"], ["shape"]))
    study = scored(
        sheet(85, "with em", settings=both),
        sheet(65, "shapes", settings=shapes),
        sheet(10, "fewer votes", settings=shapes | {"votes": 1}),
    )
    (sentence,) = em_sentences(study)
    assert "for with em + description on microns: +20 (+12 to +28) on split-binary" in sentence
    found = claim(Topic.EM, tmp_path, study)
    assert found.status == "holds" and "85% with EM, 65% with shapes alone" in found.evidence[0].text


@pytest.mark.parametrize(
    ("first", "second", "probe", "words"),
    [
        (90, 90, 50, "a and b share the top, too close to tell apart"),
        (89, 90, 50, "a and b share the top, too close to tell apart"),
        (75, 90, 50, "b clearly beats chance, the probes and the other solvers"),
        (70, 60, 96, "no solver clearly beats both chance and the probes"),
        (90, 60, 88, "no solver clearly beats both chance and the probes"),
    ],
)
def test_who_did_best_follows_from_the_paired_intervals(first, second, probe, words):
    study = scored(other(first, "a"), other(second, "b"), other(probe, "size-only", shortcut=True))
    assert who_did_best(study, leaders(study)).startswith(f"In 1 of 1 test, {words}.")


def test_a_lead_on_segment_types_is_in_balanced_accuracy():
    noise, task = random.Random(0), Task.SEGMENT_TYPE
    items = tuple(Item(str(n), task, (None,), noise.choice("aaaaaabcde"), str(n), str(n)) for n in range(N))
    votes = (tuple(Vote(i.id, False, 0, Reply.answering(noise.choice(said))) for i in items) for said in ("a", "abcd"))
    study = scored(*(Sheet("microns", task, "x", "none", own) for own in votes), dataset=replace(MICRONS, items=items))
    one, two = study.scores
    assert lead(study, one, two).value == pytest.approx(one.figure.value - two.figure.value)


@pytest.mark.parametrize("statement", [one for one in PAPERS if one.budget_usd], ids=lambda one: one.topic)
def test_a_claims_budget_covers_its_command(tmp_path, statement):
    selection = Selection((model_to_ask(),), tuple(statement.tasks.split(",")), (), tuple(statement.prompts.split(",")))
    jobs = Pipeline(Workspace(PAPER, tmp_path), study_cells(PAPER), selection).jobs({})
    assert 0 < 1.2 * sum(job.estimate.dollars for job in jobs) <= statement.budget_usd


@pytest.mark.parametrize("statement", (*PAPERS, *OURS), ids=lambda one: one.topic)
def test_the_program_takes_each_claims_command(tmp_path, monkeypatch, capsys, statement):
    reached = []
    monkeypatch.setattr("connectomebench.pipeline.steps.perform", lambda pipeline, *_: reached.append(pipeline))
    program, *words = shlex.split(statement.command(tmp_path / "my results"))
    if program == "make":
        assert words == ["baseline-neurd", "STUDY=paper", f"OUT={tmp_path}/my results"]
    elif words[0] == "table":
        cli(*words)
        assert "tissue, version" in capsys.readouterr().out
    else:
        cli(*words)
        assert reached[0].workspace.out == tmp_path / "my results"
        assert reached[0].permission.budget_usd == (statement.budget_usd or None)


def test_under_make_commands_are_makes_and_a_page_gets_no_path(tmp_path, monkeypatch):
    assert for_others(command_for("/my/lab.toml", tmp_path, "review")) == "connectomebench review lab.toml"
    monkeypatch.setenv("CONNECTOMEBENCH_RUN", "by make")
    command = command_for("/my/lab.toml", tmp_path, "review", DATASETS="a")
    assert command == f"make review STUDY=/my/lab.toml OUT={tmp_path} DATASETS=a"
    assert for_others(command) == "make review STUDY=lab.toml DATASETS=a"


@pytest.mark.slow
@pytest.mark.page
def test_the_published_stand_in_fills_the_claims_and_is_marked(tmp_path, capsys, browser):
    write_copy(tmp_path / "copy", edits=22, per_class=4)
    with Models() as server:
        seer = model("openai", server, prompts=["description", "heuristics"])
        cli("reproduce", api_study(tmp_path, seer, protocol="paper"), "--out", tmp_path)
    said, found = capsys.readouterr().out, rows(tmp_path / "results/claims.csv")
    assert list(found[0]) == ["claim", "status", "evidence", "command"] and len(found) == 10
    decided = {n: row for n, row in enumerate(found) if not row["status"].startswith("open")}
    assert decided[1]["status"].endswith("seen elsewhere") and decided[9]["status"] == "holds"
    assert not any("reproduced" in row["status"] or "rerun" in row["status"] for row in found)
    assert all("the standard set's" in row["evidence"] for row in decided.values()), "and not by the stand-in"
    assert all("; from stored answers" in found[n]["evidence"] for n in (1, 9))
    assert "stored" not in found[0]["evidence"] and "on its staging" in found[1]["evidence"]
    assert all(row["command"] in said for row in found[:9])
    assert all("Stand-in, no evidence" in row["evidence"] for row in found[:5])
    assert said.strip().endswith("results/index.html") and said.count("Chance") == 1 and " to do" not in said

    for width, height, claims in ((1280, 800, 7), (390, 844, 1)):
        page = browser.new_page(viewport={"width": width, "height": height})
        page.goto((tmp_path / "results/index.html").as_uri())
        for selector in ("#question img", "#scores .bar", f".claims li:nth-child({claims}) .status"):
            assert page.locator(selector).first.bounding_box()["y"] < height, selector
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#question img").first.evaluate("image => image.naturalWidth")
        assert str(tmp_path) not in page.content() and page.locator(".claims .stand-in").count() == 5
