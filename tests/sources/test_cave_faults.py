"""What a real PyChunkedGraph does wrong, and tissue that is less tidy than the phantom."""

import json
import re
import time
from datetime import datetime, timedelta

import numpy as np
import pytest
from standins import cave as standin
from standins.cave import CHAIN, DATASTACK, OFFSET, VERSION, VOXEL_NM, Cave, current, dataset, edits, stack_of, toy
from standins.cave_graph import SUPERVOXEL, Graph
from standins.server import Response
from support import ROOT, cli, datasets, items, shared, write_study

from connectomebench.core.errors import BenchError, UnavailableError
from connectomebench.core.geometry import Box, Mesh
from connectomebench.sources.cave import meshes, transport
from connectomebench.sources.cave.events import MergeEvent, exactly_timed
from connectomebench.sources.cave.meshes import fetch_mesh

pytestmark = pytest.mark.usefixtures("cave_account")


def real(name):
    captured = json.loads(shared("data/cave/faulty_replies.json").read_text())[name]
    return Response(captured["reply"], captured["status"]) if "reply" in captured else captured


def axons(count=3, twice=False):
    """Pairs of axons 100 nm thick, side by side along x. The first of each pair was broken, and has been joined.

    With `twice`, a gap parts its pieces at the click, and a side branch makes them touch 1,300 nm from it.
    """
    pieces = np.zeros((8, 24 * count, 100), np.int32)
    graph = Graph([SUPERVOXEL + n for n in range(1, 3 * count + 1)])
    for n in range(count):
        left, right, beside = 3 * n + 1, 3 * n + 2, 3 * n + 3
        y = 24 * n + 10
        pieces[3:6, y : y + 3, :60], pieces[3:6, y : y + 3, 60 + twice :] = left, right
        pieces[3:6, y + 3 + twice : y + 6 + twice, 40:80] = beside
        if twice:
            pieces[3:6, y - 8 : y - 5, 20:80] = pieces[3:6, y - 8 : y, 77:80] = pieces[3:6, y - 8 : y, 20:23] = right
        source, sink = (np.add(OFFSET, (x, y + 1, 4)).tolist() for x in (58, 62))
        graph.edit(True, [[SUPERVOXEL + left, SUPERVOXEL + right]], source_coords=[source], sink_coords=[sink])
    return Cave(graph, pieces, VOXEL_NM)


def prepared(folder, cave, more='tasks = ["split-binary"]', **keys):
    cli("prep", study := write_study(folder, f'name = "tiny"\n{more}\n{dataset(cave, **keys)}'), "--out", folder)
    return datasets(study, folder)[0]


def test_the_first_study_of_the_docs_gives_an_item_from_thin_axons(tmp_path):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/cave.md").read_text(), re.DOTALL)[1]
    with axons() as cave:
        assert max(len(cave.mesh(SUPERVOXEL + n).vertices_nm) for n in range(1, 10)) < 1000
        place = f'datastack = "{DATASTACK}"\nserver = "{cave.url}"\nversion = {VERSION}'
        text = re.sub(r"datastack = .*\nversion = .*", place, text)
        cli("reproduce", study := write_study(tmp_path, text), "--out", tmp_path)
        assert len(items(study, tmp_path, "split-choice")) == 1
        assert prepared(tmp_path, cave, min_vertices=1000).census["split"].kept == 3
        with pytest.raises(BenchError, match=r"3 left out \(a piece is too small"):
            prepared(tmp_path, cave, 'protocol = "paper"\ntasks = ["split-binary"]', min_vertices=1000)


def test_pieces_that_touch_twice_are_centred_at_the_click(tmp_path):
    with axons(1, twice=True) as cave:
        true, _ = prepared(tmp_path, cave).items
    click_nm = np.multiply(np.add(OFFSET, (60.5, 11.5, 4.5)), VOXEL_NM)
    assert true.answer == "1" and np.linalg.norm(true.scenes[0].box.center_nm - click_nm) < 80


@pytest.mark.parametrize("fault", ["500", "504", pytest.param("time-out", marks=pytest.mark.slow)])
def test_a_neuron_whose_log_fails_is_dropped_by_name_in_every_run(tmp_path, monkeypatch, capsys, fault):
    asked = []

    def fails(request):
        if "tabular" not in request.path or not set(bad) & set(request.json["root_ids"]):
            return None
        asked.append(request)
        if fault == "time-out":
            time.sleep(3)
        return real("log_500_unknown_id") if fault == "500" else Response(b"<h1>504 Gateway Time-out</h1>", 504)

    with axons(8) as cave:
        bad, cave.intercept = [cave.graph.operations[n].after[0] for n in (2, 5)], fails
        _ = stack_of(cave, tmp_path / "warm").clients.graph
        if fault == "time-out":
            monkeypatch.setattr(transport, "TIMEOUT_S", 1)
            bad.pop()
        roots = [operation.after[0] for operation in cave.graph.operations.values()]
        first = stack_of(cave, tmp_path).logs(roots)
        assert set(first) == set(roots) - set(bad) and len(asked) <= len(bad) * (3 + transport.ERROR_ATTEMPTS)
        assert all(f"the log of {root} is left out" in capsys.readouterr().out for root in bad[:1])
        if fault != "time-out":
            assert stack_of(cave, tmp_path).logs(roots) == first
            found = prepared(tmp_path, cave)
            assert found.census["split"].kept == 6 and f"{bad[0]}, {bad[1]}" in " ".join(found.notes)


