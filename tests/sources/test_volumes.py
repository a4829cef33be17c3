import json
import shutil
import subprocess
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from standins import volumes as write
from support import COMMAND, cli, command, datasets, items, need, rows, shared, snemi_study, write_study
from trimesh import Trimesh

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study, source_for
from connectomebench.sources.volumes.segmentation import ALONE
from connectomebench.volumes import surfaces

BIG = 864691135000000001


def rods():
    """Along x: a broken rod, a whole one beside it, two rods that share a label, and a long whole one."""
    proofread = np.zeros((12, 50, 60), np.uint64)
    for body, y in enumerate((4, 8, 24, 28, 40), 1):
        proofread[4:8, y : y + 4, (24 if body == 2 else 0) : (45 if body == 2 else 60)] = body
    proofread[4:8, 44:48] = 5
    automatic = np.array([0, BIG, BIG + 2, BIG + 3, BIG + 3, BIG + 4], np.uint64)[proofread]
    automatic[4:8, 4:8, 35:] = BIG + 1
    return automatic, proofread


def study(folder, automatic="v.npz:a", proofread="v.npz:p", protocol="strict", keys='axes = "zyx"'):
    files = f'automatic = "{automatic}"\n' + (f'proofread = "{proofread}"\n' if proofread else "")
    entry = f'name = "rods"\nsource = "volumes"\nspecies = "fly"\n{files}'
    sizes = "voxel_nm = { x = 20, y = 30, z = 40 }\nmin_piece_um3 = 0.001"
    return write_study(folder, f'name = "tiny"\nprotocol = "{protocol}"\n[[datasets]]\n{entry}{sizes}\n{keys}')


def read(folder, automatic, proofread=None, keys="", **more):
    """The recipe, once it has surveyed these arrays."""
    arrays = {"a": automatic, "p": proofread, **more}
    np.savez(folder / "v.npz", **{name: array for name, array in arrays.items() if array is not None})
    path = study(folder, proofread=proofread is not None and "v.npz:p", keys=f'axes = "zyx"\n{keys}')
    recipe = source_for(workspace := Workspace(load_study(path), folder), workspace.study.datasets[0])
    recipe.check()
    recipe.read(Workers(1), Tally())
    return recipe


def prepared(folder, **options):
    cli("prep", study(folder, **options), "--out", folder, "--workers", 1)
    return {item.id: item for item in items(folder / "study.toml", folder)}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rods")
    np.savez(folder / "v.npz", **dict(zip("ap", rods(), strict=True)))
    return prepared(folder)


def test_edits_sites_and_long_ids_by_hand(expected):
    join = f"join-{BIG}-{BIG + 1}"
    assert {item.edit for item in expected.values()} == {join, f"cut-{BIG + 3}"}
    true, false = expected[f"{join}/yes"], expected[f"{join}/no"]
    assert (true.segments, false.segments) == ((str(BIG), str(BIG + 1)), (str(BIG), str(BIG + 2)))
    assert true.scenes[0].box.center_nm == pytest.approx((35 * 20, 6 * 30, 6 * 40), abs=15)
    assert false.scenes[0].box.center_nm[1] == pytest.approx(8 * 30, abs=15), "strict centres each on its own contact"
    assert true.scenes[0].box.size_nm == (864,) * 3 and true.scenes[0].frame_nm == false.scenes[0].frame_nm == 768
    assert expected[f"cut-{BIG + 3}/no"].segments == (str(BIG + 4),)


def test_the_paper_protocol_shares_one_box_and_takes_the_proofread_neuron(tmp_path):
    np.savez(tmp_path / "v.npz", **dict(zip("ap", rods(), strict=True)))
    found = prepared(tmp_path, protocol="paper")
    assert all(len({scene.box for scene in item.scenes}) == 1 for item in found.values())
    assert found[f"cut-{BIG + 3}/no"].segments == ("body-3",)
    assert found[f"cut-{BIG + 3}/no"].scenes[0].box.size_nm == (8192,) * 3
    assert "cuts 2 of 2 crops" in datasets(tmp_path / "study.toml", tmp_path)[0].notes[-1]


