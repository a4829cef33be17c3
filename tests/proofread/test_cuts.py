"""With supervoxels: cuts, from the ranking through the review to the files. The agglomerations are made up."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from reviewing import NO, QUESTION, YES, answer, assignment, await_picture, groups, handed, press, review
from support import cli, proofreading_study, rows, solver, wait_until

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.workspace.cached_files import load_arrays, save_arrays
from connectomebench.proofread.edits.agglomeration import Agglomeration
from connectomebench.proofread.edits.joining import groups_of
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import pairs_of
from connectomebench.proofread.learn.model import Model
from connectomebench.volumes.chunks import grown

KEYS = 'train_on = ["tissue"]\nprecision = 0.85\nrelabel = true'
SUPERVOXELS = 'supervoxels = "rest.npz:automatic"'


def agglomerated(supervoxels, truth):
    """Half of the true contacts are joined, and some false ones. Its ids are unlike the supervoxels'."""
    ids, numbers = np.unique(supervoxels, return_inverse=True)
    voxels = pd.DataFrame({"number": numbers.ravel(), "body": truth.ravel()}).value_counts().reset_index()
    bodies, wide = voxels.drop_duplicates("number").sort_values("number").body.to_numpy(), grown(numbers, 1)
    pairs = np.unique(np.sort(np.column_stack([wide[..., 1:].ravel(), wide[..., :-1].ravel()])) @ (len(ids), 1))
    pairs = np.column_stack(np.divmod(pairs, len(ids)))
    pairs = np.random.default_rng(0).permutation(pairs[(pairs[:, 0] > 0) & (pairs[:, 0] != pairs[:, 1])])
    is_true = bodies[pairs[:, 0]] == bodies[pairs[:, 1]]
    groups = groups_of(len(ids), np.vstack([pairs[is_true][::2], pairs[~is_true][: len(ids) // 6]]))
    return np.where(groups > 0, groups.astype(np.uint64) + np.uint64(2**63 + 10**6), 0)[numbers]


def study_of(lab, keys=KEYS, rest=SUPERVOXELS, traced='supervoxels = "tissue.npz:automatic"'):
    study = proofreading_study(lab, keys, rest)
    text = study.read_text().replace('automatic = "rest.npz:automatic"', 'automatic = "made.npz:rest"')
    study.write_text(text.replace('automatic = "tissue.npz:automatic"', f'automatic = "made.npz:tissue"\n{traced}'))
    return study


def run(lab, *keys, **more):
    cli("proofread", study_of(lab, *keys, **more), "--out", lab)


@pytest.fixture(scope="session")
def cut_once(ranked_once, once):
    def rank(folder):
        shutil.copytree(ranked_once, folder, ignore=shutil.ignore_patterns("work", "results"))
        tissue, rest = np.load(folder / "tissue.npz"), np.load(folder / "rest.npz")
        made = agglomerated(tissue["automatic"], tissue["proofread"]), agglomerated(rest["automatic"], rest["truth"])
        np.savez_compressed(folder / "made.npz", tissue=made[0], rest=made[1])
        run(folder)

    return once("cut", rank)


@pytest.fixture
def cut(cut_once, tmp_path):
    """A folder in which a scorer has cut and joined an agglomeration of a phantom."""
    return shutil.copytree(cut_once, tmp_path / "lab")


def neurons(lab):
    return {row["supervoxel_id"]: row["neuron_id"] for row in handed(lab, "supervoxels")}


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 99), st.booleans(), st.booleans()), min_size=1, max_size=20))
def test_a_cut_parts_its_segment_in_two_and_no_part_takes_another_segments_id(tree):
    ids, segments, links, kept = np.arange(len(tree) + 2, dtype=np.uint64), [0, 7], [], []
    for row, (parent, is_new, is_kept) in enumerate(tree, 2):
        segments.append(7 * row if is_new else segments[parent := 1 + parent % (row - 1)])
        links += [] if is_new else [(parent, row)]
        kept += [(parent, row)] if is_kept and not is_new else []
    segments, links = np.array(segments, np.uint64), np.array(links, np.uint64).reshape(-1, 2)
    whole = Agglomeration(ids, segments, np.ones(len(ids), int), links, segments.max(keepdims=True))
    for link in pairs_of(links):
        one, other = whole.sides(link)
        assert int(link[0]) in one and int(link[1]) in other
        assert sorted([*one, *other]) == list(ids[segments == segments[int(link[0])]])
    table = whole.assigned(Neurons((), {}, links=pairs_of(np.reshape(kept, (-1, 2)))))
    assert table.neuron.nunique() == len(tree) + 1 - len(kept)
    assert set(table.segment) <= set(table.neuron) and table.groupby("neuron").segment.nunique().max() == 1
    assert table.is_cut.any() == (len(kept) < len(links))


