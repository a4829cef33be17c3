"""The real caveclient and cloud-volume against the stand-in."""

import json
from datetime import UTC, datetime
from urllib.parse import unquote
from urllib.request import Request, urlopen

import numpy as np
import pytest
from standins.cave import CHAIN, CLICKS, OFFSET, TOKEN, VOXEL_NM, Cave, current, dataset, edits, stack_of, toy
from standins.server import Response
from support import TISSUE, cli, command, datasets, items, kill_when, rows, scores, shared, solver, start, write_study

from connectomebench.core.errors import BadInputError, BenchError, UnavailableError
from connectomebench.core.geometry import Box
from connectomebench.sources.cave import transport
from connectomebench.sources.cave.clients import clients_of
from connectomebench.sources.cave.meshes import fetch_mesh
from connectomebench.sources.cave.segmentation import Cave as Source
from connectomebench.sources.segmentation import LeftOutError

pytestmark = pytest.mark.usefixtures("cave_account")


def test_the_stand_in_replies_as_the_real_server_did():
    captured = json.loads(shared("data/cave/server_replies.json").read_text())
    details = captured["operation_details"]["response"].values()
    ends = [681, 682, 970, 1013, 1158, 1038, 1190, 1113, 1082, 1107, 1176, 1112, 979]
    times = [round(datetime.fromisoformat(record["timestamp"]).timestamp() * 1000) for record in details]
    clicks = [
        {key: value for key, value in record.items() if key.endswith(("coords", "_ids", "offset"))}
        for record in details
    ]

    def comparable(value, key=""):
        """People, durations and the order of lists are not the stand-in's to match, and edges may repeat."""
        if isinstance(value, str) and value.startswith("{"):
            return comparable(json.loads(value))
        if (
            key.startswith("user")
            or key in ("duration", "traceback")
            or (key == "timestamp" and "+" not in str(value) and isinstance(value, str))
        ):
            return type(value), sorted(value) if isinstance(value, dict) else None
        if key.endswith("edges"):
            return {frozenset(edge) for edge in value}
        if isinstance(value, dict):
            return {name: comparable(inner, name) for name, inner in sorted(value.items())}
        return sorted(map(comparable, value), key=str) if isinstance(value, list) else value

    def shape(value):
        return (
            {key: shape(inner) for key, inner in value.items() if key != "spatial_bit_masks"}
            if isinstance(value, dict)
            else type(value)
        )

    def reply(path, method="GET", request_body=None, **_):
        request = Request(
            cave.url + path, request_body and request_body.encode(), {"Authorization": f"Bearer {TOKEN}"}, method=method
        )
        try:
            response = urlopen(request)
        except OSError as error:
            response = error
        return response.status, json.load(response)

    used = ("tabular", "operation_details", "lineage_graph", "latest_roots", "root_timestamps")
    compared = [name for name in captured if name.startswith(used) and name != "root_timestamps_latest"]
    with toy(captured["_supervoxels"], [360287970189639000 + end for end in ends], times, clicks) as cave:
        for name in compared:
            status, body = reply(**captured[name])
            assert (status, comparable(body)) == (captured[name]["status"], comparable(captured[name]["response"])), (
                name
            )
        info, real = reply(**captured["info"])[1], captured["info"]["response"]
    assert shape(info) == shape(real) and shape(info["scales"][0]) == shape(real["scales"][0])
    assert len(compared) == 15


