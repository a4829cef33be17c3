"""What we write opens at the right place: the id under known points, in Neuroglancer itself."""

import json
import resource
from urllib.parse import unquote

import numpy as np
import pytest
import zarr
from standins import volumes as write
from support import HEAD, cli, proofreading_study, rows, write_study

from connectomebench.core.errors import BenchError
from connectomebench.core.files import naming_a_full_disk
from connectomebench.core.parallel import Workers
from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.export.relabel import relabel
from connectomebench.proofread.job import volumes_of
from connectomebench.proofread.review.page import Page, serving
from connectomebench.sources import load_study
from connectomebench.volumes.addresses import viewer_sources
from connectomebench.volumes.states import viewer_link

LABELS = np.arange(1, 1 + 10 * 12 * 14, dtype=np.uint32).reshape(10, 12, 14)
"""Each voxel has an id of its own."""
LOW, VOXEL_NM = (700, 60, 5), (20, 30, 40)
OFFSET = {"offset": LOW[::-1]}
MOVED = "automatic_offset = { x = 700, y = 60, z = 5 }\n"
TOLD = MOVED + 'axes = "zyx"\nvoxel_nm = { x = 20, y = 30, z = 40 }\n'

IDS_AT = """([name, points]) => {
  const { layer } = viewer.layerManager.getLayerByName(name), { names, scales } = viewer.coordinateSpace.value;
  const slices = layer.renderLayers.find((drawn) => drawn.multiscaleSource);
  const position = (nm) => Float32Array.from(names, (axis, n) => nm["xyz".indexOf(axis)] / 1e9 / scales[n]);
  return points.map((nm) => String(slices?.getValueAt(position(nm))));
}"""


def ids_at(tab, layer, points_nm):
    """Before any equivalence."""
    tab.wait_for_function("name => viewer.layerManager.getLayerByName(name) && viewer.isReady()", arg=layer)
    return tab.evaluate(IDS_AT, [layer, np.asarray(points_nm).tolist()])


def look(tab, layer, point_nm):
    """Goes there first, since only what is on the screen is loaded."""
    ids_at(tab, layer, [])
    move = """nm => {
      const { names, scales } = viewer.coordinateSpace.value;
      viewer.position.value = Float32Array.from(names, (axis, n) => nm["xyz".indexOf(axis)] / 1e9 / scales[n]);
    }"""
    tab.evaluate(move, list(point_nm))
    return ids_at(tab, layer, [point_nm])


def is_in_place(tab, layer):
    """Near opposite corners of a voxel, so that half a voxel's shift shows."""
    return ids_at(tab, layer, (np.add(LOW, (3, 7, 4)) + np.c_[[0.1, 0.9]]) * VOXEL_NM) == [str(LABELS[4, 7, 3])] * 2


def workspace_of(folder, **datasets):
    entry = '[[datasets]]\nname = "{}"\nsource = "volumes"\nspecies = "fly"\nautomatic = "{}"\n{}\n'
    text = "".join(entry.format(name, *named) for name, named in datasets.items())
    return Workspace(load_study(write_study(folder, HEAD + text, "volumes.toml")), folder)


def laid_out(folder, automatic, keys=""):
    return volumes_of(workspace_of(folder, v=(automatic, keys)), "v").survey.layout


@pytest.fixture
def neuroglancer(tmp_path):
    """The address of a bare client, which takes its state from what follows "#!"."""
    with serving(0):
        yield Page(workspace_of(tmp_path, v=("a.npy", "")), "test").url


def plain(path, labels, version, **options):
    zarr.create_array(f"{path}.zarr", data=labels, zarr_format=version, **options)
    return f"{path}.zarr"


def ome(path, version, zarr_format):
    group = zarr.open_group(named := write.ome_zarr(path, LABELS, version=zarr_format, **OFFSET))
    notes = dict(group.attrs)
    multiscale = notes.get("ome", notes)["multiscales"][0]
    multiscale["axes"][1]["type"] = "channel"
    notes.get("ome", multiscale)["version"] = version
    group.attrs.update(notes)
    return named


def n5_scales(path, **notes):
    write.n5_array(f"{path}.n5/s0", LABELS.repeat(2, 1).repeat(2, 2))
    write.n5_array(f"{path}.n5/s1", LABELS, downsamplingFactors=[2, 2, 1])
    path.with_suffix(".n5").joinpath("attributes.json").write_text(json.dumps({"resolution": [10, 15, 40]} | notes))
    return f"{path}.n5"


