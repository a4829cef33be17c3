"""Volumes as other programs write them: read to the voxel, or refused with the true cause."""

import gzip
import os
import pickle
import shutil
import socket
import struct
import subprocess
import sys
from functools import partial
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from PIL import Image
from scipy.ndimage import gaussian_filter
from standins import volumes as write
from standins.volumes import AXES, LABELS, SIZE, amend, laid_out, read, recipe, served
from support import cli, shared
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

from connectomebench.core.errors import BadInputError
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study, source_for
from connectomebench.volumes.formats.folders import Folder
from connectomebench.volumes.formats.stored import Stored
from connectomebench.volumes.references import Reference

EM = (LABELS % 200 + 1).astype(np.uint8)
ORIGIN = "{ x = 0, y = 0, z = 0 }"


def is_read(folder, name, keys="", labels=LABELS):
    layout = laid_out(folder, keys, automatic=name)
    return np.array_equal(read(layout), labels) and layout.voxel_nm == pytest.approx((20, 30, 40))


@pytest.mark.parametrize(
    "form",
    [
        {"zarr_format": 2, "compressors": numcodecs.Zstd(checksum=True)},
        {"zarr_format": 2, "compressors": numcodecs.LZ4(), "order": "F"},
        {"zarr_format": 2, "compressors": numcodecs.LZMA(), "filters": numcodecs.Delta("<u4")},
        {"zarr_format": 2, "filters": [numcodecs.Shuffle(4), numcodecs.CRC32()], "fill_value": None},
        {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}, "fill_value": 7},
        {"compressors": [BloscCodec(), Crc32cCodec()], "filters": TransposeCodec(order=(2, 0, 1))},
        {"compressors": GzipCodec(), "serializer": BytesCodec(endian="big"), "fill_value": 2**32 - 1},
        {"compressors": ZstdCodec(checksum=True), "shards": (8, 10, 12)},
        {"shards": {"shape": (8, 10, 12), "index_location": "start"}},
        {"compressors": {"name": "numcodecs.lz4", "configuration": {}}},
    ],
)
@pytest.mark.filterwarnings("ignore:Numcodecs")
def test_zarr_with_any_codec_on_a_disk_and_a_server(tmp_path, form):
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, chunks=(4, 5, 6), **form)
    with served(tmp_path) as url:
        assert is_read(tmp_path, "a.zarr", AXES + SIZE) and is_read(tmp_path, f"{url}/a.zarr", AXES + SIZE)


def test_a_pickle_in_a_zarr_is_never_loaded(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, chunks=LABELS.shape, zarr_format=2)
    amend(tmp_path / "a.zarr/.zarray", compressor={"id": "pickle"})
    (tmp_path / "a.zarr/0.0.0").write_bytes(pickle.dumps(LABELS))
    with pytest.raises(BadInputError, match=r"pickle.*a usual codec"):
        is_read(tmp_path, "a.zarr", AXES + SIZE)


def test_nested_chunks_that_nothing_announces(tmp_path):
    nested = {"name": "v2", "separator": "/"}
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, chunks=(4, 5, 6), zarr_format=2, chunk_key_encoding=nested)
    (notes := tmp_path / "a.zarr/.zarray").write_text(notes.read_text().replace('"dimension_separator": "/",', ""))
    assert "separator" not in notes.read_text()
    with served(tmp_path) as url:
        assert is_read(tmp_path, "a.zarr", AXES + SIZE) and is_read(tmp_path, f"{url}/a.zarr/|zarr2:", AXES + SIZE)


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        (write.precomputed, "precomputed://{}/a"),
        (partial(write.precomputed, compress="br"), "{}/a/|neuroglancer-precomputed:"),
        (write.precomputed, "{}/a/20_30_40"),
        (write.sharded, "{}/a"),
        (write.zarr_2, "{}/a.zarr/|zarr2:volumes/labels/"),
        (write.n5, "{}/a.n5/labels|n5:"),
    ],
)
def test_a_refused_chunk_is_no_empty_one(tmp_path, writer, name):
    writer(tmp_path / "a", LABELS)
    with served(tmp_path) as url:
        assert is_read(tmp_path, name.format(url))
    last_chunks = ("8-10", ".shard", "0.0.0", "0/0/0")
    with (
        served(tmp_path, lambda path: path.endswith(last_chunks)) as url,
        pytest.raises(BadInputError, match=r"Forbidden.*your access"),
    ):
        is_read(tmp_path, name.format(url))


