"""A fingerprint is equal exactly when the questions are."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
from standins.models import Models
from support import HEAD, TISSUE, cli, datasets, model, scores, solver, tiny, write_study

from connectomebench.core.geometry import Box
from connectomebench.core.records import Dataset, Item, Reply, Scene, Task, Vote
from connectomebench.scoring.fingerprints import fingerprint
from connectomebench.scoring.results import Results

SCENE = Scene(("mesh",), Box.around((10, 20, 30), 256), slices=("planes", "stack"), content="voxels")
ITEM = Item("join-1-2/yes", Task.SPLIT_BINARY, (SCENE,), "1", "join-1-2", "body-1", ("1", "2"))
DATASET = Dataset("mouse", "mouse", "settings", items=(ITEM, replace(ITEM, id="join-1-2/no", answer="-1")))


def of(dataset, protocol="strict", count=1):
    return fingerprint(dataset, protocol, [Vote(item.id, False, 0, Reply("")) for item in dataset.items[:count]])


def with_item(**changes):
    return replace(DATASET, items=(replace(ITEM, **changes),))


def with_scene(**changes):
    return with_item(scenes=(replace(SCENE, **changes),))


def test_each_change_of_a_question_gives_another():
    changed = [
        DATASET,
        replace(DATASET, species="fly"),
        replace(DATASET, sampling=2),
        with_item(id="other"),
        with_item(answer="-1"),
        with_item(segments=("2", "1")),
        with_scene(box=Box.around((11, 20, 30), 256)),
        with_scene(content="other voxels"),
        with_scene(drawing=2),
    ]
    assert len({*map(of, changed), of(DATASET, "paper"), of(DATASET, count=2)}) == len(changed) + 2


def test_what_differs_between_machines_gives_the_same():
    alike = [
        replace(DATASET, name="other", settings="other", inputs={"automatic": "other"}),
        with_item(link="http://127.0.0.1/viewer"),
        with_scene(meshes=("other",), slices=("other", "pixels"), origin="a path"),
        with_scene(box=Box.around((10.0001, 20.0, 30.0), 256.0)),
    ]
    assert set(map(of, alike)) == {of(DATASET)} and not of(DATASET, count=0)


@pytest.mark.slow
def test_it_follows_the_voxels_and_not_their_files(scrap, tmp_path):
    def prepared(name, change=lambda arrays: None, keys=""):
        arrays = dict(np.load(scrap / "tissue.npz")) | {"em": np.load(scrap / "em.npy")}
        change(arrays)
        (folder := tmp_path / name).mkdir()
        (np.savez_compressed if keys else np.savez)(folder / f"{name}.npz", **arrays)
        entry = f'{TISSUE}image = "tissue.npz:em"\n{keys}'.replace("tissue.npz", f"{name}.npz")
        study = write_study(folder, f'{HEAD}max_edits = 2\ntasks = ["split-binary"]\n{entry}')
        cli("prep", study, "--out", folder)
        return of(datasets(study, folder)[0], count=4)

    inverted = prepared("inverted", lambda arrays: arrays.update(em=~arrays["em"]))
    assert prepared("plain") == prepared("packed", keys="chunk_voxels = 48") != inverted


@pytest.mark.slow
def test_rows_on_the_same_items_share_it_wherever_it_shows(lab, capsys):
    keys = {"tasks": ["split-binary"]}
    with Models() as server:
        served = model("openai", server, prompts=["null", "description"], votes=2, **keys)
        study = tiny(lab, solver("constant", **keys), served, solver("constant", name="few", max_items=4, **keys))
        cli("reproduce", study, "--out", lab, "--details")
    found = {key[2:]: row["fingerprint"] for key, row in scores(lab).items()}
    few, (whole,) = found.pop(("few", "none")), set(found.values())
    said = capsys.readouterr().out
    assert len(found) == 3 and few != whole and few in said and whole in said
    cli("export", study, "--out", lab)
    export = json.loads(gzip.decompress((lab / "results/tiny/replies.json.gz").read_bytes()))
    assert {sheet.pop("fingerprint") for sheet in export["sheets"]} == {few, whole}
    (lab / "older.json.gz").write_bytes(gzip.compress(json.dumps(export).encode()))
    assert {sheet.fingerprint for sheet in Results.read(lab / "older.json.gz").sheets} == {few, whole}
