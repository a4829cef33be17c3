import re
from dataclasses import replace

import pytest
from support import shared

from connectomebench.core.records import Dataset, Detection, Detections, Item, Reply, Sheet, Task, Vote
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.cells import study_cells
from connectomebench.evaluate.exam import Exam
from connectomebench.evaluate.jobs import Job
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.pipeline.stages import Pipeline
from connectomebench.report.contents import Report
from connectomebench.report.paper.comparison import agrees, compare
from connectomebench.report.paper.export import write_comparison
from connectomebench.report.paper.figures import printed
from connectomebench.report.scored import Scored
from connectomebench.report.waiting import for_others
from connectomebench.scoring.intervals import Interval
from connectomebench.scoring.results import Results
from connectomebench.solvers.hosted.prices import listing_of
from connectomebench.sources import load_study

STUDY = load_study("paper")
ITEMS = tuple(Item(str(n), Task.MERGE_BINARY, (None,), ("1", "-1")[n % 2], str(n), str(n)) for n in range(296))
MICRONS = Dataset("microns", "mouse", "", items=ITEMS)
SETTINGS = {"kind": "openai", "model": "gpt-4o", "votes": 10}


def sheet(right=150, done=296, **changes):
    votes = tuple(
        Vote(item.id, False, 0, Reply.answering(item.answer if n < right else str(-int(item.answer))))
        for n, item in enumerate(ITEMS[:done])
    )
    return replace(Sheet("microns", Task.MERGE_BINARY, "mine", "null", votes, 296, settings=SETTINGS), **changes)


def cells(tmp_path, *sheets, dataset=MICRONS, study=STUDY, detections=None):
    found = compare(Scored.of(Results(study, (dataset,), sheets, detections)), Workspace(study, tmp_path))
    return {(cell.table, cell.row): cell for cell in found if cell.dataset == "MICrONS"}


@pytest.mark.parametrize(
    ("own", "status", "reason"),
    [
        (sheet(), "reproduced", "sampling error"),
        (sheet(right=200), "differs", "sampling error"),
        (sheet(right=50, done=100, obstacle="the budget is spent"), "partial", "100 of 296"),
        (sheet(right=5, done=10), "partial", "far fewer"),
        (sheet(done=0, obstacle="it needs a key"), "not run", "it needs a key"),
        (sheet(done=0, obstacle="it ended", is_retired=True), "retired", "it ended"),
        (sheet(stand_in="served by localhost"), "stand-in", "localhost"),
        (sheet(settings=SETTINGS | {"votes": 1}), "stand-in", "not the paper's votes"),
        (sheet(settings=SETTINGS | {"background": "white"}), "stand-in", "not the paper's background"),
        (sheet(settings=SETTINGS | {"model": "gpt-6-luna"}, solver="gpt-4o"), "not run", "leaves the cell out"),
    ],
)
def test_each_status(tmp_path, own, status, reason):
    cell = cells(tmp_path, own)["6", "GPT-4o+Null"]
    assert cell.status == status and reason in cell.reason


def test_other_data_or_another_protocol_never_reproduces(tmp_path):
    for change in (
        {"dataset": replace(MICRONS, stand_in="generated")},
        {"study": STUDY.model_copy(update={"protocol": "strict"})},
    ):
        found = cells(tmp_path, sheet(), **change)
        assert found["6", "GPT-4o+Null"].status == found["3", "merge error, positive"].status == "stand-in"


def test_counts_added_rows_and_neurd(tmp_path):
    silent = tuple(Detection(str(n), str(n), "ok", suggestions=0) for n in range(14))
    found = cells(
        tmp_path, sheet(settings={"kind": "constant"}, prompt="none"), detections=Detections("", True, silent, {})
    )
    assert [
        found[key].status for key in [("3", "merge error, negative"), ("3", "split error, negative"), ("6", "mine")]
    ] == ["reproduced", "differs", "added"]
    assert {cell.status for cell in found.values() if cell.table == "H.8"} == {"reproduced"}
    hits = tuple(replace(event, suggestions=1, least_nm=0) for event in silent)
    for events, stand_in, status in (
        (hits, "", "differs"),
        (silent, "a fake", "stand-in"),
        ((*silent[1:], replace(silent[0], status="crashed")), "", "partial"),
    ):
        assert (
            cells(tmp_path, detections=Detections("", True, events, {}, stand_in))["H.8", "hit rate"].status == status
        )