@pytest.mark.parametrize("sharded", [True, False], ids=["2.x", "1.x"])
def test_undo_redo_and_cuts_into_one_or_three(tmp_path, sharded):
    with toy(sharded=sharded) as cave:
        stack = stack_of(cave, tmp_path)
        cuts, joins = (edits(stack, current(cave), subject) for subject in ("merge", "split"))
        # Asked alone, a neuron's log lists only its own piece of the last cut.
        (alone,) = edits(stack_of(cave, tmp_path / "other"), current(cave)[1:2], "merge").candidates
    assert [(edit.id, len(edit.pieces)) for edit in cuts.candidates] == [("cut-2", 2), ("cut-7", 3)]
    assert sum(cuts.left_out.counts.values()) == 2 and "it undoes or repeats another edit" in cuts.left_out.counts
    assert [edit.id for edit in joins.candidates] == ["join-1"] and sum(joins.left_out.counts.values()) == 2
    assert len(alone.pieces) == 3 and alone.near_nm == (160.5 * 32, 135.5 * 32, 36.5 * 40)
    assert not any(b"Person" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_later_failed_reversed_and_garbled_edits(tmp_path):
    garbled = {"source_coords": [[2**40, 0, 0]], "sink_coords": [[1, 1, 1]]}
    with toy(fields=(garbled, CLICKS | {"operation_status": 2}, *[CLICKS] * 5)) as cave:
        before_the_last = datetime.fromtimestamp(cave.graph.operations[7].time_ms / 1000 - 0.002, UTC)
        stack = stack_of(cave, tmp_path, timestamp=before_the_last)
        cuts, (join,) = edits(stack, current(cave), "merge"), edits(stack, current(cave), "split").candidates
        cut_away = edits(stack, [cave.graph.root_at(CHAIN[0])], "split")
    assert not cuts.candidates and {
        "it is later than the pinned time",
        "the server has no finished record of it",
    } < set(cuts.left_out.counts)
    assert join.near_nm is None and not cut_away.candidates


def test_neighbours_are_as_they_were_just_before_the_edit(tmp_path):
    with toy() as cave:
        stack = stack_of(cave, tmp_path)
        (join,) = edits(stack, current(cave), "split").candidates
        middle = np.multiply(np.add(OFFSET, (160, 8, 4)), VOXEL_NM)
        assert Source(stack, 1).neighbours(Box.around(middle, 128), join) == dict.fromkeys(join.pieces, join.neuron)
        assert stack.roots([12345, CHAIN[0]], 0) == [None, None], "the server echoes what it does not know"


def test_one_bad_id_costs_that_id_alone(tmp_path):
    with toy() as cave:
        unedited = min(cave.graph.roots)
        logs = stack_of(cave, tmp_path).logs([*current(cave), CHAIN[0], unedited + 10**6, unedited])
    assert sorted(logs) == [unedited, *current(cave)] and logs[unedited] == []


def test_a_box_fetches_few_fragments_and_a_missing_one_is_never_a_partial_mesh(tmp_path):
    with toy() as cave:
        stack, root = stack_of(cave, tmp_path), cave.graph.operations[1].after[0]
        whole = fetch_mesh(stack, root)
        assert len(whole.faces) == sum(len(cave.mesh(supervoxel).faces) for supervoxel in CHAIN)
        box, before = Box((-500.5, 0, 0), (180 * 32, 10**5, 10**5)), cave.calls["fragment"] + cave.calls["shard"]
        assert len(fetch_mesh(stack, root, box).faces) == len(whole.crop(box).faces) > 0
        assert cave.calls["fragment"] + cave.calls["shard"] - before == 2
        assert fetch_mesh(stack, cave.graph.root_at(CHAIN[7]), box).is_empty
        for status in (403, 404):
            cave.intercept = lambda request, status=status: (
                request.path.startswith("/bucket") and "info" not in request.path and Response(status=status)
            )
            with pytest.raises(LeftOutError, match=r"fragment .* is missing"):
                fetch_mesh(stack, root, Box((200 * 32, 0, 0), (10**5,) * 3))
            with pytest.raises(LeftOutError, match="chunk of the segmentation"):
                stack.supervoxels(box)


def refusal(status, error, **data):
    return Response({"error": error, "message": "no", "data": data}, status)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (refusal(403, "missing_tos", tos_form_url="https://terms.example/2"), "accept them at https://terms.example/2"),
        (refusal(401, "invalid_token"), "refused the token"),
        (refusal(403, "missing_permission"), "may not read"),
        (refusal(429, "slow down"), "does not answer"),
        (refusal(404, "none"), "check the study's server, datastack"),
    ],
)
def test_refusals_say_what_to_do(tmp_path, response, message):
    with toy() as cave, pytest.raises(BenchError, match=message):
        cave.intercept = lambda request: response
        _ = stack_of(cave, tmp_path).info


