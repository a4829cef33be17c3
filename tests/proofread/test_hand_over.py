"""Each tool's file leads to the record's neurons, when it is loaded as docs/hand-over.md says."""

import json
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import networkx
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from reviewing import assignment, groups
from standins.cave import DATASTACK, OFFSET, TOKEN, VOXEL_NM, Cave
from standins.cave_graph import SUPERVOXEL, Graph
from support import ROOT, cli, rows, write_study

from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.identity import is_same
from connectomebench.proofread.decisions.votes import Decision, Decisions
from connectomebench.proofread.edits.pairs import pair_of
from connectomebench.proofread.export.edit_lists import for_dvid
from connectomebench.proofread.export.record import EditRecord
from connectomebench.proofread.export.tools import cautions, write_record
from connectomebench.proofread.graph.base_layer import BaseLayer
from connectomebench.proofread.graph.keys import volume_key
from connectomebench.proofread.graph.supervoxels import Supervoxels, with_segments
from connectomebench.proofread.graph.tissue import Tissue
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.sources import load_study

SIDE, WIDTH = 4, 4
NUMBERS = np.arange(1, 13).reshape(1, 3, WIDTH).repeat(SIDE, 0).repeat(SIDE, 1).repeat(SIDE, 2)
"""Twelve cubes, in three rows."""
SEGMENTS = [21, 21, 21, 21, 22, 22, 23, 23, 24, 25, 23, 23]
NEURONS = [1, 2, 2, 1, 5, 5, 5, 8, 9, 5, 8, 8]
"""The first row loses its middle, and its two ends stay one neuron. 23 loses 7, which joins 22, as 25 does."""


def snippet(heading):
    text = (ROOT / "docs/hand-over.md").read_text()
    return "from pathlib import Path\n" + re.search(rf"# {heading}\n.*?```python\n(.*?)```", text, re.DOTALL)[1]