def test_a_server_that_gives_no_log_at_all_stops_the_run_early(tmp_path):
    asked = []
    with toy() as cave, pytest.raises(UnavailableError, match=r"no log for any of .*504 Gateway Time-out"):
        refusal = Response(b"<h1>504 Gateway Time-out</h1>", 504)
        cave.intercept = lambda request: "tabular" in request.path and (asked.append(1) or refusal)
        stack_of(cave, tmp_path).logs(range(1, 1001))
    assert len(asked) < 100


@pytest.mark.parametrize("reply", ["log_500_unknown_id", "manifest_401_root_after_cutoff"])
def test_a_root_without_a_manifest_costs_its_edit(tmp_path, reply):
    with axons() as cave:
        root = cave.graph.operations[2].before[0]
        cave.intercept = lambda request: f"manifest/{root}" in request.path and real(reply)
        census = prepared(tmp_path, cave).census["split"]
    assert (census.kept, census.left_out) == (2, {"the server cannot give it": 1})
    assert re.match(rf"join-2: .*{root}.*{re.escape(real(reply).body['message'])}", census.faults[0])


def test_a_server_that_gives_no_manifest_at_all_stops_the_run_early(tmp_path, monkeypatch):
    monkeypatch.setattr("connectomebench.prep.sampling.HOPELESS", 3)
    with axons(4) as cave, pytest.raises(UnavailableError, match="none of the first 3 can be had"):
        cave.intercept = lambda request: "manifest" in request.path and real("log_500_unknown_id")
        prepared(tmp_path, cave)


def test_a_fragment_that_the_server_omits_is_said_to_be_undetectable(tmp_path):
    assert set(real("manifest_omits_missing_fragment").body) == {"fragments"}, "nothing in it tells of the omission"
    with axons(1) as cave:
        assert any("cannot be noticed" in note for note in prepared(tmp_path, cave).notes)


def test_a_null_in_the_neuron_table_rounds_no_id(tmp_path):
    with axons() as cave:
        rows = cave._rows
        cave._rows = lambda table, unit_nm: [*rows(table, unit_nm), {"pt_root_id": None}]
        assert prepared(tmp_path, cave).census["split"].kept == 3


@pytest.mark.parametrize("record", [{"time_stamp": "2021-06-11T08:10:00"}, {"time_stamp": "2021-06-11T08:10:00+00:00"}])
def test_a_version_on_a_whole_second_that_never_expires(tmp_path, record):
    with toy() as cave:
        cave.intercept = lambda request: request.path.endswith(f"/version/{VERSION}") and Response(record)
        stack = stack_of(cave, tmp_path)
        assert stack.pinned_ms == 1_623_399_000_000 and len(stack.rows("proofread", ["pt_root_id"])) == len(
            current(cave)
        )


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        ("/materialize/version", Response("4.36.2"), "too old for caveclient"),
        ("/proofread/", standin.failure("No table named proofread", 404), "No table named proofread"),
        ("/proofread/", standin.failure("No table named proofread", 500), "No table named proofread"),
        (
            "/manifest/",
            standin.failure("This client is too old for these meshes", 406),
            "too old for these meshes.*upgrade",
        ),
    ],
)
def test_the_servers_own_words_are_shown(tmp_path, path, reply, words):
    with axons(1) as cave, pytest.raises(BenchError, match=words):
        cave.intercept = lambda request: path in request.path and reply
        prepared(tmp_path, cave)


def test_a_limit_by_the_minute_is_outlasted(tmp_path):
    """Sixteen waits in a row add up to over a minute and a half."""
    asked = []
    with toy() as cave:
        refusal = standin.failure("300 per 1 minute", 429)
        cave.intercept = lambda request: "query" in request.path and (asked.append(1) or len(asked) <= 16) and refusal
        assert stack_of(cave, tmp_path).rows("proofread", ["pt_root_id"])


def test_a_server_that_ignores_the_box_never_has_a_whole_mesh_held(tmp_path, monkeypatch):
    joined, largest = Mesh.joined, []
    monkeypatch.setattr(meshes, "FRAGMENTS_AT_ONCE", 3)
    with toy(sharded=False) as cave:
        stack, root = stack_of(cave, tmp_path), cave.graph.operations[1].after[0]
        whole, box = fetch_mesh(stack, root), Box((0, 0, 0), (180 * 32, 10**5, 10**5))
        monkeypatch.setattr(
            Mesh, "joined", lambda parts: largest.append(sum(len(p.faces) for p in parts)) or joined(parts)
        )
        part = fetch_mesh(stack, root, box)
    assert largest == [len(part.faces)] == [len(whole.crop(box).faces)] and len(part.faces) < len(whole.faces) / 4


def test_an_old_record_counts_from_when_its_edit_took_effect(tmp_path):
    (record,) = real("production_operation_excerpt").values()
    lag = datetime.fromisoformat(record["timestamp"]) - datetime.fromisoformat(record["operation_ts"])
    assert lag > timedelta(seconds=9)
    with toy() as cave:
        join = cave.graph.operations[1]
        join.fields = join.fields | {"timestamp": str(datetime.fromisoformat(cave._details(join)["timestamp"]) + lag)}
        stack = stack_of(cave, tmp_path)
        (edit,) = edits(stack, current(cave), "split").candidates
        (event,) = exactly_timed(stack, [MergeEvent("1", CHAIN[0], (0, 0, 0), join.time_ms + 9000)])
    assert edit.time_ms == join.time_ms == event.before_ms + 1
