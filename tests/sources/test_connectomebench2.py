"""The real huggingface_hub against a stand-in for ConnectomeBench2."""

import io
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from standins import connectomebench2 as standin
from standins.models import Models
from support import HEAD, cli, command, datasets, items, model, scores, write_study

from connectomebench.core.errors import BadInputError
from connectomebench.core.records import Subject
from connectomebench.core.study import SHIPPED
from connectomebench.sites.slices import slice_panels
from connectomebench.sources.connectomebench2.pictures import PLANES, em_pngs, shape_pngs
from connectomebench.sources.segmentation import DamagedError
from connectomebench.tasks.colours import colour_counts

MOUSE = f'{HEAD}[[datasets]]\nname = "mouse"\nsource = "connectomebench2"\nspecies = "mouse"\nrows = 4\n'
COPY = f'{MOUSE}folder = "copy"\n'
SHAPES = [standin.geometry(is_pair, 50) for is_pair in (False, True)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return standin.write_copy(tmp_path_factory.mktemp("second") / "copy")


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def from_grey(text, pngs):
    return f"<answer>{1 if Image.open(io.BytesIO(pngs[-1])).getpixel((0, 0))[0] >= 128 else -1}</answer>"


def rewrite(path, change):
    pq.write_table(change(pq.read_table(path)), path, row_group_size=2)


def with_column(name, change):
    return lambda table: table.drop_columns(name).append_column(name, pa.array(change(table[name].to_pylist())))


def test_a_merge_error_shows_neither_its_two_masks_nor_the_plane_that_is_fitted_to_them():
    whole = standin.row("row", "junction_control", "fly", SHAPES, 130)
    parted = standin.row("row", "split_edit", "fly", SHAPES[::-1], 2) | {"em_best_before": None}
    for draw in (shape_pngs, em_pngs):
        assert draw(parted, Subject.MERGE) == draw(whole, Subject.MERGE)
    pair = standin.row("row", "merge_edit", "fly", SHAPES, 2)
    pngs = [*shape_pngs(pair, Subject.SPLIT), *em_pngs(pair, Subject.SPLIT)]
    assert len(pngs) == 5 and all(min(colour_counts(png)) > 1000 for png in pngs)


def test_its_em_is_taken_apart_again_for_a_network():
    row = standin.row("row", "merge_edit", "fly", SHAPES, 2)
    panels = slice_panels(em_pngs(row, Subject.SPLIT)[0])
    for column, (greys, pieces) in zip(PLANES, panels, strict=True):
        em, first, second = np.moveaxis(np.asarray(Image.open(io.BytesIO(row[column]["bytes"]))), 2, 0)
        assert np.array_equal(greys, em) and np.array_equal(pieces, np.where(second > 127, 2, first > 127))
        assert {1, 2} <= set(pieces.ravel())


def test_pictures_of_another_form_are_refused_by_their_column():
    row = standin.row("row", "merge_edit", "fly", SHAPES, 2)
    for array in (np.zeros((3, 6, 224, 224)), np.array([{"a": "pickle"}])):
        np.savez_compressed(file := io.BytesIO(), array)
        with pytest.raises(DamagedError, match="in geometry"):
            shape_pngs(row | {"geometry": file.getvalue()}, Subject.SPLIT)
    with pytest.raises(DamagedError, match="in em_xz_before"):
        em_pngs(row | {"em_xz_before": None}, Subject.SPLIT)


@pytest.mark.slow
def test_the_shipped_study_fetches_only_what_it_needs_and_scores_beside_the_published_figures(copy, tmp_path):
    text = (SHIPPED / "connectomebench2.toml").read_text().replace("rows = 200", "rows = 4")
    study, sent = write_study(tmp_path, f"audit = false\n{text}"), []
    with standin.Hub(copy) as hub, Models(lambda *message: sent.append(message) or from_grey(*message)) as server:
        flags = ("--out", tmp_path, "--model", "seer", "--base-url", f"{server.url}/v1")
        said = command("score", study, *flags, HF_ENDPOINT=hub.url)
    (shard,) = {name for name, _ in hub.sent} - {"metadata/test.parquet"}
    assert shard.startswith("test/") and "published, all species: ViT-B" in said
    found = [row for key, row in scores(tmp_path, "connectomebench2").items() if key[2] == "seer"]
    assert [(row["value"], row["n"]) for row in found] == [("1.0", "4")] * 4
    assert all("a stand-in for ConnectomeBench2" in row["note"] for row in found)
    assert {(len(pngs), "oblique" in text, "stack" in text) for text, pngs in sent} == {
        (5, True, False),
        (4, False, False),
    }
    kept = [*tmp_path.glob("results/*/*.*"), *tmp_path.glob("work/*/items/*")]
    assert not any(standin.SECRET.encode() in path.read_bytes() for path in kept)
    assert "Published, on all species" in (tmp_path / "results/connectomebench2/report.html").read_text()


@pytest.mark.slow
def test_a_copy_gives_the_hubs_items_and_few_rows_need_few_groups(copy, tmp_path, monkeypatch):
    monkeypatch.setattr("connectomebench.sources.published.files.repository_revision", lambda *_: standin.REVISION)
    few = 'tasks = ["split-binary"]\n' + MOUSE.replace("rows = 4", "rows = 2")
    with standin.Hub(copy) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        cli("prep", study := write_study(tmp_path, few), "--out", tmp_path / "hub")
    fetched = items(study, tmp_path / "hub")
    _, (shard, _), _, _, *groups = hub.sent  # After the index, the shard's size, its end and its whole footer.
    assert 0 < len(groups) <= 2 and sum(size for _, size in groups) < (copy / shard).stat().st_size / 5
    for path in copy.glob("test/*"):  # Rows need not lie where the index's order puts them.
        rewrite(path, lambda table: table.take(list(range(len(table)))[::-1]))
    cli("prep", study := write_study(tmp_path, f'{few}folder = "copy"\n'), "--out", tmp_path)
    assert items(study, tmp_path) == fetched
    assert datasets(study, tmp_path)[0].stand_in == "a copy that is not ConnectomeBench2"


@pytest.mark.slow
def test_the_probes_audit_its_pictures(copy, tmp_path):
    study = write_study(tmp_path, COPY.replace("audit = false", 'tasks = ["split-binary"]').replace("= 4", "= 8"))
    cli("reproduce", study, "--out", tmp_path)
    assert {row["n"] for row in scores(tmp_path).values()} == {"8"}


@pytest.mark.slow
def test_cnn_learns_from_its_shapes_and_em(copy, tmp_path):
    pytest.importorskip("torch")
    cnn = '[[solvers]]\nkind = "cnn"\nsteps = 2\n'
    cli("reproduce", write_study(tmp_path, f"{COPY}train_rows = 6\n{cnn}"), "--out", tmp_path)
    assert [row["n"] for row in scores(tmp_path).values()] == ["4"] * 2


@pytest.mark.slow
def test_shots_and_the_export_keep_to_its_own_splits(copy, tmp_path):
    sent = []
    with Models(lambda text, pngs: sent.append(pngs) or from_grey(text, pngs)) as server:
        study = write_study(tmp_path, f"{COPY}train_rows = 6\n{model('openai', server, shots=2, views=['em'])}")
        cli("reproduce", study, "--out", tmp_path)
    assert [row["value"] for row in scores(tmp_path).values()] == ["1.0"] * 2
    assert all(60 <= Image.open(io.BytesIO(pngs[0])).getpixel((0, 0))[0] % 128 < 90 for pngs in sent)
    cli("dataset", study, "--out", tmp_path)
    for split, count, greys in (
        ("test", 8, range(60)),
        ("train", 12, range(60, 90)),
        ("validation", 8, range(90, 120)),
    ):
        rows = pq.read_table(tmp_path / f"results/tiny/dataset/{split}.parquet").to_pylist()
        found = [Image.open(io.BytesIO(row["slices"][0]["bytes"])).getpixel((0, 0))[0] % 128 for row in rows]
        assert len(rows) == count and set(found) <= set(greys)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "change", "cause"),
    [
        ("metadata/test*", lambda table: table.drop_columns("shard"), "the column shard of string, found only"),
        ("metadata/test*", with_column("false_split_correction_label", lambda x: list(map(bool, x))), "one of bool"),
        ("metadata/test*", with_column("sample_type", lambda kinds: ["new", *kinds[1:]]), "found 'new'"),
        ("metadata/test*", with_column("sample_type", lambda kinds: kinds[::-1]), "expected [01] in false_"),
        ("metadata/test*", with_column("shard", lambda names: ["../secret"] * len(names)), "a path inside"),
        ("test/*", lambda table: table.rename_columns({"em_xy_before": "em_xy"}), 'em_xy_before.*revision = "v2"'),
    ],
)
def test_another_schema_is_refused_by_name(copy, tmp_path, files, change, cause):
    for path in copy.glob(files):
        rewrite(path, change)
    with pytest.raises(BadInputError, match=cause):
        cli("prep", write_study(tmp_path, COPY), "--out", tmp_path)