def test_formats_and_chunk_sizes_give_the_same_items(tmp_path, expected):
    automatic, proofread = rods()
    files = {"automatic": write.n5(tmp_path / "a", automatic), "proofread": write.slices(tmp_path / "p", proofread)}
    assert prepared(tmp_path, **files, keys="chunk_voxels = 9") == expected


def test_places_and_links_are_in_the_labs_coordinates(tmp_path, expected):
    offset = (500, 3000, 4000)
    automatic, proofread = (
        write.precomputed(tmp_path / n, v, offset=offset) for n, v in zip("ap", rods(), strict=True)
    )
    item = prepared(tmp_path, automatic=automatic, proofread=proofread, keys="")[f"join-{BIG}-{BIG + 1}/yes"]
    moved_nm = np.subtract(item.scenes[0].box.center_nm, expected[item.id].scenes[0].box.center_nm)
    assert moved_nm == pytest.approx((4000 * 20, 3000 * 30, 500 * 40), abs=20)
    state = json.loads(unquote(item.link.partition("#!")[2]))
    assert state["position"] == pytest.approx((4035, 3006, 506), abs=1)
    layer = state["layers"][0]
    assert (layer["source"]["url"], layer["segments"]) == (automatic, [str(BIG), str(BIG + 1)])


def test_without_a_truth_there_are_contacts_and_no_items(tmp_path):
    automatic, _ = rods()
    np.savez(tmp_path / "v.npz", a=automatic, em=np.broadcast_to(np.arange(60, dtype=np.uint8), automatic.shape))
    keys = 'axes = "zyx"\nimage = "v.npz:em"\ngrow_voxels = 0\noffset = { x = 100, y = 0, z = 0 }'
    cli("reproduce", study(tmp_path, proofread=None, keys=keys), "--out", tmp_path)
    assert not items(tmp_path / "study.toml", tmp_path)
    contacts = pd.read_parquet(tmp_path / "work/tiny/volumes/rods/contacts.parquet")
    assert (contacts[["segment_a", "segment_b"]] - np.uint64(BIG)).to_numpy().tolist() == [[0, 1], [0, 2], [1, 2]]
    assert contacts.loc[0, ["faces", "area_nm2", "x_nm", "image"]].tolist() == [16, 16 * 30 * 40, 134.5 * 20, 34.5]


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(8, 12), st.integers(0, 3))
@pytest.mark.slow
def test_the_tables_are_the_same_however_the_volume_is_cut(tmp_path_factory, seed, side, grow):
    random = np.random.default_rng(seed)
    automatic = random.integers(0, 9, (9, 4, 5)).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    automatic[random.random(automatic.shape) < 0.5] = 0
    automatic[random.random(len(automatic)) < 0.3] = 0
    grey, surveys = random.random(automatic.shape, np.float32), []
    for chunk in (side, 100):
        keys = f'chunk_voxels = {chunk}\ngrow_voxels = {grow}\nboundary = "v.npz:b"'
        surveys.append(read(tmp_path_factory.mktemp("cut"), automatic, automatic // 2, keys, b=grey).survey)
    for name in ("segments", "contacts"):
        pd.testing.assert_frame_equal(*(survey.table(name) for survey in surveys), check_exact=True)


def test_contacts_agree_with_cc3d(tmp_path):
    import cc3d

    labels = np.random.default_rng(0).integers(0, 40, (20, 21, 22)).astype(np.uint32)
    read(tmp_path, labels, keys="chunk_voxels = 8\ngrow_voxels = 0").survey.write_contacts(tmp_path / "c.parquet")
    contacts = pd.read_parquet(tmp_path / "c.parquet")
    theirs = cc3d.contacts(labels, connectivity=6, anisotropy=(40, 30, 20))
    assert contacts.set_index(["segment_a", "segment_b"]).area_nm2.to_dict() == theirs


def test_an_interrupted_scan_continues(tmp_path):
    first = read(tmp_path, *rods(), "chunk_voxels = 30").survey
    kept = sorted(first.folder.glob("chunks/*/*.npz"))
    kept[0].unlink(), kept[1].write_bytes(kept[1].read_bytes()[:99])
    (table := first.folder / "joins.arrow").write_bytes(table.read_bytes()[:-9])
    workspace = Workspace(load_study(tmp_path / "study.toml"), tmp_path)
    source_for(workspace, workspace.study.datasets[0]).read(Workers(1), tally := Tally())
    assert tally.done == 2 and tally.reused == len(kept) - 2 > 0


@pytest.mark.parametrize("way", [0, ALONE])
def test_a_surface_from_many_tiles_is_closed_and_true_to_size(tmp_path, way):
    z, y, x = np.indices((70, 90, 140))
    ball = np.hypot(np.hypot(40 * (z - 50), 30 * (y - 55)), 20 * (x - 70)) < 700
    automatic = np.where(ball, 1 + (x > surfaces.TILE + 9), 0)
    automatic[:9, :9, -9:] = 3
    source = read(tmp_path, automatic, ball).offer("split").segmentation
    for number in (1, 2, 3):
        mesh = source.mesh(way + number)
        solid = Trimesh(mesh.vertices_nm, mesh.faces, process=False)
        assert solid.is_watertight and solid.body_count == 1
        assert solid.volume == pytest.approx((automatic == number).sum() * 24_000, rel=0.03 if number < 3 else 0.25)


@pytest.mark.parametrize(
    ("truth", "more", "joins"),
    [("zero", "", 1), ("minus1", "", 1), ("cremi", "", 1), ("full", "unlabelled = [2, 3]", 14)]
    + [(name, "", 16) for name in ("full", "channel", "floats")],
)
def test_each_way_to_write_labels_and_their_absence(tmp_path, truth, more, joins):
    with np.load(shared("cases/files/rods.npz")) as arrays:
        recipe = read(tmp_path, arrays["auto"], arrays[truth], more)
    assert len(recipe.offer("split").candidates) == joins and not list(recipe.warnings())


@pytest.fixture(scope="module")
def tissue(scrap):
    with np.load(scrap / "tissue.npz") as arrays:
        return arrays["automatic"], arrays["proofread"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda truth: truth, None),
        (lambda truth: truth[:, ::-1], "flipped"),
        (lambda truth: 255 * (truth > 0), "a mask"),
    ],
)
def test_a_pair_that_hardly_agrees_gets_a_warning(tmp_path, tissue, capsys, spoil, cause):
    warnings = list(read(tmp_path, tissue[0], spoil(tissue[1])).warnings())
    assert [cause in warning for warning in warnings] == ([True] if cause else [])
    assert ("hardly agree" in capsys.readouterr().out) == bool(cause)


