"""`shots` puts worked examples from the training part before each question."""

import shutil
from dataclasses import replace

import pytest
from standins.models import Models
from support import EM, HEAD, PRICE, TINY, TISSUE, cli, model, scores, solver, write_study

from connectomebench.cli.common import Common
from connectomebench.cli.dispatch import pipeline_of
from connectomebench.core.errors import BadInputError
from connectomebench.core.records import Item, Task
from connectomebench.core.study import SolverSpec
from connectomebench.evaluate.cells import study_cells
from connectomebench.solvers.base import Workload
from connectomebench.solvers.hosted.solvers import Anthropic, OpenAI
from connectomebench.sources import load_study
from connectomebench.tasks.questions import Option, Picture, Question, WorkedExample
from connectomebench.tasks.shots import example_items

BOXES = "box = { y = [0, 80] }\ntrain_box = { y = [80, 160] }\n"
DIVIDED = f'{HEAD}max_edits = 2\ntasks = ["split-binary", "split-choice"]\n{TISSUE}{EM}{BOXES}'


def sites(*rows):
    return [
        Item(pair, Task.SPLIT_BINARY, (None,), answer, pair, "", tuple(pair), neurons=tuple(neurons))
        for pair, answer, neurons in rows
    ]


def test_examples_are_balanced_and_as_far_from_the_test_items_as_can_be():
    yes = [("ba", "1", "A"), ("ac", "1", "A"), ("de", "1", "A"), ("fg", "1", "B")]
    training = sites(*yes, *((f"{n}z", "-1", "CD") for n in range(5)))

    def chosen(shots):
        return sorted(i.id for i in example_items(training, sites(("ab", "1", "A")), shots, seed=1))

    assert chosen(2) == ["0z", "fg"] and chosen(4) == ["0z", "1z", "de", "fg"]
    assert "ac" in chosen(6) and chosen(8) == []


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        (TINY + solver("openai", model="m", shots=4), "'tissue' no training part.*give it a train_box"),
        (DIVIDED + solver("geometry", shots=4), "no model that reads a prompt"),
        (DIVIDED + solver("human", shots=4), "no model that reads a prompt"),
        (DIVIDED + solver("openai", model="m", shots=17), "less than or equal to 16"),
    ],
)
def test_shots_that_cannot_be_given_are_refused(tmp_path, study, cause):
    with pytest.raises(BadInputError, match=cause):
        pipeline_of(Common(str(write_study(tmp_path, study)), tmp_path))


def test_a_model_that_was_scored_with_shots_does_not_stop_a_study_that_has_changed_since(tmp_path):
    scored = SolverSpec(kind="openai", model="m", shots=4)
    for text, names in ((DIVIDED + TISSUE.replace('"tissue"', '"other"'), {"tissue"}), (TINY, set())):
        study = load_study(write_study(tmp_path, text)).with_solvers([scored])
        assert {cell.dataset.name for cell in study_cells(study)} == names


def test_the_plan_counts_the_examples_and_their_cache():
    price, plain = {"input": 1e6, "cached": 1e5, "output": 0}, Workload(Task.SPLIT_BINARY, 10, 10, 0)
    direct, batched = (Anthropic(model="m", price=price, batch=batch) for batch in (False, True))
    each = direct.estimate(plain).tokens_in / 10
    shown = direct.estimate(replace(plain, shots=4))
    assert shown.tokens_in == 50 * each and shown.headroom == pytest.approx(5 * direct.estimate(plain).headroom)
    assert shown.dollars == pytest.approx(10 * each + 4 * each * (1.25 + 9 * 0.1))
    assert batched.estimate(replace(plain, shots=4)).dollars == pytest.approx(25 * each)


@pytest.mark.parametrize(
    ("asked", "mark"),
    [
        (Anthropic(model="m"), "cache_control"),
        (Anthropic(model="m", batch=True), None),
        (OpenAI(model="gpt-6-luna"), "prompt_cache_breakpoint"),
        (OpenAI(model="gpt-6-luna", base_url="http://127.0.0.1:9/v1"), None),
    ],
)
@pytest.mark.slow
def test_the_provider_is_asked_to_cache_what_all_questions_share(asked, mark):
    example, *asked_about = (Option((Picture("front", key, key.encode),), tuple) for key in "abc")
    questions = (Question(Task.SPLIT_BINARY, "Join?", (site,), (WorkedExample(example, "1"),)) for site in asked_about)
    one, other = (asked.wire.body(question, cache=False) for question in questions)
    parts, other_parts = (body["messages"][0]["content"] for body in (one, other))
    marks = [(n, key) for n, part in enumerate(parts) for key in part if "cache" in key]
    assert marks == ([(4, mark)] if mark else []) and parts[:6] == other_parts[:6] and parts[6] != other_parts[6]
    assert one.get("prompt_cache_key") == other.get("prompt_cache_key")


@pytest.mark.slow
def test_every_model_gets_the_same_few_examples_and_show_names_them(phantom, tmp_path, capsys):
    lab, sent = shutil.copytree(phantom, tmp_path / "lab"), []
    with Models(lambda text, pngs: sent.append((text, pngs)) or "<answer>1</answer>") as server:
        study = write_study(lab, DIVIDED + model("anthropic", server, shots=2, price=PRICE))
        cli("reproduce", study, "--out", lab, "--budget-usd", 5)
        for flags in (("--set", "shots=2"), ()):
            cli("score", study, "--out", lab, "--model", "mine", "--base-url", f"{server.url}/v1", *flags)
    shown, plain = sent[:16], sent[16:]
    examples = {tuple(pngs[:10]) for _, pngs in shown}
    assert len(examples) == 1 and set(*examples).isdisjoint(png for _, pngs in plain for png in pngs)
    assert sorted(pngs[10:] for _, pngs in shown) == sorted(pngs for _, pngs in plain * 2)
    assert all(text.count("are one neuron.") == text.count("different neurons.") == 1 for text, _ in shown)
    assert len(list(lab.glob("work/tiny/pictures/??/*-top.png"))) == 4 + 2
    found = {key[2]: row for key, row in scores(lab).items() if key[1] == "split-binary"}
    assert list(found) == ["seer", "mine (2-shot)", "mine"] and len({row["fingerprint"] for row in found.values()}) == 1
    assert "2 worked examples" in found["seer"]["note"]
    capsys.readouterr()
    cli("show", study, "--out", lab, "--solvers", "seer", "--tasks", "split-binary", "--limit", 1)
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert [(lab / line[1:-1]).read_bytes() for line in lines if line.endswith(".png]")] in [pngs for _, pngs in shown]
