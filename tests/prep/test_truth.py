"""A question has one answer, and another task's items do not tell it."""

import numpy as np
import pandas as pd
import pytest
from support import HEAD, cli, datasets, items, write_study

from connectomebench.volumes.overlap import spares

RODS = """tasks = ["split-binary"]
[[datasets]]
name = "rods"
source = "volumes"
species = "mouse"
automatic = "rods.npz:automatic"
proofread = "rods.npz:proofread"
axes = "zyx"
voxel_nm = { x = 20, y = 20, z = 20 }
min_piece_um3 = 0.003
"""


def rods_study(folder, astray):
    """Two broken rods, far apart, each with a stranger beside it. The truth of the first is changed at `astray`."""
    automatic = np.zeros((16, 60, 90), np.uint8)
    for first, y in ((1, 5), (4, 35)):
        automatic[5:11, y : y + 6, 5:55], automatic[5:11, y : y + 6, 55:85] = first, first + 1
        automatic[5:11, y + 6 : y + 12, 48:50] = automatic[5:11, y + 12 : y + 18, 22:50] = first + 2
    automatic[0, 0, 0] = automatic[-1, -1, -1] = 7
    proofread = np.array([0, 1, 1, 2, 3, 3, 4, 5], np.uint8)[automatic]
    proofread[astray[0]] = astray[1]
    np.savez(folder / "rods.npz", automatic=automatic, proofread=proofread)
    return write_study(folder, HEAD + RODS)


@pytest.mark.parametrize(
    ("astray", "kept"),
    [
        pytest.param((np.s_[:0], 0), 2, id="nothing"),
        pytest.param((np.s_[5:11, 17:23, 22:24], 1), 2, id="a little of the stranger, far away"),
        pytest.param((np.s_[5:11, 17:23, 22:26], 1), 1, id="an eighth of the stranger"),
        pytest.param((np.s_[5:11, 11:15, 48:50], 1), 1, id="the stranger at its contact"),
        pytest.param((np.s_[5:11, 5:11, 81:85], 2), 1, id="an eighth of the partner"),
        pytest.param((np.s_[5:11, 5:11, 55:57], 2), 1, id="the partner at its contact"),
    ],
)
def test_a_piece_that_straddles_two_neurons_is_not_shown(tmp_path, astray, kept):
    cli("prep", study := rods_study(tmp_path, astray), "--out", tmp_path)
    census = datasets(study, tmp_path)[0].census["split"]
    assert (census.found, census.kept) == (2, kept)


def test_a_merge_items_segment_is_in_no_other_edit(lab):
    found = items(lab / "study.toml", lab)
    for item in (item for item in found if item.task == "merge-binary" and len(item.segments) == 1):
        assert {other.edit for other in found if item.segments[0] in other.segments and other.edit} <= {item.edit}


def test_spares_are_of_the_merged_segments_size_and_cost_few_split_errors():
    voxels = [0, 1000, 1000, 1010, 900, 1100, 1200, *[50] * 9]
    segments = pd.DataFrame({"voxels": voxels, "merged": np.arange(16) == 1, "error_free": np.arange(16) > 1})
    assert np.flatnonzero(spares(segments, pd.DataFrame({"one": [2], "other": [3]}))).tolist() == [4, 5, 6]
