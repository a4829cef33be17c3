import pytest
from standins.models import Models
from support import cli, rows, solver, tiny

HTML = "<img src=x onerror=\"document.title='run'\"></pre><script>document.title='run'</script>"
NAME = "=1+1 <b>$x^$</b>"

pytestmark = pytest.mark.page


@pytest.fixture(scope="module")
def report(drawn, tmp_path_factory):
    import shutil

    lab = shutil.copytree(drawn, tmp_path_factory.mktemp("page") / "lab")
    with Models(lambda text, pngs: f"{HTML}<answer>-1</answer>") as server:
        model = solver("openai", name=NAME, model="m", base_url=f"{server.url}/v1", tasks=["split-binary"])
        cli("reproduce", tiny(lab, solver("constant"), solver("size-only"), model), "--out", lab)
    return lab / "results/tiny"


def test_the_filters_work_and_a_reply_is_only_text(browser, report):
    page, asked = browser.new_page(), []
    page.on("request", lambda request: asked.append(request.url[:5]))
    page.goto((report / "report.html").as_uri())
    cards = page.locator("article:visible")
    assert cards.count() == 15 + 16 + 8 + 16 + 8
    page.select_option("#task", "merge-choice")
    assert cards.count() == 8 and cards.first.locator("img").count() == 6
    page.select_option("#task", "")
    page.select_option("#solver", f"{NAME} + description (stand-in)")
    assert cards.count() == 16
    page.check("#mistakes")
    assert set(cards.locator("h4").all_inner_texts()) == {"split-binary: join"} and cards.count() == 8
    cards.first.locator("summary").click()
    assert HTML in cards.first.locator("pre").inner_text() and page.title() == "ConnectomeBench: tiny"
    assert set(asked) <= {"file:", "data:"}
    assert "synthetic data" in page.locator("header .warning").inner_text()
    assert "size-only scores 1.00, where chance is 0.20" in page.locator("#scores .warning").inner_text()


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


@pytest.mark.parametrize("width", [360, 1280])
def test_it_fits_a_phone_and_a_laptop(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto((report / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_files_beside_it(report):
    table = rows(report / "scores.csv")
    assert ",".join(table[0]).startswith("dataset,protocol,task,solver,prompt,metric,value,ci_low,ci_high,n,n_failed")
    assert all("synthetic data" in row["note"] and not row["solver"].startswith("=") for row in table)
    assert {"scores", "roc", "precision", "telemetry"} <= {path.stem for path in (report / "figures").iterdir()}