@pytest.mark.page
@pytest.mark.slow
def test_the_report_shows_the_slices_and_the_warning(tmp_path):
    automatic, proofread = rods()
    np.savez(tmp_path / "v.npz", a=automatic, p=255 * (proofread > 0))
    cli("reproduce", study(tmp_path, protocol="paper"), "--out", tmp_path, "--tasks", "split-binary")
    page = (tmp_path / "results/tiny/report.html").read_text()
    assert (
        "is a mask" in page.partition("</header>")[0] and "One slice of each volume" in page and "60 x 50 x 12" in page
    )


@pytest.mark.slow
def test_a_segment_that_is_partly_unlabelled_is_no_negative(tmp_path):
    with np.load(shared("data/snemi3d/snemi3d_train.npz")) as arrays:
        automatic, truth = arrays["auto"], arrays["truth"]
    whole, half = (
        read(tmp_path, automatic, labels).survey.table("segments") for labels in (truth, truth * (truth % 2))
    )
    assert whole.merged.sum() > 25 and half.error_free.sum() > 300
    assert not (half.error_free & (half.labelled < 0.7 * half.voxels)).any()
    # A small second body with no label cannot be told from this truth's unlabelled membranes.
    assert (whole.merged & half.error_free).sum() <= 2


@pytest.mark.slow
def test_snemi3d_gives_the_same_items_from_each_format_chunk_size_and_scheduler(tmp_path):
    from distributed import LocalCluster

    source, more = shared("data/snemi3d/snemi3d_train.npz"), 'max_edits = 3\ntasks = ["split-choice"]'
    with np.load(source) as arrays:
        automatic, truth = arrays["auto"].astype(np.uint32), arrays["truth"].astype(np.uint32)

    def made(folder, writers=(), keys="", *flags):
        text = snemi_study(folder, more=more).read_text().replace('axes = "zyx"', keys or 'axes = "zyx"')
        for writer, name, labels in zip(writers, ("auto", "truth"), (automatic, truth), strict=False):
            text = text.replace(f"{source}:{name}", writer(folder / name, labels, voxel=(30, 18, 18)))
        command("prep", path := write_study(folder, text), "--out", folder, *flags)
        (dataset,) = datasets(path, folder)
        contacts = (folder / "work/snemi3d/volumes/snemi3d/contacts.parquet").read_bytes()
        return [replace(item, link="") for item in dataset.items], dataset.census, contacts

    expected = made(tmp_path / "npz")
    assert len(expected[0]) == 3 and expected[1]["split"].found == 1441
    for number, (writers, keys) in enumerate(
        [
            ((write.cremi, write.slices), 'axes = "zyx"\nchunk_voxels = 50'),
            ((write.zarr_2, write.imagej), "chunk_voxels = 400"),
            ((write.sharded, write.ome_zarr), "chunk_voxels = 128"),
        ]
    ):
        assert made(tmp_path / str(number), writers, keys) == expected, writers
    with LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        flags = ("--cluster", cluster.scheduler_address)
        assert made(tmp_path / "dask", (write.n5, write.precomputed), "chunk_voxels = 100", *flags) == expected
    assert rows(tmp_path / "dask/telemetry/snemi3d/stages.csv")[0]["outcome"] == "ok"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a, p: a[:, :-1], "say where it starts"),
        (lambda a, p: 0 * a, "holds no label"),
        (lambda a, p: p, "no errors found"),
    ],
)
def test_bad_volumes_exit_2_and_leave_earlier_work(tmp_path, spoil, message):
    automatic, proofread = rods()
    np.savez(tmp_path / "v.npz", a=automatic, p=proofread)
    before = prepared(tmp_path)
    np.savez(tmp_path / "v.npz", a=spoil(automatic, proofread), p=proofread)
    said = command("prep", tmp_path / "study.toml", "--out", tmp_path, code=2)
    assert message in said and "study.toml" in said and said.count("Error") == 1
    assert list(before.values()) == items(tmp_path / "study.toml", tmp_path)


def test_tables_that_memory_cannot_hold_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "memory_gb", lambda: 1e-3)
    with pytest.raises(BadInputError, match="contacts, too many for this machine"):
        read(tmp_path, np.random.default_rng(0).integers(1, 255, (20, 20, 20)))


def test_a_full_disk_is_named(tmp_path):
    np.savez(tmp_path / "v.npz", **dict(zip("ap", rods(), strict=True)))
    limited = ["prlimit", "--fsize=100000", COMMAND, "prep", study(tmp_path), "--out", tmp_path]
    need(shutil.which("prlimit"), "prlimit is not on the PATH")
    assert f"the disk that holds {tmp_path} is full" in subprocess.run(limited, capture_output=True, text=True).stderr


@pytest.mark.parametrize(("blank", "contacts"), [(3, 1), (128, 0)])
def test_only_a_narrow_gap_is_taken_for_lost_sections(tmp_path, blank, contacts):
    labels = np.repeat([1, 0, 2], [4, blank, 4])[:, None, None] * np.ones((4, 4), int)
    assert len(read(tmp_path, labels).survey.table("contacts")) == contacts
