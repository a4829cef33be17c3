"""The `proofreader` solver on merge items, whose one piece it cuts at its neck."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import HEAD, cli, scores, solver, tiny, write_study

from connectomebench.core.geometry import Box
from connectomebench.core.parallel import Workers
from connectomebench.core.records import NO, YES, Task
from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.job import volumes_of
from connectomebench.proofread.necks import Necks, cut, neck_features
from connectomebench.proofread.solver import Proofreader
from connectomebench.solvers.base import Example, Training
from connectomebench.sources import load_study
from connectomebench.tasks.questions import Option, Question

VOXEL_NM, CENTRE = (10, 10, 10), np.array([25, 12, 12])
Z, Y, X = np.indices((24, 24, 50)) + 0.5
FROM_AXIS = np.hypot(Y - 12, Z - 12)
LEFT, RIGHT = (np.hypot(FROM_AXIS, X - middle) < 9 for middle in (12, 38))
DUMBBELL = LEFT | RIGHT | ((FROM_AXIS < 2) & (abs(X - 25) < 10))
"""Two balls, and from x = 21 to 29 a bar of 4 x 4 voxels less its corners."""
EGG = np.hypot(FROM_AXIS, (X - 12) / 2) < 5


def measured(folder, labels, *pieces):
    """The features of each piece, which is the ids of its segments."""
    keys = 'automatic = "v.npz:a"\nimage = "v.npz:em"\naxes = "zyx"\nvoxel_nm = { x = 10, y = 10, z = 10 }'
    study = write_study(folder, f'{HEAD}[[datasets]]\nname = "v"\nsource = "volumes"\nspecies = "fly"\n{keys}')
    np.savez(folder / "v.npz", a=labels.astype(np.uint32), em=np.random.default_rng(0).random(labels.shape))
    recipe = volumes_of(Workspace(load_study(study), folder), "v")
    recipe.make_survey(Workers(), Tally())
    necks, box = Necks.of(recipe), Box.around((250, 120, 120), 400)
    return neck_features([necks.graph(piece, box) for piece in pieces])


def answers(examples, *rows):
    """To merge-binary questions with these features, after training on the examples' features and answers."""

    def question(row, key=""):
        return Question(Task.MERGE_BINARY, "", (Option((), tuple, features=row.copy, undrawn_key=key),))

    training = Training("", [Example(question(row, str(n)), answer) for n, (row, answer) in enumerate(examples)], [])
    replies = Proofreader().predict(training, list(map(question, rows)), SimpleNamespace(seed=0))
    return [reply.text.removeprefix("<answer>").removesuffix("</answer>") for reply in replies]


def test_a_dumbbell_is_cut_at_its_neck():
    sides = cut(DUMBBELL, VOXEL_NM, CENTRE)
    assert np.array_equal(sides > 0, DUMBBELL)
    assert sorted(np.unique(sides[ball]).tolist() for ball in (LEFT, RIGHT)) == [[1], [2]]


def test_of_two_necks_the_one_nearer_to_the_centre_is_cut():
    chain = np.concatenate([DUMBBELL[..., :38], DUMBBELL[..., 12:]], axis=2)  # Its balls are at x = 12, 38 and 64.
    for x, is_with_first in ((25, False), (51, True)):
        first, middle, last = cut(chain, VOXEL_NM, np.array([x, 12, 12]))[12, 12, [12, 38, 64]]
        assert first != last and (middle == first) == is_with_first


def test_a_piece_with_no_neck_is_cut_across_at_the_centre():
    spindle = np.hypot(FROM_AXIS, (X - 25) / 3) < 6
    sides = cut(spindle, VOXEL_NM, np.array([30, 12, 12]))
    assert sorted(np.unique(sides[spindle & half]).tolist() for half in (X < 30, X > 30)) == [[1], [2]]


@pytest.mark.parametrize("seam", [X < 25, X < 10, Y < 12], ids=["at the neck", "through a ball", "lengthwise"])
def test_a_piece_of_two_segments_has_the_features_of_the_same_voxels_as_one(tmp_path, seam):
    # Its id lies between theirs, and both sides grow into the gap of one voxel before it.
    neighbour = 5 * ((Y > 22) & ~DUMBBELL)
    one = measured(tmp_path / "one", 7 * DUMBBELL + neighbour, ["7"])
    two = measured(tmp_path / "two", np.where(seam, 3, 9) * DUMBBELL + neighbour, ["3", "9"], ["9", "3"])
    assert one.area.item() > 0 and list(one) == list(two)
    assert np.array_equal(two, [*one.to_numpy()] * 2, equal_nan=True)


def test_a_piece_that_is_too_plain_to_cut_gets_an_answer(tmp_path):
    """An egg has no neck, and this one lies beside the centre. The last piece has no voxel in view."""
    table = measured(tmp_path / "both", np.dstack([7 * DUMBBELL, 3 * EGG]), ["7"], ["3"], ["404"])
    alone = measured(tmp_path / "alone", 3 * EGG, ["3"])
    assert table.isna().all(axis=1).tolist() == [False, True, True] and alone.isna().all(axis=None)
    assert list(alone) == list(table)

    dumbbell, egg, _ = table.to_dict("records")
    assert answers([(dumbbell, YES), (egg, NO)] * 10, dumbbell, egg) == [YES, NO]


def test_errors_that_are_rare_in_training_are_still_found():
    """Of dark necks, 1 in 3 is an error, which is far more than the 1 in 12 of all."""
    dark, bright = {"grey": 0}, {"grey": 1}
    assert answers([(dark, YES), *[(dark, NO)] * 2, *[(bright, NO)] * 9] * 10, dark, bright) == [YES, NO]


@pytest.mark.slow
def test_it_answers_the_merge_tasks_and_keeps_the_features_of_the_split_tasks(lab, capsys):
    study = tiny(lab, solver("proofreader"))
    for tasks in ("split-binary", "merge-binary,merge-choice"):
        cli("run", study, "--out", lab, "--tasks", tasks)
        assert "features" in capsys.readouterr().out
    cli("report", study, "--out", lab)
    assert "tiny: features" not in capsys.readouterr().out
    found = {task: row for (_, task, _, _), row in scores(lab).items()}
    assert set(found) == {"split-binary", "split-choice", "merge-binary", "merge-choice"}
    assert all(row["value"] and "sees more than the pictures" in row["note"] for row in found.values())
