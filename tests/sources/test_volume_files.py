"""Each format, and each way in which files and a study say where a volume lies."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from standins import volumes as write
from standins.volumes import AXES, LABELS, SIZE, amend, laid_out, read, recipe
from support import shared

from connectomebench.core.errors import BadInputError
from connectomebench.volumes import volume
from connectomebench.volumes.addresses import viewer_sources
from connectomebench.volumes.blocks import Block


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


@pytest.mark.parametrize(
    ("writer", "keys", "knows_offset"),
    [
        (write.npy, AXES + SIZE, False),
        (write.npz, AXES + SIZE, False),
        (write.cremi, AXES, True),
        (write.ilastik, SIZE, False),
        (write.linked, AXES + SIZE, False),
        (write.ome_tiff, "", False),
        (write.imagej, "", False),
        (write.pages, SIZE, False),
        (write.slices, SIZE, False),
        (write.zarr_2, "", True),
        (write.ome_zarr, "mip = 1", True),
        (partial(write.ome_zarr, version=2), "mip = 1", True),
        (write.n5, "", True),
        (write.precomputed, "", True),
        (write.sharded, "", True),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_files_own_axes_voxel_size_and_offset_are_the_defaults(tmp_path, writer, keys, knows_offset):
    layout = laid_out(tmp_path, keys, automatic=writer(tmp_path / "a", LABELS, offset=(5, 60, 700)))
    low = np.array((700, 60, 5)) * knows_offset
    assert layout.region == Block.of(low, np.add(low, (14, 12, 10))) and layout.voxel_nm == pytest.approx((20, 30, 40))
    assert np.array_equal(read(layout), LABELS)
    assert np.array_equal(layout.automatic.read(Block.of(np.add(low, (1, 2, 3)), low + 9)), LABELS[3:9, 2:9, 1:9])


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        (write.zarr_2, "a.zarr/volumes/labels"),
        (write.n5, "a.n5/labels"),
        (partial(write.precomputed, compress=False), "a"),
    ],
)
def test_a_volume_on_a_server(tmp_path, writer, name):
    writer(tmp_path / "a", LABELS)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        layout = laid_out(tmp_path, automatic=url)
        assert np.array_equal(read(layout), LABELS)
        assert viewer_sources(layout)["automatic"]["url"].removesuffix("/s0").endswith(f"://{url}")
        server.shutdown()


def test_one_scale_of_an_ome_group_may_be_named(tmp_path):
    layout = laid_out(tmp_path, automatic=write.ome_zarr(tmp_path / "a", LABELS) + "/coarse")
    assert layout.voxel_nm == (20, 30, 40) and np.array_equal(read(layout), LABELS)


def test_a_proofread_box_lies_inside_the_automatic_volume(tmp_path):
    part, automatic = LABELS[4:9, 2:8, 3:], write.precomputed(tmp_path / "a", LABELS, offset=(100, 200, 300))
    told = AXES + "offset = { x = 303, y = 202, z = 104 }"
    for keys, proofread in (
        (told, write.npy(tmp_path / "p", part)),
        (AXES, write.cremi(tmp_path / "p", part, offset=(104, 202, 303))),
    ):
        layout = laid_out(tmp_path, keys, automatic=automatic, proofread=proofread)
        assert layout.region == Block((303, 202, 104), (314, 208, 109))
        assert np.array_equal(read(layout), part) and np.array_equal(read(layout, "proofread"), part)


def test_volumes_of_one_shape_and_two_offsets_are_compared_where_they_overlap(tmp_path):
    automatic = write.precomputed(tmp_path / "a", LABELS)
    proofread = write.precomputed(tmp_path / "p", np.roll(LABELS, -3, axis=2), offset=(0, 0, 3))
    layout = laid_out(tmp_path, "box = { z = [5, 99] }", automatic=automatic, proofread=proofread)
    assert layout.region == Block((3, 0, 5), (14, 12, 10)) and np.array_equal(read(layout), read(layout, "proofread"))


def test_each_file_gives_its_scale_of_the_same_voxel_size(tmp_path):
    files = {"automatic": write.zarr_2(tmp_path / "a", LABELS), "image": write.ome_zarr(tmp_path / "em", LABELS)}
    assert np.array_equal(read(laid_out(tmp_path, **files), "image"), LABELS)


@pytest.mark.parametrize(
    ("automatic", "proofread", "keys", "message"),
    [
        (write.precomputed, write.precomputed, AXES, "has the axes xyz, and the study says zyx"),
        (write.zarr_2, write.npy, AXES + SIZE.replace("20", "4"), "voxels of 20 x 30 x 40 nm, and voxel_nm says 4 x"),
        (write.npy, write.npy, SIZE, "does not name its axes"),
        (write.npy, write.npy, AXES, "add voxel_nm"),
        (write.ome_zarr, write.zarr_2, "", "voxels of 20 x 30 x 40 nm, and the dataset is read at 10 x 15 x 40"),
        (write.ome_zarr, write.zarr_2, "mip = 2", "has no mip 2; its last is 1"),
        (write.zarr_2, partial(write.n5, offset=(10, 0, 0)), "", "they do not overlap"),
        (write.zarr_2, partial(write.n5, offset=(1, 0, 0)), "offset = { x = 1, y = 0, z = 0 }", "starts at .0, 0, 1."),
        (write.zarr_2, write.n5, "box = { x = [14, 20] }", "box lies outside"),
        (write.zarr_2, write.n5, "box = { x = [5, 2] }", "the first voxel and the one after the last"),
        (write.zarr_2, lambda path, labels: write.npy(path, labels[1:]), AXES, "say where it starts"),
        (write.zarr_2, lambda path, labels: write.npy(path, labels[0]), AXES, "give a 3-D volume"),
        (write.zarr_2, lambda path, labels: write.npy(path, np.stack([labels] * 3)), AXES, "one channel"),
        (write.zarr_2, lambda path, labels: write.npz(path, labels.astype(object)), AXES, "object values"),
        (write.zarr_2, lambda path, labels: write.npy(path, labels / 7), AXES, "which is no label"),
        (write.zarr_2, lambda path, labels: write.npy(path, np.float32(labels + 1e9)), AXES, "has lost digits"),
        (write.zarr_2, lambda path, labels: write.cremi(path, labels) + "z", AXES, "did you mean 'volumes/labels'"),
    ],
)
def test_what_contradicts_or_is_unclear_is_refused(tmp_path, automatic, proofread, keys, message):
    files = {"automatic": automatic(tmp_path / "a", LABELS), "proofread": proofread(tmp_path / "p", LABELS)}
    with pytest.raises(BadInputError, match=message):
        read(laid_out(tmp_path, keys, **files), "proofread")


@pytest.mark.parametrize(
    ("writer", "spoil", "message"),
    [
        (write.slices, lambda folder: (folder / "a/z5.png").unlink(), "goes from z4.png to z6.png"),
        (write.slices, lambda folder: (folder / "a/MAX_z.png").write_text(""), "holds MAX_z.png, which is not named"),
        (write.imagej, lambda folder: cut(folder / "a.TIF"), "is cut short"),
        (write.pages, lambda folder: cut(folder / "a.tiff"), "is cut short"),
        (write.linked, lambda folder: (folder / "a-data.h5").unlink(), "links to a-data.h5"),
        (write.npz, lambda folder: (folder / "a.npz").write_text("PK"), "cannot be read as npz"),
        (write.zarr_2, lambda folder: (folder / "a.zarr/volumes/labels/0.0.0").write_text("?"), "be read as zarr"),
    ],
)
def test_what_is_missing_or_damaged_is_named(tmp_path, writer, spoil, message):
    name = writer(tmp_path / "a", LABELS)
    spoil(tmp_path)
    with pytest.raises(BadInputError, match=message):
        read(laid_out(tmp_path, AXES + SIZE, automatic=name))


@pytest.mark.parametrize("writer", [write.linked, write.zarr_2, write.precomputed])
def test_a_change_behind_a_link_or_in_a_folder_is_noticed(tmp_path, writer):
    name = writer(tmp_path / "a", LABELS)
    (before := recipe(tmp_path, SIZE + AXES * (writer is write.linked), automatic=name)).check()
    inputs = before.inputs()
    assert before.inputs() == inputs
    if writer is write.linked:
        with h5py.File(tmp_path / "a-data.h5", "a") as file:
            file["main"][5], file["more"] = 7, LABELS
    else:
        writer(tmp_path / "a", LABELS[::-1])
    assert before.inputs() != inputs


def test_an_array_in_chunks_of_whole_slices_is_copied_once(tmp_path, monkeypatch):
    monkeypatch.setattr(volume, "MOST_DECODED", 100)
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, chunks=(3, 12, 14))
    layout = laid_out(tmp_path, AXES + SIZE, automatic="a.zarr")
    assert layout.automatic.copy.exists() and np.array_equal(read(layout), LABELS)


def test_the_limit_is_on_what_is_read_and_is_found_from_the_header(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(10**5,) * 3, chunks=(64,) * 3, dtype=np.uint64)
    with pytest.raises(BadInputError, match="set a box, or a coarser mip"):
        laid_out(tmp_path, AXES + SIZE, automatic="a.zarr")
    assert laid_out(tmp_path, AXES + SIZE + "box = { z = [0, 100] }", automatic="a.zarr").region.voxels == 10**12


def test_blosc_chunks_that_were_written_past_the_filter(tmp_path):
    layout = laid_out(tmp_path, AXES + SIZE, automatic=shared("cases/files/blosc.h5"))
    labels = np.load(shared("cases/files/rods.npz"))["full"]
    assert np.array_equal(layout.automatic.read(Block((1, 2, 3), (40, 41, 30))), labels[3:30, 2:41, 1:40])


def test_a_coarser_mip_of_precomputed_data_with_an_offset(tmp_path):
    from cloudvolume import CloudVolume

    name = write.precomputed(tmp_path / "a", LABELS.repeat(2, 1).repeat(2, 2), offset=(600, 3000, 4000))
    (coarse := CloudVolume(name, progress=False)).add_scale((2, 2, 1))
    coarse.commit_info()
    coarse.mip = 1
    coarse[coarse.bounds] = LABELS.T
    layout = laid_out(tmp_path, "mip = 1", automatic=name)
    assert layout.region.low == (2000, 1500, 600) and np.array_equal(read(layout), LABELS)


@pytest.mark.parametrize(
    "group",
    [
        {"resolution": [10, 15, 40], "downsamplingFactors": [[1, 1, 1], [2, 2, 1]]},
        {"pixelResolution": {"dimensions": [10, 15, 40], "unit": "nm"}, "scales": [[1, 1, 1], [2, 2, 1]]},
        {"resolution": [10, 15, 40]},
    ],
)
def test_an_n5_group_may_hold_the_sizes_of_its_scales(tmp_path, group):
    for name, labels in (("s0", LABELS.repeat(2, 1).repeat(2, 2)), ("s1", LABELS)):
        write.n5_array(tmp_path / "a.n5/labels" / name, labels)
    amend(tmp_path / "a.n5/labels/attributes.json", **group)
    for keys, name in (("mip = 1", "a.n5/labels"), ("", "a.n5/labels/s1")):
        layout = laid_out(tmp_path, keys, automatic=name)
        assert layout.voxel_nm == (20, 30, 40) and np.array_equal(read(layout), LABELS)


def test_sizes_that_are_listed_in_another_order_than_the_arrays_axes(tmp_path):
    transform = {"axes": list("zyx"), "scale": [40, 30, 20], "translate": [40, 60, 60], "units": ["nm"] * 3}
    write.n5_array(tmp_path / "a.n5", LABELS, transform=transform)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=LABELS.T).attrs.update(axes=list("xyz"), element_size_um=(0.04, 0.03, 0.02))
    cosem, fiji = (laid_out(tmp_path, automatic=name) for name in ("a.n5", "a.h5"))
    assert cosem.voxel_nm == fiji.voxel_nm == (20, 30, 40) and cosem.region.low == (3, 2, 1)


def test_a_named_scale_follows_its_group_however_deep_it_lies(tmp_path):
    zarr.open_group(tmp_path / "a.zarr", zarr_format=2).create_array("scale0/image", data=LABELS)
    axes, seen = [{"name": name, "unit": "nanometer"} for name in "zyx"], set()
    for x in (1, 100):
        steps = [{"scale": [40, 30, 20]}, {"translation": [0, 0, 20 * x]}]
        scales = [{"path": "scale0/image", "coordinateTransformations": steps}]
        amend(tmp_path / "a.zarr/.zattrs", multiscales=[{"axes": axes, "datasets": scales}])
        found = recipe(tmp_path, automatic="a.zarr/scale0/image")
        assert found.layout.region.low == (x, 0, 0) and found.content not in seen
        seen.add(found.content)


def test_slices_and_stacks_as_microscopes_and_scripts_write_them(tmp_path):
    (tmp_path / "a").mkdir()
    labels = LABELS.astype(np.uint8)
    for z, plane in enumerate(labels):
        (indexed := Image.fromarray(plane)).putpalette(bytes(range(256)) * 3)
        indexed.save(tmp_path / f"a/day2_z{z:03}_ch00.png")
    for batch in (labels[:6], labels[6:]):
        tifffile.imwrite(tmp_path / "a.tif", batch, append=True, photometric="minisblack")
    for name in ("a", "a.tif"):
        assert np.array_equal(read(laid_out(tmp_path, SIZE, automatic=name)), labels)


def test_what_hdf5_leaves_open_is_refused(tmp_path):
    virtual = h5py.VirtualLayout(LABELS.shape, LABELS.dtype)
    virtual[:] = h5py.VirtualSource(".", "renamed", LABELS.shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("virtual", virtual)
        file.create_dataset("moved", data=LABELS).attrs["offset"] = (40, 30, 20)
    for name, message in (("virtual", "no such array"), ("moved", "in voxels or in nm")):
        with pytest.raises(BadInputError, match=message):
            laid_out(tmp_path, AXES + SIZE, automatic=f"a.h5:{name}")