def cubes(segments=SEGMENTS, neurons=NEURONS, ids=range(1, 13), made=(), **facts):
    """The record of NUMBERS, which lies at the stand-in's offset."""
    middles = np.array([(n % WIDTH, n // WIDTH, 0) for n in range(12)]) * SIDE + SIDE // 2 + OFFSET
    pairs = [(a, b) for a in range(12) for b in range(a, 12) if np.abs(middles[a] - middles[b]).sum() == SIDE]
    sites = np.array([[(end, *middles[end]) for end in pair] for pair in pairs])
    ids, segments = np.array(ids, np.uint64), np.array(segments, np.uint64)
    layer = BaseLayer(ids, segments, middles, sites, True, 32, np.zeros((0, 2), np.uint64))
    return EditRecord.of(replace(layer, **facts), VOXEL_NM, np.array(neurons, np.uint64), dict(made))


def recipe_of(folder, keys):
    entry = f'name = "v"\nsource = "volumes"\nspecies = "fly"\nvoxel_nm = {{ x = 32, y = 32, z = 40 }}\n{keys}'
    study = load_study(write_study(folder, f'name = "tiny"\n[[datasets]]\n{entry}'))
    return volumes_of(Workspace(study, folder), "v")


def layer_of(folder, keys):
    recipe, workers = recipe_of(folder, keys), SimpleNamespace(map=map)
    recipe.describe(workers, Tally())
    tissue = Tissue.measured([recipe], [], 32, workers, Tally())
    return BaseLayer.of(tissue, tissue.ids)


def test_cuts_come_from_the_outside_in_and_joins_lie_where_they_were_made():
    record = cubes(made={("6", "10"): 0.75})
    cuts = [(cut.segment, (cut.leaving + 1).tolist(), (cut.staying + 1).tolist()) for cut in record.cuts]
    assert cuts == [(21, [1], [2, 3, 4]), (21, [4], [2, 3]), (23, [7], [8, 11, 12])]
    assert [sorted(side + 1) for side in record.cuts[2].marks] == [[7], [8, 11]]
    joins = [((join.ends + 1).tolist(), join.probability, join.is_touching) for join in record.joins]
    assert joins == [([6, 10], 0.75, True), ([6, 7], 1, True), ([1, 4], 1, False)]


LABELS = st.lists(st.integers(1, 4), min_size=12, max_size=12)


@settings(max_examples=30, deadline=None)
@given(LABELS, LABELS)
def test_dvids_calls_lead_from_any_segments_to_any_neurons(segments, neurons):
    ids = [2**64 - 20 + n for n in range(12)]
    record, bodies = cubes(segments, neurons, ids), dict(zip(ids, segments, strict=True))

    def post_cleave(body, supervoxels):
        assert set(supervoxels) < {one for one in bodies if bodies[one] == body}
        bodies.update(dict.fromkeys(supervoxels, new := max(bodies.values()) + 1))
        return new

    def post_merge(kept, others):
        assert others and kept not in others and {kept, *others} <= set(bodies.values())
        bodies.update({one: kept for one in bodies if bodies[one] in others})

    calls = {"instance": (), "post_cleave": post_cleave, "post_merge": post_merge, "listed": for_dvid(record)}
    exec(snippet("DVID").partition("{}\n")[2], calls | {"made": {}})
    assert groups(ids, bodies.values()) == groups(ids, neurons)
    edges = networkx.Graph([*record.kept.tolist(), *(join.ends.tolist() for join in record.joins)])
    edges.add_nodes_from(range(12))
    assert set(map(frozenset, networkx.connected_components(edges))) == groups(range(12), neurons)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [None, 0, 1, 2])
def test_caveclient_makes_the_neurons_and_a_second_run_changes_nothing(tmp_path, cave_account, seed):
    from caveclient import CAVEclient

    neurons = NEURONS if seed is None else np.random.default_rng(seed).integers(1, 4, 12)
    ids = [SUPERVOXEL + n for n in range(1, 13)]
    write_record(record := cubes(neurons=neurons, ids=ids), edits := tmp_path / "edits")
    inside = [(ids[a], ids[b]) for a, b in record.layer.sites[..., 0] if SEGMENTS[a] == SEGMENTS[b]]
    with Cave(Graph(ids, inside), NUMBERS, VOXEL_NM) as cave:
        client = CAVEclient(DATASTACK, server_address=cave.url, auth_token=TOKEN, write_server_cache=False)
        for _ in range(2):
            exec(snippet("CAVE"), {"edits": edits, "client": client})
            assert groups(ids, list(map(cave.graph.root_at, ids))) == groups(ids, neurons)
            assert (cave.calls["split"], cave.calls["merge"]) == (len(record.cuts), len(record.joins))


@pytest.mark.parametrize(
    ("facts", "cause"),
    [({"ids": range(2**63, 2**63 + 12)}, "every id up to 9223372036854775819"), ({"is_complete": False}, "not read")],
)
def test_ids_that_webknossos_cannot_take_are_renumbered_under_another_name(tmp_path, facts, cause):
    write_record(cubes(), tmp_path / "edits")
    write_record(record := cubes(**facts), tmp_path / "edits")
    folder, ids = tmp_path / "edits/webknossos", record.layer.ids.tolist()
    assert {path.name for path in folder.iterdir()} == {"renumbered-agglomerate", "renumbered.csv"}
    numbers = {int(row["id"]): int(row["number"]) for row in rows(folder / "renumbered.csv")}
    agglomerates = zarr.open_group(folder / "renumbered-agglomerate")["segment_to_agglomerate"][:]
    assert len(agglomerates) == 13 and groups(ids, [agglomerates[numbers[one]] for one in ids]) == groups(ids, NEURONS)
    assert cause in next(cautions(record))
    table = assignment(tmp_path / "edits/paintera.n5")
    assert set(table.values()) < set(ids) and groups(ids, [table.get(one, one) for one in ids]) == groups(ids, NEURONS)


def test_a_box_at_an_offset_keeps_the_labs_frame_and_is_not_taken_for_the_whole(tmp_path):
    np.save(tmp_path / "v.npy", NUMBERS.astype(np.uint16))
    keys = 'automatic = "v.npy"\naxes = "zyx"\nautomatic_offset = { x = 100, y = -50, z = 7 }\n'
    whole, box = layer_of(tmp_path, keys), layer_of(tmp_path, keys + "box = { x = [104, 116] }")
    assert (whole.is_complete, whole.bits, box.is_complete, len(box.ids)) == (True, 16, False, 9)
    x, y, z = (box.inmost - (100, -50, 7)).T
    assert NUMBERS[z, y, x].tolist() == box.ids.tolist() and set(np.r_[x, y, z] % SIDE) <= {1, 2}
    x, y, z = (box.sites[..., 1:] - (100, -50, 7)).T
    assert (box.ids[box.sites[..., 0]] == NUMBERS[z, y, x].T).all()


def write_paintera(tmp_path):
    import tensorstore

    def store(name, array):
        spec = {"driver": "n5", "kvstore": f"file://{tmp_path}/my-dataset.n5/labels/{name}"}
        tensorstore.open(spec, create=True, dtype="uint64", shape=array.shape).result().write(array).result()

    store("data/s0", NUMBERS.T.astype(np.uint64))
    store("fragment-segment-assignment", np.array([(1, 30), (2, 30), (11, 31), (12, 31)], np.uint64))
    (attributes := tmp_path / "my-dataset.n5/labels/attributes.json").write_text('{"painteraData": {}, "maxId": 31}')
    return attributes


def test_painteras_fragments_are_cut_and_those_outside_the_box_keep_their_segment(tmp_path):
    write_paintera(tmp_path)
    keys = 'automatic = "my-dataset.n5/labels"\nsupervoxels = "my-dataset.n5/labels"\nbox = { x = [0, 12] }'
    recipe, workers = recipe_of(tmp_path, keys), SimpleNamespace(map=map)
    recipe.describe(workers, Tally())
    overlaps = (parts := Supervoxels.of(recipe)).overlaps(workers, Tally())
    tissue = with_segments(Tissue.measured([parts], [], 32, workers, Tally()), [overlaps])
    layer = BaseLayer.of(tissue, tissue.segments)
    assert (layer.ids.tolist(), layer.segments[:3].tolist()) == ([1, 2, 3, 5, 6, 7, 9, 10, 11], [30, 30, 3])
    assert not is_same(volume_key([recipe]), volume_key([parts]))
    neuron_ids = np.where(layer.ids == 11, 10, layer.ids)
    write_record(EditRecord.of(layer, VOXEL_NM, neuron_ids, {}), tmp_path / "edits")
    assert assignment(tmp_path / "edits/paintera.n5") == {10: 10, 11: 10, 12: 10}


def test_painteras_earlier_merges_are_kept(tmp_path, monkeypatch):
    attributes = write_paintera(tmp_path)
    layer = layer_of(tmp_path, keys := 'automatic = "my-dataset.n5/labels"')
    neuron_ids = np.where(layer.ids == 30, 3, layer.ids)
    write_record(EditRecord.of(layer, VOXEL_NM, neuron_ids, {}), tmp_path / "edits")
    monkeypatch.chdir(tmp_path)
    exec(snippet("Paintera"), {"edits": tmp_path / "edits"})
    table = assignment(attributes.parent)
    assert [table.get(one, one) for one in range(1, 13)] == [32, 32, 32, 4, 5, 6, 7, 8, 9, 10, 31, 31]
    assert json.loads(attributes.read_text()) == {"painteraData": {}, "maxId": 32}
    assert layer_of(tmp_path, keys).ids.tolist() == [4, 5, 6, 7, 8, 9, 10, 31, 32]


PREPARE = """
import json, numpy as np, webknossos as wk, z5py
from pathlib import Path
edits, voxels, corner = Path("edits"), np.load("voxels.npy"), (128, 128, 32)
layer = wk.Dataset("my-dataset", voxel_size=(32, 32, 40)).add_layer("supervoxels", "segmentation", dtype="uint32")
layer.add_mag(1).write(voxels.T.astype(np.uint32), absolute_offset=corner, allow_resize=True, allow_unaligned=True)
"""
READ_BACK = """
import networkx
layer = wk.Dataset.open("my-dataset").get_segmentation_layer(layer.name)
graph, held = layer.attachments.agglomerates[0].to_graph(), layer.get_mag(1).read()[0]
own = wk.AgglomerateAttachment.create("own", graph, segmentation_dtype=layer.dtype)
places = {n: tuple(np.subtract(graph.nodes[n]["position"].to_list(), corner)) for n in np.unique(held).tolist()}
assert all(held[place] == n for n, place in places.items())
parts = ([int(voxels.T[places[n]]) for n in part if n in places] for part in networkx.connected_components(graph))
table = z5py.File("edits/paintera.n5", "r")["fragment-segment-assignment"][:]
Path("read.json").write_text(json.dumps([list(filter(None, parts)), table.tolist()]))
"""


@pytest.mark.slow
def test_webknossos_and_z5py_read_the_neurons_back(tmp_path):
    """In a venv of their own, since webknossos would hold back the product's packages."""
    uv, python = [sys.executable, "-m", "uv", "-q"], tmp_path / "venv/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "-r", ROOT / "docker/locks/webknossos.txt"], check=True)
    cases = [("webKnossos", "agglomerate", 3), ("With other ids", "renumbered-agglomerate", 2**58 + 1)]
    for heading, name, step in cases:
        ids, folder = [step * n for n in range(1, 13)], tmp_path / name
        write_record(cubes(ids=ids), folder / "edits")
        np.save(folder / "voxels.npy", NUMBERS.astype(np.uint64) * np.uint64(step))
        subprocess.run([python, "-I", "-c", PREPARE + snippet(heading) + READ_BACK], cwd=folder, check=True)
        parts, (fragments, segments) = json.loads((folder / "read.json").read_text())
        assert set(map(frozenset, parts)) == groups(ids, NEURONS)
        assert groups(fragments, segments) == groups(ids, NEURONS) - {frozenset([9 * step])}
        assert min(segments) > max(ids)
        ours, theirs = zarr.open_group(folder / "edits/webknossos" / name), zarr.open_group(folder / "own")
        assert ours.attrs.asdict() == theirs.attrs.asdict() and len(list(theirs.arrays())) == 7
        for key, array in theirs.arrays():
            np.testing.assert_array_equal(ours[key][:], array[:], strict=True)


def test_a_volume_without_edits_or_contacts_still_gets_its_files(tmp_path):
    write_record(cubes(range(1, 13), range(1, 13), sites=np.zeros((0, 2, 4), int)), edits := tmp_path / "edits")
    assert zarr.open_group(edits / "webknossos/agglomerate")["segment_to_agglomerate"][:].tolist() == list(range(13))
    assert assignment(edits / "paintera.n5") == {}
    assert json.loads((edits / "dvid.json").read_text()) == {"cleaves": [], "merges": []}


@pytest.mark.slow
def test_proofread_hands_over_the_mapping_with_points_in_the_labs_frame(ranked):
    cli("step", ranked / "study.toml", "--out", ranked, "--name", "hand-over")
    folder, labels = ranked / "results/tiny/proofread/rest", np.load(ranked / "rest.npz")["automatic"]
    mapping = {row["segment_id"]: row["neuron_id"] for row in rows(folder / "mapping.csv")}
    merges = json.loads((folder / "edits/cave.json").read_text())["merges"]
    for merge in merges:
        x, y, z = (np.floor_divide(merge["points_nm"], (32, 32, 40)) - (1000, -200, 30)).astype(int).T
        assert list(map(str, labels[z, y, x])) == merge["ids"]
    accepted = [join for join in rows(folder / "joins.csv") if join["accepted"] == "True"]
    assert accepted and sorted(sorted(merge["ids"]) for merge in merges) == sorted(
        sorted([join["segment_a"], join["segment_b"]]) for join in accepted
    )
    bodies = json.loads((folder / "edits/dvid.json").read_text())["merges"]
    assert {body: own[0] for own in bodies for body in own} == mapping
    assert assignment(folder / "edits/paintera.n5") == {int(one): int(neuron) for one, neuron in mapping.items()}


@pytest.mark.slow
def test_the_end_of_a_review_hands_over_its_decisions(ranked, launch):
    workspace = Workspace(load_study(ranked / "study.toml"), ranked)
    process, _ = launch("review", ranked / "study.toml", "--out", ranked, "--port", 0, "--reviewer", "ana")
    (outcome,) = ProofreadJob(workspace).finished().outcomes
    joins = rows(workspace.handed_over("rest") / "joins.csv")
    no, yes = (pair_of(join["segment_a"], join["segment_b"]) for join in (joins[0], joins[-1]))
    for pair, verdict in ((no, "no"), (yes, "yes")):
        Decisions(workspace).add(Decision("rest", *pair, verdict, "ana", "2026-01-01", outcome.volume))
    for _ in range(20):  # A container is told to stop more than once.
        process.send_signal(signal.SIGTERM)  # A background job, as in CI, ignores Ctrl-C.
        time.sleep(0.02)
    assert process.wait(300) == 0
    merges = json.loads((workspace.for_tools("rest") / "cave.json").read_text())["merges"]
    assert {no, yes} & {pair_of(*merge["ids"]) for merge in merges} == {yes}
