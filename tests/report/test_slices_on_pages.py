"""The EM slices in the report's gallery and on the rating page."""

import shutil

import pytest
from playwright.sync_api import expect
from support import HEAD, TISSUE, cli, serving, solver, write_study

STUDY = f'{HEAD}max_edits = 4\ntasks = ["split-binary", "split-choice"]\n{TISSUE}image = "em.npy"\n'

pytestmark = [pytest.mark.slow, pytest.mark.page]
on_both_screens = pytest.mark.parametrize("viewport", [{"width": 390, "height": 844}, {"width": 1280, "height": 720}])


@pytest.fixture(scope="session")
def sliced(scrap, once):
    def write(lab):
        shutil.copytree(scrap, lab)
        cli("reproduce", write_study(lab, STUDY + solver("constant")), "--out", lab)

    return once("sliced", write)


def check_slices(page, within):
    """Two options' slices are captioned, whole and undistorted, and open larger."""
    expect(within.locator(".shape")).to_have_count(6)
    expect(within.locator(".slice figcaption")).to_contain_text(["three planes", "stack"] * 2)
    for image in within.locator(".slice img").all():
        expect(image).not_to_have_js_property("naturalWidth", 0)
        small, ratio = image.bounding_box(), image.evaluate("image => image.naturalWidth / image.naturalHeight")
        assert ratio > 1.2 and small["width"] / small["height"] == pytest.approx(ratio, rel=0.02)
        assert small["width"] > 300 and small["x"] + small["width"] <= page.viewport_size["width"]
    image.click()
    large = page.locator("dialog img").bounding_box()
    assert large["width"] > 1.4 * small["width"] and large["width"] / large["height"] == pytest.approx(ratio, rel=0.02)
    page.click("dialog button")


@on_both_screens
def test_the_gallery_shows_them_even_when_the_report_is_sent_alone(browser, sliced, viewport, tmp_path):
    (alone := tmp_path / "a/b").mkdir(parents=True)
    report = sliced / "results/tiny/report.html"
    for path, is_copy in ((report, False), (shutil.copy(report, alone / "report.html"), True)):
        page = browser.new_page(viewport=viewport)
        page.goto(path.as_uri())
        card = page.locator("article", has_text="split-choice").first
        page.select_option("#task", "split-choice")
        check_slices(page, card)
        assert card.locator(".slice img").first.get_attribute("src").startswith("data:") == is_copy
        expect(page.locator("#gallery")).to_contain_text("electron microscope")


@on_both_screens
def test_a_rater_sees_them_with_the_buttons_at_hand_and_each_question_from_its_top(browser, sliced, viewport, tmp_path):
    with serving(shutil.copytree(sliced, tmp_path / "lab") / "study.toml") as url:
        page = browser.new_page(viewport=viewport)
        page.goto(url)
        page.fill("#name", "Ada"), page.keyboard.press("Enter")
        page.select_option("#task", "split-choice")
        check_slices(page, page.locator("#options"))
        expect(page.locator("#hints")).to_contain_text("electron microscope")
        page.select_option("#task", "split-binary")
        expect(page.locator(".slice")).to_have_count(2)
        place = page.locator("#answers").bounding_box()
        page.evaluate("scrollTo(0, 9999)")
        assert page.evaluate("scrollY") > 0 and page.locator("#answers").bounding_box() == pytest.approx(place, abs=1)
        page.keyboard.press("s")
        expect(page.locator("#question")).to_be_in_viewport()
