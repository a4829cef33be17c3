"""The standard set is frozen, and its table follows from the committed answers."""

from dataclasses import replace

import pytest
from support import ROOT, cli, rows, shared, solver, tiny, write_study

from connectomebench.cli.common import Common
from connectomebench.cli.dispatch import pipeline_of
from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.records import DRAWING, Task
from connectomebench.core.study import SAMPLING, SHIPPED
from connectomebench.report import results_table
from connectomebench.report.scored import Scored
from connectomebench.scoring import table
from connectomebench.scoring.fingerprints import question_keys
from connectomebench.scoring.table import ResultsTable, add_rows
from connectomebench.sources import load_study

FROZEN = {1: "8448bedea816"}
"""By version: the key of all that shapes the questions. An entry never changes."""


def test_the_standard_set_changes_only_with_its_version():
    study = load_study("tissue")
    assert digest(SAMPLING, DRAWING, list(map(study.settings_of, study.with_parts)))[:12] == FROZEN[study.version]


@pytest.mark.slow
def test_the_first_questions_of_the_standard_set_are_those_of_its_table(tmp_path, monkeypatch):
    monkeypatch.setenv("CONNECTOMEBENCH_MIRROR", str(shared("data")))
    text = (
        (SHIPPED / "tissue.toml").read_text().split("[[solvers]]")[0].replace(', "merge-binary"]', "]\nmax_edits = 20")
    )
    cli("prep", study := write_study(tmp_path, text), "--out", tmp_path, "--workers", 1)
    committed, datasets = ResultsTable.read().questions, pipeline_of(Common(str(study), tmp_path)).datasets()
    for name in ("mouse", "fly"):
        first = {item.id for item in committed[name, Task.SPLIT_BINARY][:40]}
        assert set(question_keys(datasets[name], "strict").values()) == first


@pytest.mark.slow
def test_the_page_and_the_csv_file_are_what_the_answers_give(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path / "docs", results_table.START + results_table.END, "results.md")
    cli("table", "--update")
    assert results_table.PAGE.read_text() in (ROOT / results_table.PAGE).read_text()
    assert rows(results_table.CSV) == rows(ROOT / results_table.CSV)


def test_an_added_row_scores_as_it_did_in_its_run_and_other_questions_are_refused(lab, monkeypatch):
    study = tiny(lab, solver("constant"), solver("constant", name="few", max_items=4))
    study.write_text(study.read_text().replace("max_edits = 8", "max_edits = 8\nversion = 1"))
    cli("run", study, "--out", lab)
    results = pipeline_of(Common(str(study), lab)).results()
    results = replace(results, sheets=tuple(sheet for sheet in results.sheets if sheet.task.is_binary))
    add_rows(results, ["constant"], "always yes", lab / "table")
    monkeypatch.setattr(table, "STANDARD", study)
    committed = ResultsTable.read(lab / "table")

    def figures(found, name):
        scores = (score for score in Scored.of(found).scores if score.sheet.solver == name)
        return {s.sheet.task: (s.sheet.fingerprint, s.n, s.metrics["accuracy"].value) for s in scores}

    assert figures(committed.results(), "constant") == figures(results, "constant") != figures(results, "few")
    assert figures(committed.beside(results, "few"), "constant") == figures(results, "few")
    assert figures(committed.results(4), "constant") == figures(results, "few")
    with pytest.raises(BadInputError, match="has no answers of 'other'"):
        add_rows(results, ["other"], "", lab / "table")
    renamed = replace(results, sheets=tuple(replace(sheet, solver="Constant") for sheet in results.sheets))
    with pytest.raises(BadInputError, match="has a row 'constant' already"):
        add_rows(renamed, ["Constant"], "", lab / "table")
    marked = replace(results, sheets=tuple(replace(sheet, stand_in="a mock") for sheet in results.sheets))
    with pytest.raises(BadInputError, match="takes no stand-in"):
        add_rows(marked, ["few"], "", lab / "table")
    changed = replace(results, datasets=tuple(replace(dataset, sampling=0) for dataset in results.datasets))
    with pytest.raises(BadInputError, match="other questions need a new version"):
        add_rows(changed, ["constant"], "", lab / "table")