def precomputed_scales(path):
    from cloudvolume import CloudVolume

    fine = LABELS.repeat(2, 1).repeat(2, 2)
    volume = CloudVolume(write.precomputed(path, fine, (40, 15, 10), (5, 120, 1400), compress=False), compress=False)
    volume.add_scale((2, 2, 1))
    volume.commit_info()
    volume.mip = 1
    volume[volume.bounds] = LABELS.T
    return str(path)


FORMATS = {
    "funlib": (lambda path: write.zarr_2(path, LABELS, **OFFSET) + "/volumes/labels", ""),
    "bare-2": (lambda path: plain(path, LABELS, 2), TOLD),
    "bare-3": (lambda path: plain(path, LABELS[None], 3), TOLD),
    "xarray": (lambda path: plain(path, LABELS, 2, attributes={"_ARRAY_DIMENSIONS": list("zyx")}), TOLD),
    "turned": (
        lambda path: plain(path, LABELS.transpose(1, 2, 0), 3, dimension_names="yxz"),
        TOLD.replace("zyx", "yxz"),
    ),
    "ome-4": (lambda path: ome(path, "0.4", 2), "mip = 1"),
    "ome-5": (lambda path: ome(path, "0.5", 3), "mip = 1"),
    "ome-old": (lambda path: ome(path, "0.3", 2), "mip = 1"),
    "ome-scale": (lambda path: ome(path, "0.4", 2) + "/coarse", ""),
    "n5": (lambda path: write.n5(path, LABELS, **OFFSET), ""),
    "n5-listed": (lambda path: n5_scales(path, scales=[[1, 1, 1], [2, 2, 1]]), MOVED + "mip = 1"),
    "n5-unlisted": (n5_scales, MOVED + "mip = 1"),
    "precomputed": (precomputed_scales, "mip = 1"),
    "precomputed-scale": (lambda path: precomputed_scales(path) + "/20_30_40", ""),
    "sharded": (lambda path: write.sharded(path, LABELS), MOVED),
}


@pytest.mark.slow
def test_each_format_on_a_server_and_the_relabelled_copy_lie_in_place(tmp_path, server, neuroglancer, tab):
    layers = {}
    for name, (writer, keys) in FORMATS.items():
        layout = laid_out(tmp_path, writer(tmp_path / name).replace(str(tmp_path), server.url), keys)
        layers[name] = viewer_sources(layout)["automatic"], ()
    relabel(layout, [], tmp_path / "result/neurons.zarr", Workers(), Tally())
    layers["relabelled"] = f"zarr://{server.url}/result", ()
    link = viewer_link("", layers, tuple((np.add(LOW, (3, 7, 4)) + 0.5) * VOXEL_NM), VOXEL_NM)
    tab.goto(f"{neuroglancer}#!{link.partition('#!')[2]}")
    assert [name for name in layers if not is_in_place(tab, name)] == []
    assert tab.evaluate("viewer.coordinateSpace.value.names") == list("xyz")