@pytest.mark.slow
def test_a_private_bucket_is_asked_with_the_users_credentials(tmp_path):
    """In a process of its own, since tensorstore reads its settings once. All of them point at the stand-in."""
    write.precomputed(tmp_path / "a", LABELS)
    with served(tmp_path, token="the-labs-token") as url:
        settings = {"TENSORSTORE_GCS_HTTP_URL": url, "GCE_METADATA_ROOT": url.removeprefix("http://")}
        code = "from standins.volumes import *; print(read(laid_out(Path.home(), automatic='gs://private/a')).sum())"
        command = [sys.executable, "-c", code]
        settings |= {"PYTHONPATH": os.pathsep.join(sys.path), "HOME": str(tmp_path), "https_proxy": url}
        right, wrong = (
            subprocess.run(
                command, env=settings | {"GOOGLE_AUTH_TOKEN_FOR_TESTING": token}, capture_output=True, text=True
            )
            for token in ("the-labs-token", "another")
        )
    assert right.stdout.strip() == str(LABELS.sum()), right.stderr
    assert "your access" in wrong.stderr


def test_the_google_key_that_cloud_volume_keeps_is_used(tmp_path, monkeypatch):
    (key := tmp_path / "secrets/google-secret.json").parent.mkdir()
    key.write_text("{}")
    monkeypatch.setattr(os, "environ", {"CLOUD_VOLUME_DIR": str(tmp_path)})
    Folder.of(Reference.parse("gs://private/a", tmp_path, ""))
    assert os.environ["GOOGLE_APPLICATION_CREDENTIALS"] == str(key)


@pytest.mark.parametrize("writer", [write.zarr_2, write.n5, write.precomputed, write.sharded])
def test_a_volume_without_chunks_is_not_blank(tmp_path, writer):
    recipe(tmp_path, automatic=write.zarr_2(tmp_path / "a", LABELS), image=writer(tmp_path / "em", EM))
    for path in [path for path in tmp_path.glob("em*/**/[0-9]*") if path.is_file()]:
        path.unlink()
    with pytest.raises(BadInputError, match=r"image: .* has no chunk in"):
        cli("prep", tmp_path / "study.toml", "--out", tmp_path)


def test_a_chunk_behind_a_broken_link_is_not_blank(tmp_path):
    name = write.zarr_2(tmp_path / "a", LABELS)
    (chunk := tmp_path / "a.zarr/volumes/labels/0.0.0").unlink()
    chunk.symlink_to("not-fetched")
    with pytest.raises(BadInputError, match="link to a file that is not there"):
        is_read(tmp_path, name)


def test_an_empty_shard_file_is_not_blank(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, chunks=(4, 5, 6), shards=(8, 10, 12))
    (tmp_path / "a.zarr/c/0/0/0").write_bytes(b"")
    with pytest.raises(BadInputError, match="c/0/0/0 is empty"):
        is_read(tmp_path, "a.zarr", AXES + SIZE)


def ome_06(path, steps, shared_steps=(), named=lambda name: {"name": name}):
    zarr.open_group(path).create_array("s0", data=LABELS, overwrite=True)
    systems = [
        {"name": name, "axes": [{"name": axis, "type": "space", "unit": "nanometer"} for axis in "zyx"]}
        for name in ("atlas", "own")
    ]
    own = {"type": "sequence", "transformations": steps, "input": {"path": "s0"}, "output": named("own")}
    further = [step | {"input": named("own"), "output": named("atlas")} for step in shared_steps]
    scales = {"coordinateSystems": systems, "coordinateTransformations": further}
    scales["datasets"] = [{"path": "s0", "coordinateTransformations": [own]}]
    amend(path / "zarr.json", attributes={"ome": {"version": "0.6", "multiscales": [scales]}})


def test_ome_zarr_06(tmp_path):
    scale, move = {"type": "scale", "scale": [40, 30, 20]}, {"type": "translation", "translation": [400, 600, 600]}
    turn = {"type": "rotation", "rotation": [[0, 1, 0], [1, 0, 0], [0, 0, 1]]}
    for form in (([scale, move],), ([scale], [move]), ([scale, move], [turn]), ([scale, move], [], str)):
        ome_06(tmp_path / "a.zarr", *form)
        assert is_read(tmp_path, "a.zarr") and laid_out(tmp_path, automatic="a.zarr").region.low == (30, 20, 10)
    ome_06(tmp_path / "a.zarr", [scale, turn])
    with pytest.raises(BadInputError, match="type rotation"):
        is_read(tmp_path, "a.zarr")