def test_a_no_cuts_the_weakest_link_between_its_ends_and_no_join_undoes_a_cut():
    made = Neurons((), {("1", "3"): False}, links=[("1", "2"), ("2", "3")])
    assert made.are_one(("1", "2")) and not made.are_one(("2", "3"))
    assert not Neurons([("1", "9"), ("2", "9")], {}, cuts=[("1", "2")]).are_one(("1", "2"))


@pytest.mark.slow
def test_the_cuts_are_mostly_right_and_all_files_agree(cut):
    supervoxels, truth = (np.load(cut / "rest.npz")[name] for name in ("automatic", "truth"))
    segments, neuron, cuts = np.load(cut / "made.npz")["rest"], neurons(cut), handed(cut, "cuts")
    mapping, right = {row["segment_id"]: row["neuron_id"] for row in handed(cut, "mapping")}, []
    for row in cuts[:12]:
        sides = [np.isin(supervoxels, np.array(row[f"{end}_supervoxels"].split(), np.uint64)) for end in "ab"]
        assert np.array_equal(sides[0] ^ sides[1], segments == np.uint64(row["segment"]))
        for end, side in zip("ab", sides, strict=True):
            places = np.array(json.loads(row[f"{end}_points_nm"])) // (32, 32, 40) - (1000, -200, 30)
            index = tuple(places.astype(int).T[::-1])
            assert side[index].all() and list(map(str, supervoxels[index])) == row[f"{end}_point_supervoxels"].split()
        if row["accepted"] == "True":
            right.append(len({np.bincount(truth[side].astype(int)).argmax() for side in sides}) == 2)
            assert neuron[row["supervoxel_a"]] != neuron[row["supervoxel_b"]] and row["cut"] == "True"
    assert len(right) >= 5 and np.mean(right) >= 0.8
    copy = zarr.open_array(cut / "results/tiny/proofread/rest/neurons.zarr")[:]
    voxels = pd.DataFrame({"supervoxel": supervoxels.ravel(), "segment": segments.ravel(), "neuron": copy.ravel()})
    found = voxels[voxels.supervoxel > 0].drop_duplicates().astype(str)
    assert len(found) == len(neuron) and dict(zip(found.supervoxel, found.neuron, strict=True)) == neuron
    for segment, own in found.groupby("segment").neuron.unique().items():
        assert mapping.get(segment, segment) == (own[0] if len(own) == 1 else "cut")
    segment_of = dict(zip(found.supervoxel, found.segment, strict=True))
    assert all(segment_of[join["supervoxel_a"]] == join["segment_a"] for join in handed(cut, "joins"))
    assert [row["kind"] for row in rows(cut / "results/tiny/proofread/check.csv")] == ["joins", "cuts"]


@pytest.mark.slow
def test_each_tools_file_leads_from_the_segments_through_the_cuts_to_the_neurons(cut):
    supervoxels, segments = np.load(cut / "rest.npz")["automatic"], np.load(cut / "made.npz")["rest"]
    neuron, edits = neurons(cut), cut / "results/tiny/proofread/rest/edits"
    ids = list(map(int, neuron))
    wanted = groups(ids, neuron.values())
    table = assignment(edits / "paintera.n5")
    assert groups(ids, [table.get(one, one) for one in ids]) == wanted
    numbers = {int(row["id"]): int(row["number"]) for row in rows(edits / "webknossos/renumbered.csv")}
    agglomerates = zarr.open_group(edits / "webknossos/renumbered-agglomerate")["segment_to_agglomerate"][:]
    assert groups(ids, [agglomerates[numbers[one]] for one in ids]) == wanted

    found, places = np.unique(supervoxels, return_index=True)
    bodies = dict(zip(map(str, found[1:]), map(str, segments.flat[places[1:]]), strict=True))
    dvid, cave = (json.loads((edits / f"{tool}.json").read_text()) for tool in ("dvid", "cave"))
    for cleave in dvid["cleaves"]:
        assert {bodies[one] for one in cleave["supervoxels"]} == {cleave["body"]}
        bodies |= dict.fromkeys(cleave["supervoxels"], cleave["name"])
    kept = {body: merge[0] for merge in dvid["merges"] for body in merge}
    assert groups(bodies, [kept.get(body, body) for body in bodies.values()]) == wanted

    assert len(cave["splits"]) == len(dvid["cleaves"]) >= 5
    for split, cleave in zip(cave["splits"], dvid["cleaves"], strict=True):
        for side, is_leaving in (("sources", True), ("sinks", False)):
            x, y, z = (np.floor_divide(split[side]["points_nm"], (32, 32, 40)) - (1000, -200, 30)).astype(int).T
            assert set(map(str, segments[z, y, x])) == {cleave["body"]}
            assert {str(one) in cleave["supervoxels"] for one in supervoxels[z, y, x]} == {is_leaving}