def test_a_missing_token_and_an_expired_version(tmp_path, monkeypatch):
    with toy() as cave:
        with pytest.raises(BadInputError, match=r"version 5 .* expired .* 3, 7"):
            _ = stack_of(cave, tmp_path, version=5).pinned_ms
        monkeypatch.delenv("CAVE_TOKEN")
        with pytest.raises(UnavailableError, match=r"create_token.*CAVE_TOKEN"):
            _ = stack_of(cave, tmp_path / "other").info


def test_a_silent_server_is_given_up_on(tmp_path, monkeypatch):
    with toy() as cave:
        stack = stack_of(cave, tmp_path)
        _ = stack.clients.volume
        monkeypatch.setattr(transport, "TIMEOUT_S", 0.02)
        cave.latency_s = 1
        with pytest.raises(UnavailableError, match="time-out"):
            fetch_mesh(stack, current(cave)[0])


@pytest.fixture(scope="module")
def tissue(scrap):
    with np.load(scrap / "tissue.npz") as arrays:
        return arrays["automatic"], arrays["proofread"], VOXEL_NM, 0.01


@pytest.mark.slow
def test_all_five_tasks_come_from_the_phantom_and_nothing_is_left_in_the_home_folder(tissue, tmp_path, monkeypatch):
    with Cave.replaying(*tissue) as cave:
        labelled = [root.id for root in cave.graph.roots.values()][:2]
        (tmp_path / "labels.csv").write_text(f"segment_id,label\n{labelled[0]},nucleus\n{labelled[1]},Single Soma\n")
        entry = dataset(cave, labels="labels.csv", max_segments=1)
        study = write_study(tmp_path, f'name = "tiny"\naudit = false\nmax_edits = 1\n{entry}{solver("constant")}')
        command("reproduce", study, "--out", tmp_path, "--workers", 1)
    assert [row["n"] for row in scores(tmp_path).values()] == ["2", "2", "1", "2", "1"]
    assert all("stand-in" in row["note"] for row in scores(tmp_path).values())
    assert not list((tmp_path / "home").glob(".cloud*"))
    found = items(study, tmp_path)
    for item in found:
        state = json.loads(unquote(item.link.partition("#!")[2]))
        assert set(state["layers"][-1]["segments"]) == set(item.segments)
        assert any(scene.box.holds(np.multiply([state["position"]], VOXEL_NM)) for scene in item.scenes)
    links = {row["item"]: row["link"] for row in rows(tmp_path / "results/tiny/predictions.csv")}
    assert sum(link.startswith("https://") for link in links.values()) == 8

    for made in ("items/cave.json", "cache.sqlite"):
        (tmp_path / "work/tiny" / made).unlink()
    monkeypatch.delenv("CAVE_TOKEN")
    clients_of.cache_clear()
    cli("prep", study, "--out", tmp_path)
    assert items(study, tmp_path) == found, "a rerun works offline"


