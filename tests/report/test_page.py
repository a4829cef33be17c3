import shutil

import pytest
from playwright.sync_api import expect
from standins.models import Models
from support import cli, rows, solver, tiny

HTML = "<img src=x onerror=\"document.title='run'\"></pre><script>document.title='run'</script>"
NAME = "=1+1 <b>$x^$</b>"
ROW = f"{NAME} + description (stand-in)"
REPLY = f"{HTML}{' and so on' * 400} To conclude: <answer>%s</answer>"

pytestmark = pytest.mark.page


@pytest.fixture(scope="session")
def report(drawn, once):
    def write(lab):
        shutil.copytree(drawn, lab)
        with Models(lambda text, pngs: REPLY % (1 if len(pngs) == 6 else -1)) as server:
            model = solver("openai", name=NAME, model="m", base_url=f"{server.url}/v1", datasets=["tissue"])
            waiting = solver("openai", model="gpt-6-luna", prompts=["null", "description"])
            cli("reproduce", tiny(lab, solver("constant"), solver("size-only"), model, waiting), "--out", lab)

    return once("page", write) / "results/tiny"


def opened(browser, report, **options):
    page = browser.new_page(**options)
    page.goto((report / "report.html").as_uri())
    return page


def test_the_first_screen_says_what_was_tested_and_who_did_best(browser, report):
    page = opened(browser, report, viewport={"width": 1280, "height": 720})
    said = page.inner_text("#findings")
    assert f"from tissue (synthetic data) and objects (synthetic data) were answered by {NAME} (48)" in said
    assert f"{ROW}, a vision-language model" in said and "where guessing gets 50% and the best probe" in said
    assert page.locator("#findings tr").nth(1).bounding_box()["y"] < 720
    assert "size-only scores 1.00, where chance is 0.20" in page.inner_text("#scores .warning")
    page.click("text=All studies"), page.click("h2 a")
    assert page.title() == "ConnectomeBench: tiny"


def test_cells_that_wait_are_one_line_with_every_cause_and_no_path(browser, report):
    (line,) = opened(browser, report).locator("#waiting li").all_inner_texts()
    assert line.startswith("10 results of gpt-6-luna: it needs a key: set OPENAI_API_KEY; it costs money")
    assert (
        "SOLVERS=gpt-6-luna BUDGET_USD=" in line and str(report.parents[1]) not in (report / "report.html").read_text()
    )


def test_every_mistake_can_be_reached_and_a_tie_is_none(browser, report):
    page, asked = browser.new_page(), []
    page.on("request", lambda request: asked.append(request.url[:5]))
    page.goto((report / "report.html").as_uri())
    expect(page.locator("#shown")).to_have_text("63 of 63 items")
    page.select_option("#solver", ROW), page.check("#mistakes")
    expect(page.locator("#shown")).to_have_text("16 of 63 items")
    seen = page.locator("article > small").all_inner_texts()
    page.click("#next")
    expect(page.locator("article")).to_have_count(6)
    seen += page.locator("article > small").all_inner_texts()
    own = [row for row in rows(report / "predictions.csv") if NAME in row["solver"]]
    assert {text.split(", ")[-1] for text in seen} == {row["item"] for row in own if row["correct"] == "0"}
    page.locator("article summary").first.click()
    assert page.locator("article pre").first.text_content() == REPLY % -1 and page.title() == "ConnectomeBench: tiny"
    page.uncheck("#mistakes"), page.check("#ties")
    expect(page.locator("article li.tie")).to_have_count(10)
    page.locator("[data-solver=constant][data-task=split-binary] a").click()
    expect(page.locator("#shown")).to_have_text("8 of 63 items")
    page.locator("[data-solver=constant][data-task=merge-choice] a.ties").click()
    expect(page.locator("article li.tie")).to_have_count(8)
    assert set(asked) <= {"file:", "data:", "blob:"}


def test_pictures_enlarge_and_a_report_that_is_sent_alone_keeps_its_first(browser, report, tmp_path):
    (alone := tmp_path / "a/b").mkdir(parents=True)
    shutil.copy(report / "report.html", alone)
    for folder, pixels in ((report, 1024), (alone, 400)):
        page = opened(browser, folder)
        expect(page.locator("article img").first).to_have_js_property("naturalWidth", pixels)
        page.locator("article img").first.click()
        expect(page.locator("dialog[open] img")).to_have_js_property("width", 720)