@pytest.mark.slow
def test_a_ranking_of_an_earlier_release_still_keeps_its_check_from_training(ranked):
    (path,) = review(ranked).handover.workspace.rankings()
    sample, arrays = review(ranked).handover.result().sample, load_arrays(path)
    joins = pd.DataFrame(arrays["edits"]).drop(columns=["is_cut", "is_proposed"]).to_records(index=False)
    save_arrays(path, {"joins": joins, "touching": arrays["touching"], "tracing": arrays["tracing"]})
    assert len(sample) and list(review(ranked).handover.result().sample.pair) == list(sample.pair)


@pytest.mark.slow
def test_cuts_that_fail_their_check_are_taken_back(cut):
    ana = review(cut)
    before = ana.handover.result()
    for _ in range(before.cut_check.size):
        assert ana.edit.is_cut and "probability 0." not in ana.status[0]
        answer(ana, YES)
    after = ana.handover.write()
    assert before.cuts.accepted.any() and not after.cuts.accepted.any() and not ana.edit.is_cut
    assert "cut" not in {row["neuron_id"] for row in handed(cut, "mapping")}


@pytest.mark.slow
@pytest.mark.page
def test_a_saved_model_cuts_nothing_before_the_check(cut):
    trained = handed(cut, "cuts")
    shutil.copy(cut / "results/tiny/proofread/model.json", cut)
    run(cut, 'model = "model.json"\nprecision = 0.85')
    assert [row["probability"] for row in handed(cut, "cuts")] == [row["probability"] for row in trained]
    assert {row["cut"] for row in handed(cut, "cuts")} == {"False"} and not handed(cut, "mapping")
    assert "the cuts are ranked, and none is applied, since" in (cut / "results/tiny/report.html").read_text()


@pytest.mark.slow
def test_decisions_on_segments_count_once_there_are_supervoxels(cut):
    run(cut, rest="")
    assert not (cut / "results/tiny/proofread/rest/supervoxels.csv").exists()
    ana = review(cut)
    pairs = [answer(ana, verdict) for verdict in (YES, NO)]
    ana.close()
    run(cut)
    decided, neuron = handed(cut, "decisions"), neurons(cut)
    assert [{row["segment_a"], row["segment_b"]} for row in decided] == list(map(set, pairs))
    assert [neuron[row["supervoxel_a"]] == neuron[row["supervoxel_b"]] for row in decided] == [True, False]


@pytest.mark.slow
def test_a_flagged_piece_is_offered_its_cuts_until_one_is_made(cut):
    ana = review(cut)
    while max(map(len, ana.pieces)) < 4:
        answer(ana, NO if ana.edit.is_cut else YES)
    edit, piece = ana.edit, max(ana.pieces, key=len)
    ana.flag(next(end for end in edit.pair if end in piece))
    ana.move_on()
    assert "that you flagged" in ana.status[0]
    kept, parted = answer(ana, YES), answer(ana, NO)
    assert {*kept, *parted} <= piece and "flagged" not in ana.status[0]
    ana.handover.write()
    assert [len({neurons(cut)[end] for end in pair}) for pair in (kept, parted)] == [1, 2]


@pytest.mark.slow
def test_a_followed_segment_is_offered_its_cuts_and_keeps_its_largest_supervoxel(cut):
    first = handed(cut, "cuts")[0]
    with pytest.raises(BadInputError, match=f"That is a supervoxel of segment {first['segment']}"):
        review(cut, segment=first["supervoxel_a"])
    doubted = min(handed(cut, "cuts"), key=lambda row: abs(float(row["probability"]) - 0.5))
    ana, cuts = review(cut, segment=doubted["segment"]), []
    while ana.edit:
        cuts += [ana.edit.pair] * ana.edit.is_cut
        answer(ana, NO)
    ana.handover.write()
    assert cuts and all(neurons(cut)[one] != neurons(cut)[other] for one, other in cuts)
    supervoxels, segments = np.load(cut / "rest.npz")["automatic"], np.load(cut / "made.npz")["rest"]
    ids, counts = np.unique(supervoxels[segments == np.uint64(doubted["segment"])], return_counts=True)
    assert "probably complete" in ana.outlook and ana.neuron.anchor == str(ids[counts.argmax()])


