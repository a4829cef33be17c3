"""Complete neurons and run length, on rods whose lengths can be worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from support import cli, rows, write_study

from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.edits.counts import Skeletons
from connectomebench.proofread.edits.truth import Truth
from connectomebench.proofread.job import volumes_of
from connectomebench.sources import load_study
from connectomebench.volumes import skeletons


def chains(*neurons, untraced=()):
    """Each is given as the piece at each of its nodes, which are 100 nm apart and hold one voxel."""
    pieces, sizes = np.concatenate(neurons), list(map(len, neurons))
    bodies, parents = np.arange(1, len(sizes) + 1).repeat(sizes), np.arange(len(pieces)) - 1
    parents[np.cumsum(sizes) - sizes] += 1
    shared = csr_array((np.ones(len(pieces), int), (pieces, bodies)), (10, len(sizes) + 1))
    nodes = Skeletons(pieces, bodies, parents, 100.0 * (parents != np.arange(len(pieces))))
    return Truth(shared, np.bincount(np.array(untraced, int), minlength=10), nodes)


def figures(truth):
    counts = truth.variation.counts
    return counts.whole, counts.neurons, counts.run_nm


def truth_of(folder, labels, bodies, voxel_nm=(10, 10, 10)):
    np.savez(folder / "v.npz", a=labels, t=bodies)
    keys = 'name = "v"\nsource = "volumes"\nautomatic = "v.npz:a"\nproofread = "v.npz:t"\naxes = "zyx"\nspecies = "fly"'
    size = "voxel_nm = {{ x = {}, y = {}, z = {} }}".format(*voxel_nm)
    study = load_study(write_study(folder, f'name = "tiny"\n[[datasets]]\n{keys}\n{size}'))
    (recipe := volumes_of(Workspace(study, folder), "v")).describe(SimpleNamespace(map=map), Tally())
    return Truth.of(recipe.survey, recipe.survey.table("segments").id.to_numpy())


def test_a_split_shortens_the_runs_and_its_join_restores_them():
    truth = chains([1] * 7 + [2] * 4, [3] * 11)
    assert figures(truth) == (1, 2, (600**2 + 300**2 + 1000**2) / 2000)
    assert figures(truth.joined(np.array([0, 1, 1, *range(3, 10)]))) == (2, 2, 1000)
    assert truth.variation.counts.perfect_run_nm == 1000


def test_two_foreign_nodes_are_tolerated_and_a_third_voids_the_piece():
    assert figures(chains([1] * 21, [1] * 2 + [2] * 19)) == (2, 2, (2000**2 + 100**2 + 1800**2) / 4000)
    assert figures(chains([1] * 21, [1] * 3 + [2] * 18)) == (0, 2, 1700**2 / 4000)


def test_a_merge_into_untraced_tissue_counts_and_a_scrap_is_no_neuron():
    assert figures(chains([1] * 9, untraced=[1])) == (1, 1, 800)
    assert figures(chains([1] * 9, untraced=[1, 1])) == (0, 1, 0)
    assert figures(chains([1] * 9, [2, 2]))[:2] == (1, 1)


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=12), min_size=1, max_size=4), st.permutations(range(10))
)
def test_counts_are_bounded_by_the_truths_and_depend_on_no_numbering(neurons, order):
    truth = chains(*neurons)
    whole, count, run_nm = figures(truth)
    perfect = figures(chains(*([n] * len(own) for n, own in enumerate(neurons, 1))))
    assert perfect == (count, count, truth.variation.counts.perfect_run_nm) and whole <= count and run_nm <= perfect[2]
    assert figures(truth.joined(np.array(order))) == (whole, count, run_nm)
    assert figures(Truth.side_by_side([truth, truth])) == (2 * whole, 2 * count, run_nm)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0)])
def test_a_rod_is_as_long_as_from_its_first_node_to_its_last(tmp_path, axes):
    bodies = np.zeros((16, 16, 320), np.uint64)
    bodies[:8, :8] = 2**63 + 1
    labels = np.where(np.arange(320) < 160, bodies, bodies * np.uint64(3))
    truth = truth_of(tmp_path, labels.transpose(axes), bodies.transpose(axes))
    # Twenty nodes lie 160 nm apart, ten in each segment.
    assert figures(truth) == (0, 1, round(2 * 1440**2 / 3040, 1))
    assert figures(truth.joined(np.array([0, 1, 1]))) == (1, 1, 3040)


@pytest.mark.slow
def test_a_thick_branched_body_in_flat_voxels_has_its_length_in_any_chunks(tmp_path, monkeypatch):
    bodies = np.zeros((100, 30, 300), int)
    bodies[:8, 3:27], bodies[:, 3:27, 138:162] = 1, 1
    found = []
    for side in (192, 45):
        monkeypatch.setattr(skeletons, "CHUNK_SIDE", side)
        (tmp_path / str(side)).mkdir()
        found.append(figures(truth_of(tmp_path / str(side), bodies, bodies, (10, 10, 30))))
    assert found[0] == found[1] == (1, 1, pytest.approx(3000 + 2880, rel=0.1))


def test_a_body_that_no_segment_holds_has_no_run(tmp_path):
    bodies = np.ones((8, 16, 160), int) + (np.arange(16) >= 8)[:, None]
    assert figures(truth_of(tmp_path, bodies * (bodies == 2), bodies)) == (1, 2, 1440 / 2)


@pytest.mark.slow
@pytest.mark.page
def test_the_table_the_terminal_and_the_page_give_the_same_counts(ranked, capsys):
    cli("proofread", ranked / "study.toml", "--out", ranked)
    before, after, oracle = rows(ranked / "results/tiny/proofread/neurons.csv")
    assert float(before["run_length_um"]) < float(after["run_length_um"]) <= float(after["perfect_run_length_um"])
    counts = [row["complete_and_pure"] for row in (before, after, oracle)]
    assert f"{counts[0]} to {counts[1]}, of {after['neurons']}" in capsys.readouterr().out
    assert "".join(f"<td>{count}</td>" for count in counts) in (ranked / "results/tiny/report.html").read_text()
