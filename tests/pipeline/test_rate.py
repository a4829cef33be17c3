import html
import json
import re
import sqlite3
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect
from support import cli, rows, scores, solver, start, tiny

from connectomebench.cli.common import Common
from connectomebench.cli.dispatch import pipeline_of


@contextmanager
def serving(study):
    process = start("rate", study, "--out", study.parent, "--port", 0)
    try:
        url = next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line)))
        assert [link.laddr.ip for link in psutil.Process(process.pid).net_connections()] == ["127.0.0.1"]
        yield url
    finally:
        process.kill()
        process.communicate()


def press(page, keys, done, total):
    for key in keys:
        page.keyboard.press(key)
        done += -1 if key == "u" else 1
        expect(page.locator("#count")).to_have_text(f"{done} of {total}")


def begin(browser, url, name, is_known=False, button="Start"):
    page = browser.new_page()
    page.goto(url)
    page.fill("#name", name), page.click(f"button:has-text('{button}')")
    if is_known:
        page.click("text=That is me")
    else:
        page.click("text=Skip practice")
    expect(page.locator("#who")).to_have_text(f"{name} · {'rating' if button == 'Start' else 'labelling'}")
    return page


def post(url, headers=None, **step):
    body = json.dumps({"action": "open", "rater": "ada"} | step).encode()
    return json.load(urlopen(Request(url, body, {"Content-Type": "application/json"} | (headers or {}))))


def unlabel(lab, *segments):
    table = pd.read_csv(lab / "labels.csv")
    table.loc[table.segment_id.isin(segments), "label"] = "unlabelled"
    table.to_csv(lab / "labels.csv", index=False)


@pytest.mark.slow
@pytest.mark.page
def test_ratings_survive_a_restart_and_raters_become_solvers(browser, lab):
    study = tiny(lab, solver("human", tasks=["split-binary"], max_items=6))
    with serving(study) as url:
        page = begin(browser, url, "Ada")
        assert page.locator("#options img").count() == 3 and not re.search(
            r"join-\d|body-|/yes|<answer>", page.content()
        )
        press(page, "ynuyy", 0, 6)
    with serving(study) as url:
        press(begin(browser, url, "ada", is_known=True), "uyyyy", 3, 6)
        press(begin(browser, url, "Bo"), "nnnnnn", 0, 6)
    cli("report", study, "--out", lab)
    found = scores(lab, metric="true_positive_rate").values()
    assert [(row["solver"], row["value"], row["n"]) for row in found] == [
        ("human ada", "1.0", "6"),
        ("human bo", "0.0", "6"),
    ]
    assert rows(lab / "results/tiny/differences.csv")[0]["agreement"] == "0.0"
    assert "Agreement between raters" in (lab / "results/tiny/report.html").read_text()


