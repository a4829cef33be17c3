import h5py
import numpy as np
import pytest
import tifffile
from support import cli, command, datasets, items, write_study

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError
from connectomebench.sources.volumes.files import VolumeFile
from connectomebench.sources.volumes.segmentation import BYTES_PER_VOXEL

BIG = 864691135000000001


def rods():
    """Along x: a broken rod, a whole one beside it, two rods that share a label, and a long whole one."""
    proofread = np.zeros((12, 50, 60), np.uint64)
    for body, y in enumerate((4, 8, 24, 28, 40), 1):
        proofread[4:8, y : y + 4, (15 if body == 2 else 0) : (45 if body == 2 else 60)] = body
    proofread[4:8, 44:48] = 5
    automatic = np.array([0, BIG, BIG + 2, BIG + 3, BIG + 3, BIG + 4], np.uint64)[proofread]
    automatic[4:8, 4:8, 35:] = BIG + 1
    return automatic, proofread


def study(folder, automatic="v.npz:a", proofread="v.npz:p", axes="zyx", protocol="strict"):
    entry = (
        f'name = "rods"\nsource = "volumes"\nspecies = "fly"\nautomatic = "{automatic}"\nproofread = "{proofread}"\n'
    )
    sizes = f'axes = "{axes}"\nvoxel_nm = {{ x = 20, y = 30, z = 40 }}\nmin_piece_um3 = 0.001'
    return write_study(folder, f'name = "tiny"\nprotocol = "{protocol}"\n[[datasets]]\n{entry}{sizes}')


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
    assert true.scenes[0].box.size_nm == (4096,) * 3 and true.scenes[0].frame_nm == false.scenes[0].frame_nm
    assert expected[f"cut-{BIG + 3}/no"].segments == (str(BIG + 4),)


def test_the_paper_protocol_shares_one_box_and_takes_the_proofread_neuron(tmp_path):
    np.savez(tmp_path / "v.npz", **dict(zip("ap", rods(), strict=True)))
    found = prepared(tmp_path, protocol="paper")
    assert all(len({scene.box for scene in item.scenes}) == 1 for item in found.values())
    assert found[f"cut-{BIG + 3}/no"].segments == ("body-3",)
    assert found[f"cut-{BIG + 3}/no"].scenes[0].box.size_nm == (8192,) * 3
    assert "cuts 2 of 2 crops" in datasets(tmp_path / "study.toml", tmp_path)[0].notes[0]


@pytest.mark.parametrize("kind", ["npy and tiff", "hdf5 in xyz", "url"])
def test_every_format_gives_the_same_items(tmp_path, expected, kind):
    automatic, proofread = rods()
    if kind == "npy and tiff":
        np.save(tmp_path / "a.npy", automatic)
        tifffile.imwrite(tmp_path / "P.TIF", proofread, compression="lzw")
        options = {"automatic": "a.npy", "proofread": "P.TIF"}
    elif kind == "url":
        from cloudvolume import CloudVolume

        for name, labels in zip("ap", rods(), strict=True):
            CloudVolume.from_numpy(labels.T, f"file://{tmp_path}/{name}", layer_type="segmentation", progress=False)
        options = {"automatic": f"file://{tmp_path}/a", "proofread": f"file://{tmp_path}/p", "axes": "xyz"}
    else:
        with h5py.File(tmp_path / "v.h5", "w") as file:
            file["labels/a"], file["p"] = automatic.T, proofread.T
        options = {"automatic": "v.h5:/labels/a", "proofread": "v.h5:p", "axes": "xyz"}
    assert prepared(tmp_path, **options) == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a, p: a[:, :-1], "both must cover the same voxels"),
        (lambda a, p: a.astype(float), "float64 values"),
        (lambda a, p: a[0], "3-D"),
        (lambda a, p: p, "no errors found"),
        (lambda a, p: a.astype(object), "object values"),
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


def test_an_oversized_volume_is_refused_from_its_header(tmp_path):
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.create_dataset("a", (10**4,) * 3, np.uint64, chunks=True)
    with pytest.raises(BadInputError, match="crop or downsample"):
        prepared(tmp_path, automatic="v.h5", proofread="v.h5")


@pytest.mark.parametrize("spare_bytes", [-1, 1], ids=["its voxels", "its surfaces"])
def test_a_volume_is_refused_when_memory_cannot_hold(tmp_path, monkeypatch, spare_bytes):
    automatic, proofread = rods()
    np.savez(tmp_path / "v.npz", a=automatic, p=proofread)
    monkeypatch.setattr(machine, "memory_gb", lambda: (automatic.size * BYTES_PER_VOXEL + spare_bytes) / 1e9)
    if spare_bytes < 0:
        monkeypatch.delattr(VolumeFile, "read_zyx")
    with pytest.raises(BadInputError, match="GB of memory and this machine has"):
        prepared(tmp_path)