@pytest.mark.slow
def test_the_handed_over_files_and_an_items_link_show_the_right_segments(ranked, server, neuroglancer, tab):
    def restore(state):
        tab.evaluate("state => { viewer.state.reset(); viewer.state.restoreState(state) }", state)

    study, handed = proofreading_study(ranked, 'train_on = ["tissue"]\nrelabel = true'), "results/tiny/proofread/rest"
    with np.load(ranked / "rest.npz") as arrays:
        for name in ("automatic", "truth"):
            write.zarr_2(ranked / name, arrays[name], (40, 32, 32), (30, -200, 1000))
    served = f"{server.url}/lab/{{}}.zarr/volumes/labels".format
    text = study.read_text().replace(
        '"rest.npz:automatic"', f'"{served("automatic")}"\nproofread = "{served("truth")}"'
    )
    study.write_text(text.replace("max_edits = 24", "max_edits = 3"))
    cli("proofread", study, "--out", ranked)
    cli("prep", study, "--out", ranked, "--tasks", "split-binary", "--datasets", "rest")
    tab.goto(f"{neuroglancer}#!{{}}")

    restore(state := json.loads((ranked / handed / "neuroglancer.json").read_text()))
    line = state["layers"][-1]["annotations"][0]
    ends_nm = np.multiply([line["pointA"], line["pointB"]], (32, 32, 40))
    assert sorted(ids_at(tab, "neurons", ends_nm[:1]) + look(tab, "neurons", ends_nm[1])) == sorted(line["segments"][0])
    neurons, joins = tab.evaluate("viewer.state.toJSON().layers")
    assert neurons["equivalences"] and len(joins["annotations"]) > 10

    join = next(row for row in rows(ranked / handed / "joins.csv") if row["joined"] == "True")
    neuron = {row["segment_id"]: row["neuron_id"] for row in rows(ranked / handed / "mapping.csv")}[join["segment_b"]]
    end_nm = [float(join[f"b_{axis}_nm"]) for axis in "xyz"]
    for path, low_nm in ((handed, 0), (f"{handed}/neurons.zarr", (32_000, -6400, 1200))):  # An array has no offset.
        restore({"layers": [{"type": "segmentation", "name": path, "source": f"zarr://{server.url}/lab/{path}"}]})
        assert look(tab, path, np.subtract(end_nm, low_nm)) == [neuron]

    item = Workspace(loaded := load_study(study), ranked).load_dataset(loaded.dataset("rest")).items[0]
    restore(state := json.loads(unquote(item.link.partition("#!")[2])))
    near_nm = (state["position"] + np.argwhere(np.ones((7, 7, 7))) - 3) * (32, 32, 40)
    assert set(state["layers"][0]["segments"]) & set(ids_at(tab, "automatic", near_nm))


@pytest.mark.slow
def test_view_shows_local_files_with_their_neurons(ranked, launch, tab):
    study = proofreading_study(ranked, rest='image = "rest.npz:em"')
    cli("proofread", study, "--out", ranked)
    process, url = launch("view", study, "--out", ranked, "--port", 0, "--datasets", "rest")
    tab.goto(url)
    join = rows(ranked / "results/tiny/proofread/rest/joins.csv")[0]
    for end in "ab":
        assert look(tab, "neurons", [float(join[f"{end}_{a}_nm"]) for a in "xyz"]) == [join[f"segment_{end}"]]
    image, neurons, joins = tab.evaluate("viewer.state.toJSON().layers")
    assert image["type"] == "image" and neurons["equivalences"] and joins["annotations"]
    process.terminate()
    assert process.wait(60) == 0


def test_view_refuses_a_study_without_volumes(tmp_path):
    with pytest.raises(BenchError, match='source = "volumes"'):
        cli("view", "paper", "--out", tmp_path)


def test_the_relabelled_copy_is_read_back_in_place(tmp_path):
    layout = laid_out(tmp_path, write.npy(tmp_path / "a", LABELS), TOLD.replace("x = 20", "x = 3.6"))
    (tmp_path / "b").mkdir()
    relabel(layout, [("2", "1")], tmp_path / "b/../result/neurons.zarr", Workers(), Tally())
    for name in ("result/neurons.zarr", "result"):
        copy = laid_out(tmp_path, name)
        assert (copy.region, copy.voxel_nm) == (layout.region, (3.6, 30, 40))
        assert np.array_equal(copy.automatic.read(copy.region), np.where(LABELS == 2, 1, LABELS))
    notes = zarr.open_array(tmp_path / "result/neurons.zarr").attrs
    assert (notes["offset"], notes["voxel_size"]) == ([200, 1800, 2520], [40, 30, 3.6])  # As funlib reads them.


def test_a_full_disk_keeps_the_earlier_copy_and_leaves_no_draft(tmp_path):
    noise = np.random.default_rng(0).integers(1, 2**31, (40, 40, 40))
    layout, path = laid_out(tmp_path, write.npy(tmp_path / "a", noise), TOLD), tmp_path / "result/neurons.zarr"
    relabel(layout, [], path, Workers(), Tally())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(BenchError, match="is full, or over a quota"), naming_a_full_disk(tmp_path):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, limits[1]))
            relabel(layout, [("2", "1")], path, Workers(), Tally())
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name for file in path.parent.iterdir()} == {"neurons.zarr", "zarr.json"}
    assert np.array_equal(zarr.open_array(path)[:], noise)