@pytest.mark.slow
def test_a_newcomer_is_told_what_to_pick_and_practises_without_being_scored(browser, lab):
    with serving(tiny(lab)) as url:
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.goto(url)
        expect(page.locator("[autofocus]")).to_be_focused()  # The browser gives the focus a frame after loading.
        page.keyboard.type("प्रिया\n")
        for task in ("merge-choice", "split-binary", "merge-choice"):  # Coming back does not end the practice.
            page.select_option("#task", task)
            expect(page.locator("#hints")).to_contain_text("Glued" if "merge" in task else "Pieces")
        expect(page.locator("#question")).to_have_text("Which option is two cells glued together?")
        for part in ("#hints", "#answers", ".option:last-child"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
        for number in (1, 2):
            expect(page.locator("#notice")).to_contain_text(f"Practice {number} of 2. Try it")
            page.keyboard.press("n")
            expect(page.locator("#notice")).to_contain_text("Not quite. The answer is: Option")
            page.keyboard.press("Enter")
        expect(page.locator("#who")).to_have_text("प्रिया · rating")
        assert post(url, rater="प्रिया")["done"] == 0
        page.locator("#options img").first.click()
        expect(page.locator("dialog img")).to_be_visible()


@pytest.mark.slow
def test_no_answer_is_lost_to_undo_a_second_tab_or_a_missing_picture(browser, lab):
    with serving(tiny(lab, solver("human", tasks=["split-binary"]))) as url:
        page, tab = begin(browser, url, "Ada"), begin(browser, url, "Ada")
        press(page, "yy", 0, 6)
        page.keyboard.type("nu")  # The Undo comes before the answer is back.
        page.click("#undo"), page.keyboard.press("Space"), page.keyboard.press("s")
        expect(page.locator("#notice")).to_contain_text("Skipped")
        expect(page.locator("#count")).to_have_text("1 of 6")
        tab.keyboard.press("n")
        expect(tab.locator("#notice")).to_contain_text("The first answer stands")
        tab.keyboard.press("u")
        expect(tab.locator("#notice")).to_contain_text("nothing to undo")
        page.route("**/pictures/*", lambda route: route.abort())
        press(page, "y", 1, 6)
        expect(page.locator("#error")).to_contain_text("Your answers are saved")
        page.unroute("**/pictures/*"), page.click("#retry")
        expect(page.locator("#error")).to_be_hidden()
        press(page, "y", 2, 6)
    with sqlite3.connect(lab / "work/tiny/replies.sqlite") as store:
        assert store.execute("SELECT text FROM replies").fetchall() == [("<answer>1</answer>",)] * 3


@pytest.mark.slow
@pytest.mark.page
def test_everyones_labels_are_kept_and_unsure_ones_can_be_revisited(browser, lab, capsys):
    unlabel(lab, 1, 2, 3)
    (lab / "work/tiny/people.json").write_text('{"raters": [], "labels": {"objects": {"3": "c"}}, "format": 1}')
    with serving(study := tiny(lab, solver("constant", tasks=["segment-type"]))) as url:
        ada, bo = (begin(browser, url, name, button="Label") for name in ("İrem", "O\u2019Brien"))
        press(ada, "ag", 0, 3), press(bo, "dudb", 0, 3)
        ada.click("text=Revisit 1 unsure")
        expect(ada.locator("#count")).to_have_text("1 of 3")
        press(ada, "b", 1, 3)
    cli("report", study, "--out", lab)
    assert [row["n"] for row in scores(lab).values()] == ["14"]
    page = html.unescape((lab / "results/tiny/report.html").read_text())
    assert "labelled differently: 1." in page and "(irem: single soma; o'brien: nucleus)" in page

    study.write_text(study.read_text().replace('name = "objects"', 'name = "renamed"'))
    cli("report", study, "--out", lab)
    assert "people.json has labels for 'objects'" in capsys.readouterr().out


def test_each_edit_is_shown_once_and_never_after_its_practice(lab):
    pipeline = pipeline_of(Common(str(tiny(lab, solver("human"))), lab))
    exams = [job.exam for job in pipeline.jobs(pipeline.datasets())]
    asked = [(item.task.subject, item.edit) for exam in exams for item in exam.items]
    practice = {(item.task.subject, item.edit) for exam in exams for item in exam.practice}
    assert len(asked) == len(set(asked)) == 10 + 6 + 6 and practice.isdisjoint(asked) and all(e.practice for e in exams)


def test_undo_takes_back_the_last_answer_even_when_the_list_has_grown(lab):
    def answer(url, **step):
        state = post(url, **step)
        return state, post(url, action="answer", answer="1", token=state["token"], **step)

    with serving(tiny(lab, solver("human", tasks=["merge-binary"]))) as url:
        answer(url)
    with serving(tiny(lab, solver("human", tasks=["split-binary", "merge-binary"]))) as url:
        asked, after = answer(url)
        undone = post(url, action="undo", token=after["token"])
        assert (undone["token"], undone["task"], undone["done"]) == (asked["token"], "split-binary", 1)

        for headers in ({"Origin": "https://other.example"}, {"Host": "other.example"}, {"Content-Type": "text/plain"}):
            with pytest.raises(HTTPError, match="403"):
                post(url, headers)
        assert [post(url, action="answer", answer="1", token=asked["token"])["done"] for _ in range(2)] == [2, 2]
