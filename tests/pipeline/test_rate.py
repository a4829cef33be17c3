import html
import json
import re
import sqlite3
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pandas as pd
import pytest
from playwright.sync_api import expect
from support import cli, rows, scores, serving, solver, tiny

from connectomebench.cli.common import Common
from connectomebench.cli.dispatch import pipeline_of
from connectomebench.core.errors import BadInputError
from connectomebench.pipeline.rate import _sitting
from connectomebench.rating.server import RatingServer, RatingStep


def press(page, keys, done, total):
    for key in keys:
        page.keyboard.press(key)
        done += -1 if key == "u" else 1
        expect(page.locator("#count")).to_have_text(f"{done} of {total}")


def begin(browser, url, name, is_known=False, button="Start", **options):
    page = browser.new_page(**options)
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


@contextmanager
def stepping(study, **always):
    """A server that is asked directly. Leaving it and coming back is a restart."""
    with RatingServer(0, partial(_sitting, pipeline_of(Common(str(study), study.parent)))) as server:

        def step(action="open", shown=None, **more):
            tab = {name: shown[name] for name in ("token", "task") if name in (shown or {})}
            return server.take(RatingStep(**{"action": action, "rater": "ada"} | always | tab | more))

        yield step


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
        assert page.locator("#options img").count() == 5 and not re.search(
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
        shapes_and_planes = (f".option:last-child figure:nth-of-type({number})" for number in (3, 4))
        for part in ("#hints", "#answers", *shapes_and_planes):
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


def pictures_of(shown):
    return shown["options"][0]["pictures"][0]["key"]


@pytest.mark.slow
def test_nobody_practises_on_a_persons_label_or_is_scored_against_their_own(lab):
    unlabel(lab, 1, 2, 3)
    cli("reproduce", study := tiny(lab, solver("human", tasks=["segment-type"])), "--out", lab)

    def answer_all(step, answer, count=99, **who):
        shown, seen = step(**who), set()
        practice = set(map(pictures_of, shown["practice"]))
        while "task" in shown and len(seen) < count:
            seen.add(pictures_of(shown))
            shown = step("answer", shown, answer=answer, **who)
        return practice, seen

    with stepping(study) as step:
        _, labelled = answer_all(step, "a", is_labelling=True)
        practice, rated = answer_all(step, "a", rater="bo")
        assert len(labelled) == 3 and labelled < rated and practice and practice.isdisjoint(labelled)
        assert answer_all(step, "a")[1] == rated - labelled
        practice, asked = answer_all(step, "a", count=2, rater="bo", is_labelling=True)  # After rating them.
        assert practice.isdisjoint(labelled) and asked < labelled
        answer_all(step, "g", count=1, rater="bo", is_labelling=True)
    cli("report", study, "--out", lab)
    bo, ada = scores(lab).values()
    assert (int(ada["n"]), int(bo["n"])) == (len(rated) - 3, len(rated) - 2)
    assert "this person labelled them: 3" in ada["note"]


@pytest.mark.slow
def test_one_who_labelled_everything_has_no_score_for_segment_types(lab):
    unlabel(lab, *range(1, 16))
    labels = {"objects": {str(segment): "abc"[segment % 3] for segment in range(1, 16)}}
    people = {"raters": ["ada"], "labels": {}, "labels_by": {"ada": labels}, "format": 2}
    (lab / "work/tiny/people.json").write_text(json.dumps(people))
    cli("reproduce", study := tiny(lab, solver("human", tasks=["segment-type"])), "--out", lab)
    with stepping(study) as step:
        assert (step()["total"], step(rater="bo")["total"]) == (0, 15)
    assert not any(row["value"] for row in scores(lab).values())


def test_a_revisit_outlasts_a_restart_and_a_second_tab_and_starts_from_any_task(lab):
    study = tiny(lab, solver("human", tasks=["segment-type", "split-binary"]))
    with stepping(study) as step:
        shown = step(task="segment-type")
        for _ in range(3):
            shown = step("answer", shown, answer="g")
        first = step("revisit", step(task="split-binary"))
        assert (first["task"], first["is_revisit"], first["done"]) == ("segment-type", True, 0)
    with stepping(study) as step:
        assert not step()["is_revisit"] and step("open", first)["token"] == first["token"]
        second = step("answer", first, answer="a")
        assert (second["notice"], second["unsure"], second["is_revisit"]) == ("", 2, True)
        assert "another tab" in step("answer", first, answer="b")["notice"]
        undone = step("undo", second, undone=first["token"])
        assert (undone["token"], undone["unsure"]) == (first["token"], 3) and "One cell body" in undone["notice"]
        last = step("answer", step("answer", step("skip", first), answer="g"), answer="c")
        assert (last["is_revisit"], last["unsure"], last["done"]) == (False, 2, 3)


def test_skipped_questions_stay_last_for_that_person(lab):
    study = tiny(lab, solver("human", tasks=["split-binary"], max_items=3))
    with stepping(study) as step:
        first = step()
        second = step("skip", first)
        third = step("skip", second)
    with stepping(study) as step:
        assert pictures_of(step(rater="bo")) == pictures_of(first)
        for shown in (third, first):
            assert step()["token"] == shown["token"]
            step("answer", shown, answer="1")
        assert step("skip", second)["notice"] == "No other question of this kind is left."


def test_practice_choices_have_different_answers_and_each_is_right(lab):
    pipeline = pipeline_of(Common(str(tiny(lab, solver("human", tasks=["split-choice", "merge-choice"]))), lab))
    for job in pipeline.jobs(pipeline.datasets()):
        dataset = job.exam.datasets["tissue"]
        right = {item.id: item.scenes[int(item.answer) - 1] for item in dataset.labelled(job.cell.task)}
        for answer in "12":
            alike = [
                item if item.answer == answer else replace(item, answer=answer, scenes=item.scenes[::-1])
                for item in dataset.labelled(job.cell.task)
            ]
            practice = replace(job.exam, datasets={"tissue": replace(dataset, items=tuple(alike))}).practice
            assert {item.answer for item in practice} == {"1", "2"}
            assert all(item.scenes[int(item.answer) - 1] == right[item.id] for item in practice)


def test_names_may_have_punctuation(lab):
    with stepping(tiny(lab, solver("human", tasks=["merge-binary"]))) as step:
        for name in ("Lee, Ann", "'t Hooft (lab 2)"):
            step("answer", step(rater=name), rater=name, answer="1")
        assert step(rater="lee,ann")["done"] == 1
        for name, cause in (("...", "letters and digits"), ("a<b", "not '<'"), ("a\x1b", "not '.x1b'")):
            with pytest.raises(BadInputError, match=cause):
                step(rater=name)
    assert json.loads((lab / "work/tiny/people.json").read_text())["raters"] == ["lee ann", "'t hooft (lab 2)"]


@pytest.mark.slow
def test_a_forwarded_port_and_a_link_open_the_page_and_another_name_is_told_why_not(lab):
    with serving(tiny(lab)) as url:
        assert post(url, {"Host": "localhost:9000", "Origin": "http://localhost:9000"})["total"]
        assert urlopen(Request(url, headers={"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"})).read()
        for headers in (
            {"Host": "localhost.other.example"},
            {"Host": "localhost:9000", "Origin": "http://localhost:9001"},
            {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        ):
            with pytest.raises(HTTPError, match="403") as refusal:
                post(url, headers)
            assert b"forward its port with ssh -L" in refusal.value.read()


@pytest.mark.slow
def test_undo_in_practice_stays_in_practice_and_says_what_it_took_back(browser, lab):
    with serving(tiny(lab, solver("human", tasks=["split-binary", "merge-choice"]))) as url:
        page = begin(browser, url, "Ada")
        press(page, "y", 0, 12)
        page.select_option("#task", "merge-choice")
        expect(page.locator("#notice")).to_contain_text("Practice 1 of 2")
        for key, notice in (
            ("u", "1 of 2. There is no practice answer to undo"),
            ("n", "1 of 2. Not quite"),
            ("u", "1 of 2. Took back your practice answer"),
            ("n", "1 of 2. Not quite"),
            ("Enter", "2 of 2. Try it"),
            ("n", "2 of 2. Not quite"),
            ("Enter", "Practice is over"),
            ("u", "2 of 2. Took back your practice answer"),
            ("s", "Practice is over"),
        ):
            page.keyboard.press(key)
            expect(page.locator("#notice")).to_contain_text(notice)
            assert post(url)["done"] == 1
        press(page, "u", 1, 12)
        expect(page.locator("#notice")).to_have_text("Took back your answer to this question: Yes, the same cell.")


@pytest.mark.slow
def test_buttons_stay_in_place_a_double_click_answers_once_and_pictures_enlarge(browser, lab):
    with serving(tiny(lab, solver("human", tasks=["split-binary"]))) as url:
        for name, width, height in (("Ada", 1280, 720), ("Bo", 390, 844)):
            page = begin(browser, url, name, viewport={"width": width, "height": height})
            buttons = page.locator("#answers button, #tools button")
            places = [button.bounding_box() for button in buttons.all()]
            for button, notice in (
                ("#practise", "Try it"),
                ("[name=y]", "The answer is"),
                ("#skip", "Practice is over"),
                ("#skip", "Skipped"),
                ("[name=y]", re.compile("^$")),
            ):
                page.click(button)
                expect(page.locator("#notice")).to_contain_text(notice)
                assert [button.bounding_box() for button in buttons.all()] == places

            expect(page.locator("#controls")).to_have_css("pointer-events", "auto")
            page.mouse.down(click_count=2), page.mouse.up(click_count=2)  # However late the second click comes.
            page.keyboard.press("s")
            expect(page.locator("#notice")).to_contain_text("Skipped")
            assert post(url, rater=name)["done"] == 1

            small = page.locator("#options img").first.bounding_box()
            page.locator("#options button").first.press("Enter")
            large = page.locator("dialog img").bounding_box()
            assert large["width"] > 1.4 * small["width"] and abs(large["x"] + large["width"] / 2 - width / 2) < 2
            page.click("dialog button")
            expect(page.locator("dialog")).to_be_hidden()


@pytest.mark.slow
def test_a_quick_second_tap_answers_nothing(browser, lab):
    with serving(tiny(lab, solver("human", tasks=["split-binary"]))) as url:
        page = begin(browser, url, "Ada")
        page.hover("[name=y]")
        page.clock.install(time=0), page.clock.pause_at(3600)
        for _ in range(2):
            page.mouse.down(), page.mouse.up()
            expect(page.locator("#count")).to_have_text("1 of 6")
        page.keyboard.press("s")
        expect(page.locator("#notice")).to_contain_text("Skipped")
        assert post(url)["done"] == 1
