import pytest
from resnet_baseline import ResNet
from support import cli, solver, tiny

from connectomebench.core.protocol import PAPER, STRICT
from connectomebench.public import Item, Task


def pool(task):
    return [Item(str(n), task, (), "ab"[n % 4 == 0], str(n), str(n // 4)) for n in range(200)]


def test_splits_are_80_20_with_five_stratified_folds():
    (only,) = ResNet().splits(pool(Task.SEGMENT_TYPE), PAPER, seed=1)
    assert (len(only.train), len(only.test)) == (160, 40)
    splits = ResNet().splits(pool(Task.SPLIT_BINARY), PAPER, seed=1)
    assert [(len(s.train), len(s.validation), s.test) for s in splits] == [(128, 32, splits[0].test)] * 5
    assert all(sum(item.answer == "b" for item in split.validation) == 8 for split in splits)


@pytest.mark.parametrize("task", [Task.SEGMENT_TYPE, Task.MERGE_CHOICE])
def test_under_strict_no_neuron_is_on_two_sides_and_no_epoch_is_chosen_on_test_items(task):
    for split in ResNet().splits(pool(task), STRICT, seed=1):
        sides = [{item.neuron for item in side} for side in (split.train, split.validation, split.test)]
        assert all(sides) and sum(map(len, sides)) == 50


def test_without_a_gpu_plan_leaves_the_full_recipe_out_unless_asked(lab, capsys):
    cli("plan", study := tiny(lab, solver("resnet")), "--out", lab)
    assert "here: name it in SOLVERS" in capsys.readouterr().out
    cli("plan", study, "--out", lab, "--solvers", "resnet")
    assert "skip" not in capsys.readouterr().out
