"""What a command says when it ends is true, and in plain words."""

from types import SimpleNamespace

import pytest
from standins.published import Hub
from standins.server import Response
from support import cli, command, solver, tiny, write_study

from connectomebench.evaluate.cells import study_cells
from connectomebench.report.proofreading import missed_precision
from connectomebench.sources import load_study


@pytest.mark.parametrize(("wrong", "words"), [(0.12, "88.0%, misses the 95%"), (0.05, ""), (0.01, "")])
def test_a_missed_precision_is_said(wrong, words):
    done = SimpleNamespace(wanted=SimpleNamespace(threshold="precision", precision=0.95))
    said = missed_precision(done, SimpleNamespace(after=SimpleNamespace(judged=100, wrong_share=wrong)))
    assert words in said and bool(said) == bool(words)


@pytest.mark.parametrize(("model", "is_stand_in"), [("our-own-vlm", False), ("gpt-4o", True)])
def test_only_a_providers_model_served_by_another_is_a_stand_in(tmp_path, model, is_stand_in):
    study = load_study(tiny(tmp_path, solver("openai", model=model, base_url="http://127.0.0.1:8000/v1")))
    assert bool(study_cells(study)[0].solver.stand_in()) == is_stand_in


def test_the_plan_does_not_ask_for_more_answers_in_a_file_that_it_has_not_read(tmp_path, scrap, capsys):
    (answers := tmp_path / "mine.csv").write_text("id,answer\nabc,1\n")
    for path in scrap.iterdir():
        (tmp_path / path.name).symlink_to(path)
    cli("plan", tiny(tmp_path, solver("answers", file=str(answers))), "--out", tmp_path)
    said = capsys.readouterr().out
    assert "read its file" in said and "missing answers" not in said


@pytest.mark.slow
def test_a_refusal_of_the_papers_data_is_told_in_words_and_in_full_on_request(tmp_path):
    study = write_study(tmp_path, 'name = "x"\n[[datasets]]\nname = "y"\nsource = "published"\nspecies = "mouse"\n')
    with Hub(tmp_path) as hub:
        hub.intercept = lambda _: Response({"error": "blocked by policy"}, 403)
        said = command("reproduce", study, "--out", tmp_path, HF_ENDPOINT=hub.url).replace(str(tmp_path), "")
        details = command("run", study, "--out", tmp_path, "--details", HF_ENDPOINT=hub.url)
    assert "may not fetch" in said and "HTTP" not in said and "blocked by policy" not in said
    assert "HTTP 403: 'blocked by policy'" in details and "Tokens in" not in said
