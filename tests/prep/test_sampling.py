import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier
from support import SMALL, cli, command, datasets, items, scores, small_study, snemi_study, solver, write_study
from trimesh.creation import box

from connectomebench.core.geometry import Mesh, find_interface
from connectomebench.core.workspace import Workspace
from connectomebench.prep.merge_errors import margin_nm
from connectomebench.sources import load_study
from connectomebench.sources.segmentation import search_slab


@pytest.mark.parametrize(("gap_nm", "depth_nm"), [(0, 120), (212, 320), (1000, 880)])
def test_the_slab_grows_with_the_gap(gap_nm, depth_nm):
    assert search_slab((0, 0, 0), gap_nm).size_nm == (256, 256, depth_nm)


@pytest.mark.parametrize(("length_nm", "expected"), [(100, 4096), (3000, 6000)])
def test_the_merge_margin(length_nm, expected):
    assert margin_nm(*(Mesh.of(b.vertices, b.faces) for b in (box((50, length_nm, 9)), box((9000, 9, 9))))) == expected


@pytest.mark.slow
def test_the_seed_alone_decides_the_items(scrap, tmp_path):
    study, outs = small_study(scrap, tmp_path), (tmp_path / "one", tmp_path / "two")
    for workers, out in enumerate(outs, 1):
        command("prep", study, "--out", out, "--workers", workers)
    assert datasets(study, outs[0]) == datasets(study, outs[1])
    cli("prep", other := write_study(study.parent, "seed = 7\n" + SMALL, "other.toml"), "--out", outs[1])
    assert {item.id for item in items(other, outs[1])} != {item.id for item in items(study, outs[0])}


def test_every_edit_is_accounted_for_and_strict_distractors_are_matched(drawn):
    study = drawn / "study.toml"
    for census in datasets(study, drawn)[0].census.values():
        assert census.kept == 8 < census.found == census.kept + sum(census.left_out.values())
    store = Workspace(load_study(study), drawn).meshes
    for item in items(study, drawn, "split-choice"):
        (blue, one), (same, other) = map(store.in_view, item.scenes)
        assert 1 / 4 < one.area_nm2 / other.area_nm2 < 4
        # Pieces may meet twice. The centre lies on a contact, or within the 120 nm of the missing slices.
        assert all(mesh.distances_nm((0, 0, 0)).min() < 100 for mesh in (blue, one, same, other))


def contact_distance_accuracy(study, out):
    """Out of fold, from nothing but how far the blue-orange contact is from the picture's centre."""
    store, found = Workspace(load_study(study), out).meshes, items(study, out, "split-binary")
    contacts = [find_interface(*store.in_view(item.scenes[0]), 10**4) for item in found]
    distances = [[np.linalg.norm(contact.contact_nm)] for contact in contacts]
    answers, neurons = [item.answer for item in found], [item.neuron for item in found]
    return cross_val_score(
        DecisionTreeClassifier(max_depth=2), distances, answers, groups=neurons, cv=GroupKFold(5)
    ).mean()


@pytest.mark.slow
def test_on_snemi3d_strict_closes_the_shortcuts_and_geometry_still_works(tmp_path):
    """On 120 edits. `make bench` scores all of them."""
    more = 'max_edits = 120\ntasks = ["split-binary", "split-choice"]'
    study = snemi_study(tmp_path, more=more, solvers=solver("size-only", tasks=["split-binary"]) + solver("geometry"))
    cli("reproduce", study, "--out", tmp_path)
    assert datasets(study, tmp_path)[0].census["split"].found == pytest.approx(1440, rel=0.1)
    found = {(task, name): row for (_, task, name, _), row in scores(tmp_path, "snemi3d").items()}
    assert float(found["split-binary", "size-only"]["value"]) <= 0.60
    assert contact_distance_accuracy(study, tmp_path) <= 0.60
    for task, target in (("split-binary", 0.85), ("split-choice", 0.92)):
        assert float(found[task, "geometry"]["value"]) >= target and float(found[task, "geometry"]["ci_low"]) > 0.7

    more = 'max_edits = 40\ntasks = ["split-binary", "merge-binary"]'
    cli("prep", paper := snemi_study(tmp_path, "paper", more), "--out", tmp_path)
    assert datasets(paper, tmp_path)[0].census["merge"].found == pytest.approx(29, rel=0.1)
    assert contact_distance_accuracy(paper, tmp_path) > 0.85