@pytest.mark.parametrize("size_um", [0.004, 0.018, 0.033])
def test_a_translation_to_the_first_voxels_centre_is_exact(size_um):
    stored = Stored((2, 2, 2), LABELS.dtype)
    for first in (*range(-200, 200), 123_457):
        for shift in (0, 0.25, 0.5):
            assert stored.placed(size_um, ["um"], round((first + shift) * size_um, 6)).offset == (first,) * 3


def test_a_scale_of_a_folder_without_a_suffix_has_its_groups_voxel_size(tmp_path):
    Path(write.ome_zarr(tmp_path / "a", LABELS, offset=(1, 2, 3))).rename(tmp_path / "layer")
    write.precomputed(tmp_path / "p", LABELS)
    with served(tmp_path, lambda path: not path.startswith("/layer")) as url:
        for name in ("layer/coarse", f"zarr://{url}/layer/coarse", "p/20_30_40"):
            assert is_read(tmp_path, name)
    assert laid_out(tmp_path, automatic="layer/coarse").region.low == (3, 2, 1)


@pytest.mark.parametrize("units", [["40 nm", "0.03um", "2e-8 m"], [[40, "nm"], [30, "nm"], [20, "nm"]]])
def test_tensorstores_dimension_units(tmp_path, units):
    notes = {"dimension_units": [None, *units]}
    zarr.create_array(tmp_path / "a.zarr", data=LABELS[None], dimension_names=list("czyx"), attributes=notes)
    assert is_read(tmp_path, "a.zarr")


def multisets(folder, labels, with_answers):
    """Each voxel's list has a rarer label before its own."""
    ids, lists = np.unique(labels.ravel(), return_inverse=True)
    answers = labels.ravel().astype(">u8")[: labels.size * with_answers]
    data = struct.pack(">i", len(answers)) + answers.tobytes() + (28 * lists).astype(">i4").tobytes()
    data += b"".join(struct.pack("<iQiQi", 2, 5000, 1, label, 3) for label in ids)
    (folder / "0/0").mkdir(parents=True)
    (folder / "0/0/0").write_bytes(struct.pack(">2H4I", 1, 3, *labels.T.shape, len(data)) + gzip.compress(data))
    shape = {"dimensions": labels.T.shape, "blockSize": [16] * 3, "dataType": "uint8"}
    amend(folder / "attributes.json", **shape, compression={"type": "gzip"}, isLabelMultiset=True)


@pytest.mark.parametrize(
    "writer", [write.n5_array, partial(multisets, with_answers=True), partial(multisets, with_answers=False)]
)
def test_painteras_merges_are_applied(tmp_path, writer):
    group, (one, other) = tmp_path / "a.n5/cells", LABELS[5, 0, :2]
    writer(group / "data/s0", LABELS)
    amend(group / "attributes.json", painteraData={"type": "label"})
    amend(group / "data/attributes.json", resolution=[20, 30, 40])
    assert is_read(tmp_path, "a.n5:cells/data")
    before = laid_out(tmp_path, automatic="a.n5:cells/data").automatic.content
    write.n5_array(group / "fragment-segment-assignment", np.array([[one, other], [2**60 + 1] * 2], np.uint64))
    merged = np.where(np.isin(LABELS, (one, other)), np.uint64(2**60 + 1), LABELS)
    for name in ("a.n5", "a.n5:cells", "a.n5:cells/data", "a.n5/cells/data/s0"):
        assert is_read(tmp_path, name, labels=merged)
    assert laid_out(tmp_path, automatic="a.n5:cells/data").automatic.content != before


def test_n5_with_a_writers_further_settings(tmp_path):
    write.n5_array(tmp_path / "a.n5", LABELS)
    amend(tmp_path / "a.n5/attributes.json", compression={"type": "gzip", "level": 5, "nthreads": 1})
    assert is_read(tmp_path, "a.n5", SIZE)
    layout = laid_out(tmp_path, automatic=shared("cases/files/z5py_blosc.n5"))
    assert np.array_equal(read(layout), read(laid_out(tmp_path, automatic=shared("cases/files/funlib.zarr"))))


def test_n5_attributes_in_pythons_order(tmp_path):
    write.n5_array(tmp_path / "a.n5", LABELS, resolution=[40, 4, 4], offset=[400, 80, 120])
    with pytest.raises(BadInputError, match="x = 4, y = 4, z = 40"):
        laid_out(tmp_path, automatic="a.n5")
    layout = laid_out(tmp_path, "voxel_nm = { x = 4, y = 4, z = 40 }", automatic="a.n5")
    assert (layout.voxel_nm, layout.region.low) == ((4, 4, 40), (30, 20, 10)) and np.array_equal(read(layout), LABELS)
    assert laid_out(tmp_path, "voxel_nm = { x = 40, y = 4, z = 4 }", automatic="a.n5").region.low == (10, 20, 30)


