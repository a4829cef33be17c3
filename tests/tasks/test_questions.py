import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, TISSUE, items, solver, tiny, write_study

from connectomebench.cli.common import Common
from connectomebench.cli.dispatch import pipeline_of
from connectomebench.core.errors import BadInputError
from connectomebench.core.records import Item, Task
from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study
from connectomebench.tasks.prompts import Templates
from connectomebench.tasks.questions import Questions
from connectomebench.tasks.splits import folds, subset


def test_a_question_holds_no_label_or_id(drawn):
    study = load_study(drawn / "study.toml")
    questions, texts = Questions(Workspace(study, drawn)), {}
    for item in items(study.path, drawn):
        text = Templates(study).prompt(item.task, "description").text("mouse", item.scenes[0])
        question = questions.pose(item, text)
        assert set(vars(question)) == {"task", "text", "options", "examples"} and not question.examples
        assert not any(name in repr(question) for name in (item.edit, "body-", str(drawn)))
        assert all(b"tEXt" not in picture.png()[:200] for picture in question.pictures)
        texts.setdefault(item.task, set()).add(re.sub(r"\d+ x \d+ x \d+", "", text))
        assert texts.setdefault((item.task, item.edit), text) == text, "the box's size must not tell yes from no"
    assert all(len(texts[task]) == 1 for task in Task)


def test_prompts_build_on_each_other_and_state_the_true_box(drawn):
    templates, scene = Templates(load_study("demo")), items(drawn / "study.toml", drawn, "split-binary")[0].scenes[0]
    null, described, guided = (
        templates.prompt(Task.SPLIT_BINARY, n).text("fly", scene) for n in ("null", "description", "heuristics")
    )
    assert set(null.splitlines()) < set(described.splitlines()) < set(guided.splitlines())
    assert "{0:.0f} x {0:.0f} x {0:.0f} nm".format(scene.box.size_nm[0]) in null and guided.count("\n- ") == 7
    assert templates.prompt(Task.MERGE_BINARY, "heuristics") is None


def test_a_study_replaces_templates_and_adds_prompts(tmp_path):
    study = load_study(write_study(tmp_path, 'templates = "mine"\n' + TINY))
    write_study(tmp_path / "mine", "Costs $5. $guidance", "split-binary.txt")
    write_study(tmp_path / "mine", "Look twice.", "split.careful.txt")
    prompt = Templates(study).prompt(Task.SPLIT_BINARY, "careful")
    assert prompt.template.startswith("Costs $5") and prompt.rules.endswith("Look twice.")
    write_study(tmp_path / "mine", "$speces", "split-binary.txt")
    with pytest.raises(BadInputError, match="did you mean 'species'"):
        Templates(study).prompt(Task.SPLIT_BINARY, "null")


pools = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9)), min_size=1, max_size=60).map(
    lambda drawn: [
        Item(str(n), Task.SEGMENT_TYPE, (), answer, str(n), str(neuron)) for n, (answer, neuron) in enumerate(drawn)
    ]
)


@given(pools, st.integers(1, 30))
def test_subsets_are_balanced_nested_and_blind_to_order(pool, size):
    chosen = subset(pool, 1, None, size)
    assert chosen == subset(pool[::-1], 1, None, size + 5)[:size]
    taken = {answer: sum(item.answer == answer for item in chosen) for answer in "abc"}
    assert all(taken[item.answer] >= max(taken.values()) - 1 for item in pool if item not in chosen)


@given(pools)
def test_strict_folds_hold_each_item_once_and_each_neuron_in_one(pool):
    dealt = folds(pool, 5, by_neuron=True, seed=1)
    assert sorted(item.id for fold in dealt for item in fold) == sorted(item.id for item in pool)
    assert sum(len({item.neuron for item in fold}) for fold in dealt) == len({item.neuron for item in pool})


def test_a_scene_in_two_datasets_has_the_features_of_each(lab):
    pipeline = pipeline_of(Common(str(tiny(lab, TISSUE.replace('"tissue"', '"with-em"'), solver("proofreader"))), lab))
    tissue = pipeline.datasets()["tissue"]
    datasets = {"tissue": tissue, "with-em": replace(tissue, name="with-em")}
    scenes = list({scene for item in tissue.items for scene in item.scenes})
    measured = {"tissue": {"area": 1}, "with-em": {"area": 1, "grey": 2}}
    for name, row in measured.items():
        assert all(
            "measured" in job.exam.missing_input for job in pipeline.jobs(datasets) if job.cell.dataset.name == name
        )
        pipeline.workspace.features.put(name, name, scenes, list(row), np.array([[*row.values()]] * len(scenes)))
    seen = {}
    for job in pipeline.jobs(datasets):
        first = job.exam.rounds[0]
        for question in (first.trials[0].request.question, first.training.examples[0].question):
            seen.setdefault(job.cell.dataset.name, []).append(question.options[0].features())
    assert seen == {name: [row] * 8 for name, row in measured.items()}