def test_after_back_the_menus_and_their_tables_agree(browser, report):
    page = opened(browser, report)
    (
        page.select_option("#second", ROW),
        page.select_option("#first", "size-only"),
        page.select_option("#task", "merge-choice"),
    )
    before = page.inner_text("#differences")
    page.click("text=All studies"), page.go_back()
    expect(page.locator("#shown")).to_have_text("8 of 63 items")
    assert (page.input_value("#first"), page.inner_text("#differences")) == ("size-only", before)


def test_without_javascript_it_says_what_is_missing(browser, report):
    assert opened(browser, report, java_script_enabled=False).inner_text("body").count("needs JavaScript") == 2


def test_any_two_solvers_can_be_compared_either_way_round(browser, report):
    page = browser.new_page()
    page.goto((report / "report.html").as_uri())
    changes = []
    for first, second in (("constant", "size-only"), ("size-only", "constant")):
        page.select_option("#first", first), page.select_option("#second", second)
        changes.append(
            [float(text.split()[0]) for text in page.locator("#differences td:nth-child(4)").all_inner_texts()]
        )
    assert len(changes[0]) == 5 and any(changes[0]) and changes[0] == [-change for change in changes[1]]


@pytest.mark.parametrize(("width", "media"), [(360, "screen"), (1280, "screen"), (700, "print")])
def test_it_fits_a_phone_a_laptop_and_paper(browser, report, width, media):
    page = opened(browser, report, viewport={"width": width, "height": 800})
    page.emulate_media(media=media)
    expect(page.locator("#shown")).to_contain_text("63")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.locator("#waiting code").last).to_be_visible()
    names = page.locator("#pairs tbody td:first-child").first
    names.evaluate("cell => cell.closest('.scroll').scrollBy(500, 0)")
    assert names.bounding_box()["x"] >= 0


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(390, 844), (1280, 720)])
def test_figures_and_pictures_open_larger_at_their_middle_by_keyboard_and_close(browser, report, width, height):
    page = opened(browser, report, viewport={"width": width, "height": height})
    for image in (page.locator("#figures img").first, page.locator("article img").first):
        expect(image).to_have_js_property("complete", True)
        small = image.bounding_box()
        image.press("Enter")
        large = page.locator("dialog img").bounding_box()
        assert large["width"] > small["width"] and abs(large["x"] + large["width"] / 2 - width / 2) < 2
        expect(page.locator("dialog button")).to_be_in_viewport(ratio=1)
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_be_hidden()
        expect(image).to_be_focused()


@pytest.mark.slow
def test_a_phone_keeps_every_column_and_says_where_a_table_goes_on(browser, report):
    page = opened(browser, report, viewport={"width": 390, "height": 844})
    assert page.locator(".scores th:not(:visible), .scores td:not(:visible)").count() == 0
    page.locator(".confusions summary").first.click()
    expect(page.locator(".overflows").first).to_be_visible()
    page.wait_for_function("""() => [...document.querySelectorAll(".scroll")].every((box) =>
        box.scrollWidth > box.clientWidth === getComputedStyle(box, "::before").content.includes("Scroll"))""")
    page.set_viewport_size({"width": 1280, "height": 720})
    expect(page.locator(".overflows")).to_have_count(0)


@pytest.mark.slow
def test_a_typed_page_opens_at_its_first_card(browser, report):
    page = opened(browser, report)
    page.fill("#page", "3"), page.keyboard.press("Enter")
    expect(page.locator("article h4").first).to_be_in_viewport()
    expect(page.locator("#previous")).to_be_enabled()


@pytest.mark.slow
def test_in_print_tables_have_heads_and_unfold_and_a_figure_fits_a_page(browser, report):
    page = opened(browser, report, viewport={"width": 700, "height": 500})
    page.locator("main").evaluate("main => main.insertAdjacentHTML('beforeend', '<details><p id=folded>text')")
    expect(page.locator("#folded")).to_be_hidden()
    page.emulate_media(media="print")
    expect(page.locator("#folded")).to_be_visible()
    for table in page.locator("table:visible").all():
        expect(table.locator("thead, tr").first).to_have_css("display", "table-header-group")
    assert max(figure.bounding_box()["height"] for figure in page.locator("figure:visible").all()) < 500


def test_the_files_beside_it(report):
    table = rows(report / "scores.csv")
    assert ",".join(table[0]).startswith("dataset,protocol,task,solver,prompt,metric,value,ci_low,ci_high,n,n_failed")
    assert all("synthetic data" in row["note"] and not row["solver"].startswith("=") for row in table)
    assert {"scores", "roc", "precision", "telemetry"} <= {path.stem for path in (report / "figures").iterdir()}