def test_a_study_may_override_what_a_file_says(tmp_path):
    files = {
        "automatic": write.zarr_2(tmp_path / "a", LABELS.T, voxel=(7, 7, 7), offset=(1, 1, 1)),
        "image": write.zarr_2(tmp_path / "em", EM.T, voxel=(9, 9, 9), offset=(1, 1, 1)),
    }
    keys = f'axes = "xyz"\n{SIZE}offset = {ORIGIN}\nimage_offset = {ORIGIN}\n'
    with pytest.raises(BadInputError, match="override = true"):
        laid_out(tmp_path, keys, **files)
    layout = laid_out(tmp_path, keys + "override = true", **files)
    assert (layout.voxel_nm, layout.region.low) == ((20, 30, 40), (0, 0, 0))
    assert np.array_equal(read(layout), LABELS) and np.array_equal(read(layout, "image"), EM)


@pytest.mark.parametrize("role", ["image", "boundary"])
def test_em_of_another_shape_must_say_how_it_lies(tmp_path, role):
    labels, wider = write.npy(tmp_path / "a", LABELS), np.pad(EM, 2)
    for keys, grey in (
        (AXES + SIZE, write.npy(tmp_path / "fine", EM.repeat(2, 1).repeat(2, 2))),
        (AXES + SIZE, write.imagej(tmp_path / "wider", wider)),
        (AXES, write.zarr_2(tmp_path / "fine", EM.repeat(2, 1).repeat(2, 2))),
    ):
        with pytest.raises(BadInputError, match=f"finer or coarser.*{role}_offset"):
            laid_out(tmp_path, keys, automatic=labels, **{role: grey})
    keys = f"{AXES}{SIZE}{role}_offset = {{ x = -2, y = -2, z = -2 }}"
    layout = laid_out(tmp_path, keys, automatic=labels, **{role: write.npy(tmp_path / "wider", wider)})
    assert np.array_equal(read(layout, role), EM)


def test_imagejs_signed_numbers_and_origin(tmp_path):
    notes = {"cf": 0, "c0": -32768.0, "c1": 1.0, "xorigin": -300, "yorigin": -200, "zorigin": -100}
    shifted = (LABELS + 32768).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", shifted, imagej=True, metadata=notes | {"axes": "ZYX"})
    (tmp_path / "a").mkdir()
    for z, plane in enumerate(shifted):
        tifffile.imwrite(tmp_path / f"a/{z}.tif", plane, imagej=True, metadata=notes)
    assert is_read(tmp_path, "a.tif", SIZE) and is_read(tmp_path, "a", SIZE)
    assert laid_out(tmp_path, SIZE, automatic="a.tif").region.low == (300, 200, 100)


