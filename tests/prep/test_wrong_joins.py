"""The merge errors of `agglomerated_merges`, on rods whose membranes are known."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.ndimage import label
from support import cli, command, datasets, items, write_study
from trimesh import Trimesh

from connectomebench.agents.item_views import EmVolume, ItemViews
from connectomebench.core.errors import BadInputError
from connectomebench.core.workspace import Workspace
from connectomebench.prep.wrong_joins import without_pairs
from connectomebench.sites.slices import slice_panels
from connectomebench.sources import load_study, source_for
from connectomebench.sources.segmentation import Join, WrongJoin
from connectomebench.sources.source import Offer

RODS, WIDE, BREAK, LONG, MARGIN = 12, 10, 14, 28, 6
"""Each rod lies along x, and is broken into the fragments 2n + 1 and 2n + 2."""
FLAWED = (2, 8)
"""These rods have no membrane towards the next, along their first fragment."""


def tissue():
    _, y, x = np.indices((WIDE, RODS * WIDE, LONG))
    rod, across = np.divmod(y, WIDE)
    automatic = (2 * rod + 1 + (x >= BREAK)) * (x != BREAK)  # A gap parts the two fragments.
    em = np.where((across == 0) | (across == WIDE - 1), 20, 200 - rod)
    for flawed in FLAWED:
        em[np.isin(y, (WIDE * flawed + WIDE - 1, WIDE * flawed + WIDE)) & (x < BREAK - 1)] = 250
    return {name: np.pad(voxels, MARGIN) for name, voxels in {"a": automatic, "p": rod + 1, "em": em}.items()}


def study(folder, arrays, keys='image = "v.npz:em"', protocol="strict"):
    folder.mkdir(exist_ok=True)
    np.savez(folder / "v.npz", **arrays)
    head = f'name = "tiny"\nprotocol = "{protocol}"\ntasks = ["merge-binary"]\naudit = false\n[[datasets]]\n'
    entry = 'name = "rods"\nsource = "volumes"\nspecies = "fly"\nautomatic = "v.npz:a"\nproofread = "v.npz:p"\n'
    sizes = 'axes = "zyx"\nvoxel_nm = { x = 20, y = 20, z = 20 }\nmin_piece_um3 = 0.001\n'
    return write_study(folder, f"{head}{entry}{sizes}agglomerated_merges = true\n{keys}")


def prepared(folder, arrays, keys="", workers=1):
    path = study(folder, arrays, f'image = "v.npz:em"\n{keys}')
    cli("prep", path, "--out", folder, "--workers", workers)
    workspace = Workspace(load_study(path), folder)
    return workspace, workspace.load_dataset(workspace.study.datasets[0])


def by_pair(dataset):
    return {tuple(sorted(map(int, item.segments))): item for item in dataset.items}


@pytest.fixture(scope="module")
def rods(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("rods"), tissue())


@pytest.mark.slow
def test_wrong_joins_are_the_errors_and_right_joins_their_negatives(rods):
    _, dataset = rods
    answers = {pair: item.answer for pair, item in by_pair(dataset).items()}
    assert {pair for pair, answer in answers.items() if answer == "1"} == {(5, 7), (17, 19)}
    assert [(one % 2, other - one) for (one, other), answer in answers.items() if answer == "-1"] == [(1, 1)] * 2
    assert {item.edit for item in dataset.items} == {"agglomerated-5-7", "agglomerated-17-19"}
    assert dataset.census["merge"].agglomerated == 2 and any("agglomerated" in note for note in dataset.notes)


@pytest.mark.slow
def test_a_join_is_one_closed_piece_in_one_colour_even_across_a_gap(rods):
    workspace, dataset = rods
    for item in dataset.items:
        (scene,) = item.scenes
        (mesh,) = workspace.meshes.in_view(scene)
        skin = Trimesh(mesh.vertices_nm, mesh.faces)
        assert skin.is_watertight and skin.euler_number == 2
        paths = workspace.picture_paths(scene)
        planes, stack = (slice_panels(paths[view].read_bytes()) for view in ("planes", "stack"))
        assert [label(pieces == 1)[1] for _, pieces in planes] == [1, 1, 1]
        assert not any((pieces == 2).any() for _, pieces in planes + stack)


@pytest.mark.slow
def test_an_agents_look_shows_a_join_as_one_piece_too(rods):
    workspace, dataset = rods
    source = source_for(workspace, workspace.study.datasets[0])
    volume = EmVolume(source.survey.layout, source.spec.grow_voxels)
    for item in dataset.items:
        views = ItemViews(None, workspace, volume, "fly", "", item.scenes[0], item.segments)
        panels = slice_panels(views.slices(views.em.widths.most_nm, 2, [-2, 0, 2]))
        assert [label(pieces == 1)[1] for _, pieces in panels] == [1, 1, 1]
        assert not any((pieces == 2).any() for _, pieces in panels) and len(views.meshes(1000)) == 1


@pytest.mark.slow
def test_a_join_looks_the_same_whichever_its_answer(rods, tmp_path):
    arrays, before = tissue(), by_pair(rods[1])
    right = next(pair for pair, item in before.items() if item.answer == "-1")
    arrays["p"][arrays["a"] == right[1]] = 99
    after = by_pair(prepared(tmp_path, arrays)[1])[right]
    assert after.answer == "1" and after.scenes == before[right].scenes


@pytest.mark.slow
def test_chunks_and_workers_change_no_item(rods, tmp_path):
    assert prepared(tmp_path, tissue(), "chunk_voxels = 17", workers=2)[1].items == rods[1].items


@pytest.mark.slow
def test_a_join_whose_truth_is_unknown_at_the_contact_is_left_out(tmp_path):
    arrays = tissue()
    y = np.indices(arrays["p"].shape)[1] - MARGIN
    arrays["p"][(arrays["a"] == 5) & (y >= 2 * WIDE + 6)] = 0
    arrays["p"][(arrays["a"] != 5) & np.isin(y % WIDE, (3, 4, 5, 6)) & (y // WIDE > 3) & (y // WIDE // 2 != 4)] = 0
    dataset = prepared(tmp_path, arrays)[1]
    assert (5, 7) not in by_pair(dataset) and (17, 19) in by_pair(dataset)
    assert dataset.census["merge"].left_out["the truth is doubtful at the join"] == 1


@pytest.mark.slow
def test_the_export_and_its_card_mark_them(rods):
    workspace, _ = rods
    cli("dataset", workspace.study.path, "--out", workspace.study.folder, "--workers", 1)
    files = workspace.exported_dataset.glob("*.parquet")
    assert {origin for file in files for origin in pq.read_table(file)["origin"].to_pylist()} == {"agglomeration"}
    assert "2 of its 2 merge errors" in (workspace.exported_dataset / "README.md").read_text()


def test_it_needs_an_image_and_the_strict_protocol(tmp_path):
    with pytest.raises(BadInputError, match="agglomerated_merges needs an image"):
        load_study(study(tmp_path, tissue(), keys=""))
    workspace = Workspace(load_study(study(tmp_path, tissue(), protocol="paper")), tmp_path)
    with pytest.raises(BadInputError, match="agglomerated_merges needs the strict protocol"):
        source_for(workspace, workspace.study.datasets[0]).check()


@pytest.mark.slow
@pytest.mark.parametrize("kept", [(5,), (5, 7)], ids=["no contact", "no right join"])
def test_too_few_joins_give_a_clear_error(tmp_path, kept):
    arrays = tissue()
    arrays["a"][~np.isin(arrays["a"], kept)] = 0
    assert "gives no item" in command("prep", study(tmp_path, arrays), "--out", tmp_path, code=2)


@pytest.mark.slow
def test_no_pair_is_shown_by_a_split_item_too(tmp_path):
    path = study(tmp_path, tissue())
    path.write_text(path.read_text().replace('["merge-binary"]', '["split-binary", "merge-binary"]'))
    cli("prep", path, "--out", tmp_path, "--tasks", "merge-binary")
    assert not items(path, tmp_path)
    cli("prep", path, "--out", tmp_path)
    (dataset,) = datasets(path, tmp_path)
    assert {(5, 7), (17, 19)} <= set(by_pair(dataset)) and {item.task for item in dataset.items} == {"split-binary"}
    assert dataset.census["merge"].left_out == {"a split item shows the same pair": 2}


def test_a_right_join_that_a_split_item_shows_is_not_offered():
    wrong, shown, other = (Join(pair, 0, (), (0, 0, 0)) for pair in ((1, 2), (3, 4), (5, 6)))
    edit = WrongJoin(id="", neuron=0, pieces=wrong.pieces, join=wrong, alike=(shown, other))
    assert without_pairs(Offer([edit]), {frozenset((4, 3))}).candidates[0].alike == (other,)
