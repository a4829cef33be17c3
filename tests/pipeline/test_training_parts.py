"""A volume that is divided in space: tested on one part, and learned from on the others."""

import shutil

import pyarrow.parquet as pq
import pytest
from support import EM, HEAD, TISSUE, cli, scores, solver, write_study

from connectomebench.core.errors import BadInputError
from connectomebench.core.records import BEYOND_QUOTA, Census, Dataset, Part
from connectomebench.core.workspace import Workspace
from connectomebench.prep import _with_stored
from connectomebench.sources import load_study

BOXES = "box = { y = [0, 80] }\nvalidation_box = { y = [80, 115], z = [0, 25], x = [0, 80] }\n"
BOXES += "train_box = { y = [115, 160], z = [0, 35], x = [0, 80] }\n"
DIVIDED = f'{HEAD}max_edits = 4\ntasks = ["split-binary"]\n{TISSUE}{EM}{BOXES}'


@pytest.mark.slow
def test_training_data_is_made_as_far_as_it_is_asked_for_and_stays_apart_from_the_test(phantom, tmp_path):
    lab = shutil.copytree(phantom, tmp_path / "lab")

    def stored(*solvers):
        cli("reproduce", study := write_study(lab, DIVIDED + "".join(solvers)), "--out", lab)
        return Workspace(load_study(study), lab).stored_datasets()

    assert list(stored(solver("constant"))) == ["tissue"]
    drawn = len(list(lab.glob("work/tiny/pictures/??/*.png")))
    few = stored(solver("geometry", max_examples=10))
    assert [len(few[name].items) for name in ("tissue", "tissue.train", "tissue.validation")] == [8, 10, 2]
    assert len(list(lab.glob("work/tiny/pictures/??/*.png"))) == drawn
    before = scores(lab)
    assert [row["n"] for row in before.values()] == ["8"]

    cli("dataset", lab / "study.toml", "--out", lab)
    every = stored(solver("geometry", max_examples=10))
    assert scores(lab) == before and every["tissue.train"].items[:10] == few["tissue.train"].items
    for name, split, (low, high) in (
        ("tissue", "test", (0, 80)),
        ("tissue.validation", "validation", (80, 115)),
        ("tissue.train", "train", (115, 160)),
    ):
        rows = pq.read_table(lab / f"results/tiny/dataset/{split}.parquet").to_pylist()
        assert len(rows) == len(every[name].items) and {row["answer"] for row in rows} == {"1", "-1"}
        assert {(row["dataset"], len(row["images"]), len(row["slices"])) for row in rows} == {("tissue", 3, 2)}
        for item in every[name].items:
            assert 32 * low - 1 <= item.scenes[0].box.center_nm[1] <= 32 * high + 1
            assert (len(item.neurons) == 1) == (item.answer == "1")


@pytest.mark.parametrize(
    ("left", "wanted", "quotas"),
    [
        (5, {"merge": None}, {"split": 10, "merge": None}),
        (5, {"split": 4}, {"split": 10}),
        (5, {"split": 12}, {"split": 12}),
        (0, {"split": 4}, {"split": None}),
    ],
)
def test_a_training_part_grows_by_what_is_asked_and_never_shrinks(left, wanted, quotas):
    census = {"split": Census(10 + left, 10, {BEYOND_QUOTA: left})}
    assert _with_stored(wanted, Dataset("a.train", "fly", "", census=census, part=Part.TRAIN), None) == quotas


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[115, 160]", "[114, 160]", "train_box and validation_box overlap"),
        ("box = { y = [0, 80] }", "box = { z = [0, 80] }", "box and train_box overlap"),
        ("box = { y = [0, 80] }", "", "a box to test on"),
        ("train_box = { y = [115, 160], z = [0, 35], x = [0, 80] }", "", "needs a train_box"),
        ("max_edits = 4", 'protocol = "paper"', "needs the strict protocol"),
    ],
)
def test_parts_that_would_leak_or_cannot_be_made_are_refused(tmp_path, old, new, cause):
    with pytest.raises(BadInputError, match=cause):
        load_study(write_study(tmp_path, DIVIDED.replace(old, new)))
