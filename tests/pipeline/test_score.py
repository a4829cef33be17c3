"""A model is scored in one line, and its replies can be looked at."""

import re

import pytest
from standins.models import Models
from standins.published import write_copy
from support import api_study, cli, rows, scores, solver, tiny

from connectomebench.cli.scoring import Scoring
from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.pipeline.order import tour

TASK = ("--tasks", "split-binary")


def score(lab, server, name, *flags):
    study = tiny(lab, solver("constant"), solver("size-only"))
    cli("score", study, "--out", lab, "--model", name, "--base-url", f"{server.url}/v1", *flags)


def test_a_served_model_joins_the_report_and_a_second_is_compared_with_it(lab, capsys):
    with Models(lambda *_: "<answer>-1</answer>", names=["seer-1", "seer-2"]) as server:
        score(lab, server, "seer-1", *TASK)
        said, asked = capsys.readouterr().out, server.calls["chat"]
        assert all(words in said for words in ("Plan for tiny", "SYNTHETIC", "Chance", "size-only (probe)", "constant"))
        server.reply = lambda *_: "<answer>1</answer>"
        score(lab, server, "seer-2", *TASK)
        assert server.calls["chat"] == 2 * asked == 32
    against = [
        line for line in capsys.readouterr().out.partition("On shared items")[2].splitlines() if "seer-1" in line
    ]
    assert against and "+0.00" in against[0]
    cli("report", lab / "study.toml", "--out", lab)
    rates = {key[2]: row["value"] for key, row in scores(lab, metric="true_positive_rate").items() if "seer" in key[2]}
    assert rates == {"seer-1": "0.0", "seer-2": "1.0"} and "seer" not in (lab / "study.toml").read_text()


def test_a_misspelt_model_gets_the_servers_words_and_near_names_and_leaves_no_row(lab):
    with Models(names=["seer-large", "other"]) as server, pytest.raises(BadInputError) as refusal:
        score(lab, server, "seer-lrage")
    assert "`seer-lrage` does not exist" in str(refusal.value) and "names: seer-large" in str(refusal.value)
    assert not (lab / "work/tiny/added").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "name a model"),
        (("--model", "gtp-4o"), "cannot tell where.*names: gpt-4o"),
        (("--model", "gpt-6-luna"), "OPENAI_API_KEY"),
        (("--model", "m", "--base-url", "http://127.0.0.1:9/v1"), "127.0.0.1:9"),
        (("--model", "gpt-6-luna", "--set", "max_itmes=3"), "max_items"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_any_work(lab, flags, message):
    with pytest.raises(BenchError, match=message):
        cli("score", tiny(lab), "--out", lab, *flags)
    assert not (lab / "results/tiny/scores.csv").exists()


@pytest.mark.parametrize(
    ("model", "url", "kind"),
    [
        ("claude-sonnet-5-5", "", "anthropic"),
        ("gpt-6-luna", "", "openai"),
        ("o4-mini", "", "openai"),
        ("HuggingFaceTB/SmolVLM-256M-Instruct", "", "transformers"),
        ("Qwen/Qwen3-VL-8B", "http://localhost:8000/v1", "openai"),
    ],
)
def test_the_name_picks_the_solver(tmp_path, model, url, kind):
    assert Scoring("demo", tmp_path, model=model, base_url=url).entrant.kind == kind


@pytest.mark.parametrize(("lacking", "chosen"), [((), "paper"), (("paper",), "fib25"), (("paper", "fib25"), "demo")])
def test_with_no_study_it_takes_the_best_data_that_can_be_had(lacking, chosen):
    legs = tour("score", False, lambda study: "no route" if study in lacking else "")
    assert [study for study, goal in legs if goal == "score"] == [chosen]


def test_show_gives_the_exact_message_each_whole_reply_and_its_reading(lab, capsys):
    sent, reply = {}, "Thinking " * 500 + "\x1b[2J[bold]so <answer>2</answer>"

    def answer(text, pngs):
        sent[tuple(pngs)] = text
        return reply

    with Models(answer) as server:
        score(lab, server, "seer", "--tasks", "split-choice", "--set", "max_items=2")
    row = next(row for row in rows(lab / "results/tiny/predictions.csv") if row["solver"] == "seer")
    capsys.readouterr()
    cli("show", lab / "study.toml", "--out", lab, "--item", row["id"].upper(), "--solvers", "seer")
    said = capsys.readouterr().out
    lines = [line.strip() for line in said.splitlines()]
    pngs = [(lab / line[1:-1]).read_bytes() for line in lines if line.endswith(".png]")]
    assert len(pngs) == 12 and all(line in lines for line in sent[tuple(pngs[6:])].splitlines())
    assert said.count("Thinking") == 1000 and "[bold]so" in said and "\x1b" not in said
    assert "which is option 1 of the item" in said and f"Right answer: {row['answer']}" in said
    with pytest.raises(BadInputError, match="has no item 'nothing'"):
        cli("show", lab / "study.toml", "--out", lab, "--item", "nothing")


@pytest.mark.parametrize(
    ("lacking", "run"), [((), "demo paper"), (("paper",), "demo paper fib25"), (("paper", "fib25"), "demo paper")]
)
def test_a_first_run_turns_to_real_tissue_where_the_papers_data_cannot_be_had(lacking, run):
    *legs, last = tour("reproduce", False, lambda study: "no route" if study in lacking else "")
    assert [study for study, goal in legs if goal == "reproduce"] == run.split() and last[1] == "conclude"


def test_on_the_papers_data_its_rows_stand_beside_the_models(tmp_path, capsys):
    write_copy(tmp_path / "copy")
    with Models() as server:
        study = api_study(tmp_path, protocol="paper")
        cli("score", study, "--out", tmp_path, "--model", "seer", "--base-url", f"{server.url}/v1", *TASK)
    assert re.search(r"paper: GPT-4o\+Description +0\.\d\d ±", capsys.readouterr().out)