def test_an_ome_tiff_with_two_images(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(LABELS[::-1], metadata={"axes": "ZYX", "Name": "segments"})
        sizes = {"PhysicalSizeX": 0.02, "PhysicalSizeY": 0.03, "PhysicalSizeZ": 0.04}
        file.write(LABELS, metadata={"axes": "ZYX", "Name": "cells", **sizes})
    with pytest.raises(BadInputError, match="one of: segments, cells"):
        is_read(tmp_path, "a.ome.tif")
    assert is_read(tmp_path, "a.ome.tif:cells")


def test_ids_as_colours_and_grey_as_colours(tmp_path):
    ids = LABELS * 9001
    colours = np.stack([ids >> 16, ids >> 8, ids], axis=-1).astype(np.uint8)
    for name, stack in (("a.png", colours), ("b.tif", colours), ("em.png", np.stack([EM] * 3, axis=-1))):
        (folder := tmp_path / Path(name).stem).mkdir()
        for z, plane in enumerate(stack):
            Image.fromarray(plane).save(folder / f"{z}{name}")
    tifffile.imwrite(tmp_path / "c.tif", colours)
    tifffile.imwrite(tmp_path / "d.tif", np.moveaxis(colours, 3, 1), photometric="rgb", planarconfig="separate")
    assert all(is_read(tmp_path, name, SIZE, ids) for name in ("a", "b", "c.tif", "d.tif"))
    assert np.array_equal(read(laid_out(tmp_path, SIZE, automatic="a", image="em"), "image"), EM)


def test_matlab(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["cells"], file["#refs#/a"] = LABELS.astype(float), [0]
    assert is_read(tmp_path, "a.mat", AXES + SIZE)
    scipy.io.savemat(tmp_path / "a.mat", {"cells": LABELS})
    with pytest.raises(BadInputError, match=r"-v7\.3"):
        is_read(tmp_path, "a.mat:cells", AXES + SIZE)


def test_what_is_no_segmentation_is_refused(tmp_path):
    em = Path(write.ome_zarr(tmp_path / "em", EM))
    Path(write.ome_zarr(tmp_path / "cells", LABELS)).rename(em / "cells")
    zarr.open_group(em / "labels", attributes={"ome": {"labels": ["cells"]}})
    (em / "cells").rename(em / "labels/cells")
    write.precomputed(tmp_path / "graph", LABELS)
    amend(tmp_path / "graph/info", graph={"n_layers": 4})
    for name, message in (
        (em, r"name \S+em.ome.zarr/labels/cells"),
        (em / "fine", r"name \S+em.ome.zarr/labels/cells"),
        ("graphene://http://127.0.0.1:9/segmentation/table/a", "supervoxels"),
        ("graph", "supervoxels"),
    ):
        with pytest.raises(BadInputError, match=message):
            laid_out(tmp_path, automatic=name)
    assert is_read(tmp_path, em / "labels/cells", "mip = 1")
    smooth = gaussian_filter(np.random.default_rng(0).normal(128, 150, LABELS.shape), 1).astype(np.uint8)
    recipe(tmp_path, AXES + SIZE, automatic=write.npy(tmp_path / "em", smooth))
    with pytest.raises(BadInputError, match="as a picture does"):
        cli("prep", tmp_path / "study.toml", "--out", tmp_path)


def test_a_volumes_content_changes_with_how_it_is_read(tmp_path):
    name, ways = write.npy(tmp_path / "a", LABELS), (AXES, 'axes = "xyz"\n', AXES + "unlabelled = 7\n")
    contents = [laid_out(tmp_path, keys + SIZE, automatic=name).automatic.content for keys in ways]
    boxed = laid_out(tmp_path, AXES + SIZE + "box = { z = [2, 6] }", automatic=name)
    assert len(set(contents)) == 3 and boxed.automatic.content == contents[0]


def test_any_path_works(tmp_path):
    write.zarr_2(tmp_path / "a", LABELS)
    write.n5(tmp_path / "a", LABELS)
    (inner := tmp_path / "deep/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(inner)
    for name in ("../../a.zarr", "../../a.zarr/../a.n5/labels", f"file://{inner}/../../a.n5"):
        assert is_read(tmp_path / "link", name)
    study = load_study(tmp_path / "link/../inner/study.toml")
    workspace = Workspace(study, tmp_path / "link/../o")
    assert (study.folder, workspace.out) == (inner, tmp_path / "deep/o")
    assert np.array_equal(read(source_for(workspace, study.datasets[0]).layout), LABELS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("imagej-signed", "matlab-73", "ome-06", "rgb-slices", "paintera-assignment", "paintera-multiset"),
        *("zarr-dot-dot", "zarr-lz4", "zarr-nested-image", "zarr-zstd-checksum"),
        *("neuroglancer-pipe-url", "precomputed-gz-served"),
    ],
)
def test_the_same_rods_in_each_form(tmp_path, name):
    folder = shutil.copytree(shared(f"cases/studies/{name}"), tmp_path / name, copy_function=shutil.copyfile)
    with served(folder) as url:
        (path := folder / "study.toml").write_text(path.read_text().replace("http://127.0.0.1:18741", url))
        study = load_study(path)
        (found := source_for(Workspace(study, tmp_path), study.datasets[0])).make_survey(Workers(1), Tally())
    table = found.survey.table
    counts = (len(table("segments")) - 1, len(table("bodies")) - 1, len(table("joins")), table("segments").merged.sum())
    assert counts == (19, 10, 8, 1) and len(table("contacts")) == 47
    assert not found.layout.image or table("contacts").image.mean() == pytest.approx(148.3, abs=0.05)


@pytest.mark.slow
def test_a_server_that_never_answers_is_given_up_on(tmp_path):
    """In a process of its own, since tensorstore takes its time limit once."""
    impatient = "from connectomebench.volumes.formats import folders; folders.SILENCE_S = 1"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        recipe(tmp_path, automatic=f"http://127.0.0.1:{silent.getsockname()[1]}/a.zarr")
        program = [sys.executable, "-c", f"{impatient}; from connectomebench.cli import main; main()"]
        done = subprocess.run(
            [*program, "prep", tmp_path / "study.toml", "--out", tmp_path], capture_output=True, text=True, timeout=90
        )
    assert done.returncode == 2 and "a.zarr cannot be read as zarr" in done.stderr, done.stderr
    assert "Timeout" in done.stderr, done.stderr
