"""A model is scored in one line, and its replies can be looked at."""

import json
import re
from types import SimpleNamespace

import pytest
from standins.models import Models
from standins.published import write_copy
from support import api_study, cli, rows, scores, solver, tiny

from connectomebench.cli.common import ScoreTarget
from connectomebench.cli.dispatch import target_of
from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.pipeline.steps import default_studies
from connectomebench.solvers.local import sizes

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
        (("--model", "gpt-6-luna", "--set", "colour=4"), "^score: solver 'gpt-6-luna': colour is not a known key"),
        (("--model", "gpt-6-luna", "--set", 'prompts=["nul"]'), "^score: .*unknown prompt 'nul'"),
        (("--model", "gpt-6-luna", "--set", "prompts=[null]"), r"cannot read 'prompts=\[null\]'"),
        (("--model", "gpt-6-luna", "--set", "votes=1", "--set", "votes=2"), "each key once"),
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
    assert target_of(ScoreTarget("demo", tmp_path, model=model, base_url=url)).kind == kind


@pytest.mark.parametrize("name", ["1.2.3", "7", "true", "it's '''so'''", "a\\b"])
def test_a_name_stays_text(tmp_path, name):
    assert target_of(ScoreTarget("demo", tmp_path, model="gpt-6-luna", settings=[f"name={name}"])).label == name


def is_taken_for_small(out, model):
    options = target_of(ScoreTarget("demo", out, model=str(model))).options
    return (options.get("mode"), options.get("tiling")) == ("likelihood", False)


@pytest.mark.parametrize(("rows", "is_small"), [(1, True), (3, False)])
def test_a_folders_size_is_read_from_all_its_shards(tmp_path, rows, is_small):
    shards = {"first": "1.safetensors", "second": "2.safetensors"}
    for tensor, name in shards.items():
        header = json.dumps({"__metadata__": {}, tensor: {"shape": [rows, 10**9]}}).encode()
        (tmp_path / name).write_bytes(len(header).to_bytes(8, "little") + header)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert is_taken_for_small(tmp_path, tmp_path) == is_small


@pytest.mark.parametrize(("weights", "is_small"), [(2e8, True), (1e11, False), (None, False)])
def test_a_name_without_a_size_gets_that_of_its_files_and_keeps_it_offline(tmp_path, monkeypatch, weights, is_small):
    listing = SimpleNamespace(siblings=None, safetensors=weights and SimpleNamespace(total=weights))
    monkeypatch.setattr(sizes, "repository_revision", lambda *_: "main")
    monkeypatch.setattr("huggingface_hub.model_info", lambda *_, **__: listing)
    assert is_taken_for_small(tmp_path, "lab/seer-4.5V") == is_small
    listing.safetensors = None
    assert is_taken_for_small(tmp_path, "lab/seer-4.5V") == is_small


def test_a_line_break_in_a_name_makes_no_step(lab, capsys):
    forged = "x\nrun\thost\tforged"
    entry = f'[[solvers]]\nkind = "{{}}"\nmodel = {json.dumps(forged)}\n'
    cli("steps", tiny(lab, entry.format("openai")), "--out", lab)
    said = [line for line in capsys.readouterr().out.splitlines() if "forged" in line]
    assert said and all(line.startswith("say\t") and line.count("\t") == 1 for line in said)
    with pytest.raises(BadInputError, match="line break"):
        cli("steps", tiny(lab, entry.format("vllm"), 'name = "big"\n'), "--out", lab, "--solvers", "big")
    with pytest.raises(BadInputError, match="line break"):
        cli("mounts", tiny(lab, entry.format("transformers").replace('"x', '"/x')), "--out", lab)


@pytest.mark.parametrize(("lacking", "chosen"), [((), "paper"), (("paper",), "tissue"), (("paper", "tissue"), "demo")])
def test_with_no_study_it_takes_the_best_data_that_can_be_had(lacking, chosen):
    visits = default_studies("score", False, lambda study: "no route" if study in lacking else "")
    assert [study for study, goal in visits if goal == "score"] == [chosen]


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
    assert len(pngs) == 20 and all(line in lines for line in sent[tuple(pngs[10:])].splitlines())
    assert said.count("Thinking") == 1000 and "[bold]so" in said and "\x1b" not in said
    assert "which is option 1 of the item" in said and f"Right answer: {row['answer']}" in said
    with pytest.raises(BadInputError, match="has no item 'nothing'"):
        cli("show", lab / "study.toml", "--out", lab, "--item", "nothing")


@pytest.mark.parametrize(
    ("lacking", "is_narrowed", "run"),
    [((), False, "staging fib25 demo paper"), (("staging",), False, "demo paper"), ((), True, "demo paper")],
)
def test_a_first_run_begins_with_real_tissue_and_ends_with_the_papers(lacking, is_narrowed, run):
    visits = default_studies("reproduce", is_narrowed, lambda study: "no route" if study in lacking else "")
    assert [study for study, goal in visits if goal == "reproduce"] == run.split()


def test_on_the_papers_data_its_rows_stand_beside_the_models(tmp_path, capsys):
    write_copy(tmp_path / "copy")
    with Models() as server:
        study = api_study(tmp_path, protocol="paper")
        cli("score", study, "--out", tmp_path, "--model", "seer", "--base-url", f"{server.url}/v1", *TASK)
    assert re.search(r"paper: GPT-4o\+Description +0\.\d\d ±", capsys.readouterr().out)