@pytest.mark.slow
def test_a_cut_is_reviewed_in_the_browser(cut, launch, tab):
    process, url = launch("review", cut / "study.toml", "--out", cut, "--port", 0, "--reviewer", "Ana")
    tab.goto(url)
    await_picture(tab, "N cuts segment")
    assert QUESTION in tab.inner_text("body")
    layers = {layer["name"]: layer for layer in tab.evaluate("viewer.state.toJSON().layers")}
    press(tab, "n", "(0 yes, 1 no, 0 unsure)")
    press(tab, "y", "(1 yes, 1 no, 0 unsure)")
    tab.keyboard.press("b")
    wait_until(lambda: len(handed(cut, "decisions")) == 3, process)
    decided = {row["decision"]: row for row in handed(cut, "cuts")}
    assert (decided["no"]["cut"], decided["yes"]["cut"]) == ("True", "False")
    assert set(layers["pieces"]["segments"]) == {decided["no"]["supervoxel_a"], decided["no"]["supervoxel_b"]}
    assert handed(cut, "decisions")[-1]["decision"] == "merged"


@pytest.mark.slow
def test_bad_supervoxels_are_named(cut, ranked_once):
    own = np.load(cut / "rest.npz")["automatic"]
    columns = np.tensordot((100, 1), np.indices(own.shape)[1:] // 6, 1).astype(np.uint64) + np.uint64(1)
    is_wall = (np.indices(own.shape)[1:] % 6 == 0).any(axis=0)
    bordered = np.where(is_wall | (own == 0), 0, (np.load(cut / "made.npz")["rest"] << np.uint64(32)) + columns)
    np.savez(cut / "bad.npz", shifted=np.roll(own, 5, 2), few=own * (own % 4 == 0), part=own[1:], bordered=bordered)
    shutil.copy(ranked_once / "results/tiny/proofread/model.json", cut)
    for message, keys in {
        "does not nest in the automatic volume": {"rest": 'supervoxels = "bad.npz:shifted"'},
        "labels only": {"rest": 'supervoxels = "bad.npz:few"'},
        "set a box within both": {"rest": 'supervoxels = "bad.npz:part"'},
        "raise grow_voxels from 0": {"rest": 'supervoxels = "bad.npz:bordered"\ngrow_voxels = 0'},
        "'tissue': has no supervoxels, and rest has": {"traced": ""},
        "was trained without supervoxels": {"keys": 'model = "model.json"'},
    }.items():
        with pytest.raises(BadInputError, match=message):
            run(cut, **keys)


@pytest.mark.slow
def test_a_tracing_cuts_the_segments_that_hold_two_of_its_cells(cut):
    own = 'automatic = "made.npz:rest"\nsupervoxels = "rest.npz:automatic"\nproofread = "rest.npz:truth"\n'
    keys = f'{own}axes = "zyx"\nvoxel_nm = {{ x = 32, y = 32, z = 40 }}\noffset = {{ x = 1000, y = -200, z = 30 }}'
    study = study_of(cut, 'train_on = ["traced"]')
    study.write_text(f'{study.read_text()}[[datasets]]\nname = "traced"\nsource = "volumes"\nspecies = "fly"\n{keys}')
    cli("proofread", study, "--out", cut)
    arrays = np.load(cut / "rest.npz")
    voxels = pd.DataFrame({"supervoxel": arrays["automatic"].ravel(), "body": arrays["truth"].ravel()})
    main = voxels.query("supervoxel > 0").value_counts().reset_index().drop_duplicates("supervoxel")
    main = main[(main.body > 0) & (main["count"] > 200)]
    assert main.groupby(main.supervoxel.astype(str).map(neurons(cut))).body.nunique().max() == 1
    assert any(row["cut"] == "True" and row["accepted"] == "False" for row in handed(cut, "cuts"))


def test_a_model_of_version_2_opens(ranked_once, tmp_path):
    saved = json.loads((ranked_once / "results/tiny/proofread/model.json").read_text())
    later = ("cuts", "fragment_trees")
    old = {key: value for key, value in saved.items() if key not in later} | {"format": 2, "checksum": ""}
    (tmp_path / "model.json").write_text(json.dumps(old | {"checksum": digest(old)}))
    assert Model.load(tmp_path / "model.json").trees == tuple(saved["trees"])


@pytest.mark.slow
def test_a_solver_reviews_cuts_too_and_without_trust_makes_none(cut):
    study, before = study_of(cut), neurons(cut)
    study.write_text(study.read_text() + solver("constant"))
    cli("review", study, "--out", cut, "--solver", "constant", "--limit", 10, "--workers", 1)
    kinds = {row["segment_a"] == row["segment_b"] for row in handed(cut, "model-decisions")}
    assert kinds == {True, False} and neurons(cut) == before