@pytest.mark.slow
def test_the_papers_edit_records_can_be_drawn_again(tissue, tmp_path):
    with Cave.replaying(*tissue) as cave:
        (tmp_path / "copy/training_data").mkdir(parents=True)
        for name, is_merge in (("mouse_256nm", True), ("merge_error_only_mouse", False)):
            records = [
                {"neuron_id": cave.graph.root_at(edit.edges[0][0]), "operation_id": edit.id, "is_merge": is_merge}
                | {"timestamp": edit.time_ms // 1000, "before_root_ids": edit.before}
                for edit in cave.graph.operations.values()
                if edit.is_merge == is_merge
            ]
            (tmp_path / f"copy/training_data/{name}.jsonl").write_text("\n".join(map(json.dumps, records[:8])))
        entry = dataset(cave, neuron_table=None) + 'published_edits = { folder = "copy" }\n'
        study = write_study(tmp_path, f'name = "tiny"\ntasks = ["split-choice", "merge-choice"]\n{entry}')
        cli("prep", study, "--out", tmp_path)
    assert all(0 < census.kept <= census.found <= 8 for census in datasets(study, tmp_path)[0].census.values())


def split_sites(folder, entry):
    study = write_study(folder, f'name = "tiny"\nprotocol = "paper"\ntasks = ["split-binary"]\n{entry}')
    cli("prep", study, "--out", folder)
    return {item.edit: np.array(item.scenes[0].box.center_nm) for item in items(study, folder)}, datasets(
        study, folder
    )[0]


def has_the_same_contact(cave, number):
    """Not so if an earlier cut took part of a piece away, or earlier joins made the roots touch a second time."""
    graph = cave.graph
    one, other = (graph.roots[root].members for root in graph.operations[number].before)
    edges = (graph.operations[join].edges[0] for join in cave.joined)
    was_cut = {edit.edges[0][0] for edit in graph.operations.values() if not edit.is_merge}
    contacts = sum(bool(one & set(edge) and other & set(edge)) for edge in edges)
    return contacts == 1 and was_cut.isdisjoint(graph.operations[number].edges[0])


@pytest.mark.slow
def test_split_errors_and_their_sites_agree_with_the_volumes_source(scrap, tissue, tmp_path):
    direct, _ = split_sites(tmp_path / "volumes", TISSUE.replace("tissue.npz", f"{scrap}/tissue.npz"))
    with Cave.replaying(*tissue, sharded=False) as cave:
        served, found = split_sites(tmp_path / "cave", dataset(cave))
    assert found.census["split"].found == len(direct)
    assert set(found.census["split"].left_out) <= {"it joined a segment to itself"}
    voxels = [
        np.abs((served[f"join-{number}"] - direct["join-{}-{}".format(*pair)]) / VOXEL_NM - OFFSET).max()
        for number, pair in cave.joined.items()
        if f"join-{number}" in served and has_the_same_contact(cave, number)
    ]
    assert len(voxels) > 0.75 * len(direct) and max(voxels) <= 2


@pytest.mark.slow
def test_fib25_gives_all_five_tasks_and_the_same_number_of_split_errors(tmp_path, monkeypatch):
    from connectomebench.sources.fib25 import LABELS

    monkeypatch.setenv("CONNECTOMEBENCH_MIRROR", str(shared("data/fib25")))
    LABELS.provide(tmp_path)
    with np.load(tmp_path / "fib25.npz") as arrays:
        volumes = arrays["flood_filling"], arrays["proofread"]
    with Cave.replaying(*volumes, (10, 10, 10), 0.001, grow_voxels=2) as cave:
        study = write_study(
            tmp_path, f'name = "tiny"\nmax_edits = 1\n{dataset(cave, max_segments=1, min_vertices=1000)}'
        )
        cli("prep", study, "--out", tmp_path)
    (found,) = datasets(study, tmp_path)
    assert len({item.task for item in found.items}) == 5 and found.census["split"].found == 101


@pytest.mark.slow
def test_failures_and_a_kill_change_no_item(tissue, tmp_path):
    with Cave.replaying(*tissue) as cave:
        study = write_study(tmp_path, f'name = "tiny"\nmax_edits = 3\n{dataset(cave, max_segments=2)}')
        cli("prep", study, "--out", tmp_path / "clean")
        manifests, cave.failure_rate = cave.calls["manifest"], 0.2
        rough = ("prep", study, "--out", tmp_path / "rough")
        kill_when(lambda: cave.calls["manifest"] > 1.5 * manifests, start(*rough, "--workers", 1, impatient=True))
        cli(*rough)
    assert datasets(study, tmp_path / "rough") == datasets(study, tmp_path / "clean")
    assert cave.most_in_flight <= 4 * transport.CONNECTIONS
