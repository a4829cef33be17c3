import json
import re
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil
import pytest
from playwright.sync_api import expect
from support import cli, items, rows, scores, solver, start, tiny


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


def begin(browser, url, name, done):
    page = browser.new_page()
    page.goto(url)
    expect(page.locator("#name")).to_be_focused()
    page.keyboard.type(name + "\n")
    expect(page.locator("#count")).to_have_text(f"{done} of 6")
    return page


@pytest.mark.slow
@pytest.mark.page
def test_ratings_survive_a_restart_and_raters_become_solvers(browser, lab):
    study = tiny(lab, solver("human", tasks=["split-binary"], max_items=6))
    with serving(study) as url:
        page = begin(browser, url, "Ada", 0)
        assert page.locator("img").count() == 3 and not re.search(r"join-\d|body-|/yes|<answer>", page.content())
        press(page, "ynuyy", 0, 6)
    with serving(study) as url:
        press(begin(browser, url, "ada", 3), "uyyyy", 3, 6)
        press(begin(browser, url, "Bo", 0), "nnnnnn", 0, 6)
    cli("report", study, "--out", lab)
    found = scores(lab, metric="true_positive_rate").values()
    assert [(row["solver"], row["value"], row["n"]) for row in found] == [
        ("human ada", "1.0", "6"),
        ("human bo", "0.0", "6"),
    ]
    assert rows(lab / "results/tiny/differences.csv")[0]["agreement"] == "0.0"
    assert "Agreement between raters" in (lab / "results/tiny/report.html").read_text()


@pytest.mark.slow
@pytest.mark.page
def test_the_page_labels_unlabelled_segments(browser, lab, capsys):
    (lab / "labels.csv").write_text("segment_id,file,label\n1,1.ply,unlabelled\n2,2.ply,unlabelled\n3,3.ply,nucleus\n")
    with serving(study := tiny(lab, solver("constant", tasks=["segment-type"]))) as url:
        page = browser.new_page()
        page.goto(url)
        page.click("#label")
        expect(page.locator("#count")).to_have_text("0 of 2")
        press(page, "ag", 0, 2)
    cli("report", study, "--out", lab)
    (row,) = scores(lab).values()
    assert (row["value"], row["n"]) == ("0.5", "2") and len(items(study, lab, "segment-type")) == 3
    page = (lab / "results/tiny/report.html").read_text()
    assert "on the rating page: 1." in page and "no label yet" not in page

    study.write_text(study.read_text().replace('name = "objects"', 'name = "renamed"'))
    cli("report", study, "--out", lab)
    assert "people.json has labels for 'objects'" in capsys.readouterr().out


def test_other_sites_and_repeated_keys_are_refused(lab):
    def post(headers=None, **step):
        body = json.dumps({"action": "open", "rater": "ada"} | step).encode()
        return json.load(urlopen(Request(url, body, {"Content-Type": "application/json"} | (headers or {}))))

    with serving(tiny(lab)) as url:
        for headers in ({"Origin": "https://other.example"}, {"Host": "other.example"}, {"Content-Type": "text/plain"}):
            with pytest.raises(HTTPError, match="403"):
                post(headers)
        token = post()["token"]
        assert [post(action="answer", answer="1", token=token)["done"] for _ in range(2)] == [1, 1]