def test_the_rule_allows_for_the_error_of_both_sides():
    paper = Interval(0.70, 0.66, 0.74)
    assert agrees(Interval(0.749, 0.719, 0.779), paper) and not agrees(Interval(0.751, 0.721, 0.781), paper)


def test_the_shipped_study_runs_every_row_by_the_papers_recipe(tmp_path):
    workspace = Workspace(STUDY, tmp_path)
    items = {task: Item(task, task, (None,), "a" if task is Task.SEGMENT_TYPE else "1", "", "") for task in Task}
    data = tuple(Dataset(spec.name, spec.species, "", items=tuple(items.values())) for spec in STUDY.datasets)
    sheets = tuple(
        replace(
            sheet_of(Job(Exam(cell, STUDY, {}, None, ""), workspace)),
            obstacle="",
            votes=(Vote(cell.task, False, 0, Reply("")),),
        )
        for cell in study_cells(STUDY)
    )
    found = compare(Scored.of(Results(STUDY, data, sheets)), workspace)
    assert {cell.reason for cell in found if cell.paper and cell.table in "24567"} == {
        "1 items are done, far fewer than the paper's"
    }


def test_markdown_and_latex_keep_names_as_text(tmp_path):
    write_comparison(tmp_path, list(cells(tmp_path, sheet(settings={"kind": "x"}, solver=r"a|b_\input{x}&")).values()))
    assert r"a\|b\_\\input{x}&" in (tmp_path / "comparison.md").read_text()
    assert r"a|b\_\textbackslash{}input\{x\}\&" in (tmp_path / "comparison.tex").read_text()


def test_the_figures_are_the_papers():
    text, figures = shared("paper.txt").read_text().replace(r"\pm 0.62$", "0.062"), printed()
    for table in "1234567":
        block = re.search(rf"Table {table}: .*\n\n((?:.+\n)+)", text)[1]
        lines = [line.split("\t") for line in block.splitlines() if re.search(r"\t\d", line)]
        ours = [figure for figure in figures if figure.table == table]
        numbers = [[n for n in (f.figure.value, f.figure.low, f.figure.high, f.spread) if n == n] for f in ours]
        assert numbers == [[float(n) for n in re.findall(r"[\d.]+", cell)] for line in lines for cell in line[1:]]
        assert [figure.dataset for figure in ours] == ["FlyWire", "MICrONS"] * (len(ours) // 2)
        if table not in "13":
            assert [f.row.removesuffix("+Null") for f in ours[::2]] == [
                line[0].split(" (")[0].removesuffix("+Null") for line in lines
            ]
    assert "14 events across 14 segments with a hit rate of zero" in text
    assert [figure.figure.value for figure in figures if figure.table == "H.8"] == [14, 14, 0, 0]


def test_an_interval_that_also_holds_chance_is_inconclusive(tmp_path):
    few_neurons = replace(MICRONS, items=tuple(replace(item, neuron=str(n % 6)) for n, item in enumerate(ITEMS)))
    cell = cells(tmp_path, sheet(), dataset=few_neurons)["6", "GPT-4o+Null"]
    assert cell.status == "inconclusive" and cell.ours.low < 0.5 < cell.ours.high


def test_the_successor_that_a_retired_model_names_has_a_row_for_each_of_its_tasks():
    rows = {(cell.spec.label, cell.task) for cell in study_cells(STUDY)}
    ending = [(listing.successor, task) for name, task in rows if (listing := listing_of(name)).successor]
    assert len(ending) == 17 and set(ending) <= rows


def test_with_no_data_the_papers_cells_wait_in_a_few_lines_and_each_names_all_that_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("CONNECTOMEBENCH_RUN", "by make")
    workspace = Workspace(STUDY, tmp_path)
    for spec in STUDY.datasets:
        workspace.save_dataset(Dataset(spec.name, spec.species, STUDY.settings_of(spec), unavailable="no route"))
    report = Report.of(workspace, Pipeline(workspace, study_cells(STUDY)).results(), None)
    first, commands = report.findings.next_step, [for_others(line.command) for line in report.waiting]
    assert (first.cause, commands[0]) == ("no route", "make reproduce STUDY=paper") and len(commands) < 15
    assert "make rate STUDY=paper" in commands and "make baseline-neurd STUDY=paper" in commands
    reason = next(cell.reason for cell in report.comparison if cell.row.startswith("gpt-6-luna"))
    assert all(words in reason for words in ("no route", "OPENAI_API_KEY", "BUDGET_USD"))
    assert report.findings.paper.startswith("Of the 126 numbers in the paper's tables, 0 are reproduced, 0 differ")
