"""The sums, the rounds and the mapping, on cases that can be checked by hand, and on seeded random ones."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import variation_of_information
from support import write_study

from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.edits.joining import Caution, Joining
from connectomebench.proofread.edits.neurons import Neurons, Traced
from connectomebench.proofread.edits.truth import UNTRACED, Truth, judge
from connectomebench.proofread.graph import tissue
from connectomebench.proofread.graph.features import features
from connectomebench.proofread.job import volumes_of
from connectomebench.sources import load_study


def measured(folder, labels, truth=None, grow=1):
    folder.mkdir(exist_ok=True)
    np.savez(
        folder / "v.npz", a=labels, t=labels if truth is None else truth, em=(np.indices(labels.shape) + 1).prod(axis=0)
    )
    keys = 'automatic = "v.npz:a"\nproofread = "v.npz:t"\nimage = "v.npz:em"\naxes = "zyx"\nspecies = "fly"\n'
    entry = f'name = "v"\nsource = "volumes"\n{keys}voxel_nm = {{ x = 10, y = 20, z = 30 }}\ngrow_voxels = {grow}'
    study = load_study(write_study(folder, f'name = "tiny"\n[[datasets]]\n{entry}'))
    recipe = volumes_of(Workspace(study, folder), "v")
    recipe.describe(Workers(), Tally())
    return tissue.Tissue.measured([recipe], ["image"], 10, Workers(), Tally())


def blobs(seed):
    return np.random.default_rng(seed).integers(0, 9, (4, 5, 6)).repeat(3, 0).repeat(3, 1).repeat(3, 2)


def test_two_boxes_with_a_gap_between(tmp_path):
    labels = np.zeros((4, 5, 12), int)
    labels[..., :4], labels[..., 6:] = 7, 3
    graph = measured(tmp_path, labels).graph
    (row,) = features(graph).to_dict("records")
    assert graph.pieces["voxels"][1:].tolist() == [120, 80] and graph.sites[0, :, :2].tolist() == [[1, 6], [2, 3]]
    assert (row["area"], row["flatness"], row["gap"], row["facing"]) == (4 * 30 * 5 * 20, 1, 1, 0)
    assert (row["small volume"], row["distance"], row["normal to line"]) == pytest.approx((80 * 6000, 70, 1))


@pytest.mark.parametrize("seed", range(3))
def test_joining_pieces_gives_the_sums_of_the_joined_volume_in_any_chunks(tmp_path, monkeypatch, seed):
    labels, groups = blobs(seed), np.array([0, 1, 2, 3, 4, 3, 1, 4, 2])
    whole = measured(tmp_path / "whole", groups[labels], grow=0).graph
    monkeypatch.setattr(tissue, "SIDE", 4)
    monkeypatch.setattr(tissue, "RADII", [1])
    joined = measured(tmp_path / "parts", labels, grow=0).graph.joined(groups)
    assert joined.ends.tolist() == whole.ends.tolist()
    for name in ("moments", "facing", "side normal", "grey image sharp"):
        assert np.allclose(joined.contacts[name], whole.contacts[name], atol=1e-3), name
    for name in ("voxels", "moments", "walls", "bare"):
        assert np.allclose(joined.pieces[name][1:5], whole.pieces[name][1:]), name
    assert np.allclose(joined.surfaces_nm2[:5], whole.surfaces_nm2)
    segments, x, y, z = joined.sites.T
    assert (labels[z, y, x] == segments).all() and (groups[segments.T] == joined.ends).all()


def test_the_variation_of_information_is_scikit_images(tmp_path):
    labels, truth = blobs(0) + 1, blobs(1) // 2
    whole = measured(tmp_path, labels, truth + 1)
    ours = Truth.of(whole.boxes[0].survey, whole.ids).variation
    assert (ours.split, ours.merge) == pytest.approx(variation_of_information(truth, labels))


def test_a_membrane_without_a_truth_does_not_count(tmp_path):
    labels, truth = blobs(0) + 1, (blobs(1) + 1) * (np.arange(18) % 3 > 0)
    whole = measured(tmp_path, labels, truth)
    ours = Truth.of(whole.boxes[0].survey, whole.ids).variation
    assert (ours.split, ours.merge) == pytest.approx(variation_of_information(truth, labels, ignore_labels=[0]))


def row_of(*lengths):
    return np.repeat(np.arange(len(lengths)) + 1, lengths) * np.ones((3, 3, 1), int)


def test_a_sparse_tracing_says_what_is_not_part_of_its_cells(tmp_path):
    painted = np.repeat([7, 0], [9, 11]) * np.ones((3, 3, 1), int)  # It strays one voxel into the third segment.
    whole = measured(tmp_path, row_of(4, 4, 8, 4), painted)
    truth = Truth.of(whole.boxes[0].survey, whole.ids)
    assert truth.bodies.tolist() == [0, 1, 1, UNTRACED, UNTRACED]
    is_judged, is_right = judge(truth.bodies[whole.graph.ends])
    assert is_judged.tolist() == [True, True, False] and is_right[:2].tolist() == [True, False]
    after = truth.joined(np.array([0, 1, 1, 1, 4])).variation
    assert (truth.variation.split, truth.variation.merge, after.split, after.merge) == (1, 0, 0, 1)


def sure(probability):
    return lambda state: np.full(len(state.ends), probability)


def test_whole_neurons_need_more_than_a_speck_does(tmp_path):
    graph = measured(tmp_path, row_of(1, 100, 100)).graph
    joining = Joining(graph, sure(0.9), Caution(neuron_nm3=graph.volumes_nm3[2]))
    joining.descend(0.8)
    assert joining.groups.tolist() == [0, 2, 2, 3]


def test_a_runaway_is_stopped(tmp_path):
    graph = measured(tmp_path, row_of(*[2] * 20, 9)).graph
    joining = Joining(graph, sure(0.99), Caution(most_gain_nm3=3 * graph.volumes_nm3[1]))
    joining.descend(0.8)
    assert np.bincount(joining.groups).max() == 4 and set(joining.stopped.values()) == {0.99}
    assert (joining.lowest_before_runaway(sure=1), joining.lowest_before_runaway(sure=0.95)) == (0.995, 0.3)


@pytest.mark.parametrize("seed", range(3))
def test_no_chain_of_joins_brings_two_traced_cells_together(tmp_path, seed):
    graph, cells = measured(tmp_path, blobs(seed)).graph, np.array([0, 1, 0, 0, 2, 0, 0, 3, 1])
    joining = Joining(graph, sure(0.99), cells=cells)
    joining.descend(0.8)
    assert len(set(joining.groups[[1, 4, 7]])) == len(set(joining.groups[1:])) == 3


def test_the_tracing_joins_its_cells_and_keeps_them_apart_but_only_within_one_tracing():
    tracing = [
        Traced("1", 0, "a", True),
        Traced("2", 0, "a", True),
        Traced("4", 0, "b", True),
        Traced("5", 1, "b", True),
    ]
    neurons = Neurons([("2", "3"), ("3", "4"), ("1", "5")], {("1", "4"): True}, tracing)
    assert dict(neurons.mapping()) == {"1": "1", "2": "1", "3": "1", "5": "1", "4": "4"}
    assert neurons.overruled == [("1", "4")]


def test_a_fragment_that_suits_two_neurons_joins_only_one(tmp_path):
    graph = measured(tmp_path, np.repeat([1, 2, 3], [8, 1, 9]) * np.ones((3, 3, 1), int)).graph
    joining = Joining(graph, lambda state: np.where(state.pieces["voxels"][state.ends].min(axis=1) < 10, 0.9, 0.1))
    joining.descend(0.5)
    ranked = joining.ranked()
    assert ranked.level.tolist() == [0.9, 0] and ranked.probability.tolist() == [0.9, 0.1]


def test_a_no_keeps_two_pieces_apart_through_a_third():
    neurons = Neurons([("1", "2"), ("2", "3"), ("3", "10")], {("1", "3"): False})
    assert neurons.mapping() == [("1", "1"), ("2", "1"), ("3", "3"), ("10", "3")]


PAIRS = st.sampled_from(list(itertools.combinations("1234567", 2)))


@given(st.lists(PAIRS), st.dictionaries(PAIRS, st.booleans()))
def test_every_decision_holds_unless_a_later_one_contradicts_it(accepted, verdicts):
    neurons = Neurons(accepted, verdicts)
    mapping = dict(neurons.mapping())
    for (one, other), is_join in verdicts.items():
        assert ((mapping[one] == mapping[other]) == is_join) != ((one, other) in neurons.overruled)
    assert all(neurons.are_one(pair) != neurons.are_apart(pair) for pair in accepted)
    assert all(mapping[neuron] == neuron for neuron in mapping.values())
    assert not set(list(verdicts)[:2]) & set(neurons.overruled)
