import json
import random
import re
import shlex
import shutil
import socket

import pytest
from PIL import Image
from standins.models import Models
from standins.published import REVISION, Hub, from_pixels, picture, write_copy
from standins.server import DROP, Response
from support import cli, command, datasets, items, kill_when, make, rows, shared, solver, start, write_study

from connectomebench.errors import BadInputError
from connectomebench.sources.published import entries
from connectomebench.sources.published.files import Files
from connectomebench.sources.published.rows import edit_records
from connectomebench.study import SHIPPED

MOUSE = '[[datasets]]\nname = "microns"\nsource = "published"\nspecies = "mouse"\n'


@pytest.fixture
def copy(tmp_path):
    return write_copy(tmp_path / "copy")


def local(copy, protocol="paper", more=""):
    return write_study(copy.parent, f'name = "paper"\nprotocol = "{protocol}"\n{more}\n{MOUSE}folder = "copy"\n')


def prepared(copy, **options):
    cli("prep", local(copy, **options), "--out", copy.parent, "--workers", 1)
    return datasets(copy.parent / "study.toml", copy.parent)[0]


def edit_row(path, number, **changes):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    lines[number - 1] = {key: value for key, value in (lines[number - 1] | changes).items() if value is not None}
    path.write_text("\n".join(map(json.dumps, lines)))


def test_irregularities_are_counted_and_the_stored_order_is_shuffled(tmp_path):
    dataset = prepared(write_copy(tmp_path / "copy", edits=12))
    assert dataset.census["segment"].left_out == {
        "a duplicate": 1,
        "labelled 'none of these'": 1,
        "labelled 'unsure'": 1,
    }
    assert dataset.census["split"].left_out == {"no pictures were published": 1}
    assert sum(item.answer == "a" for item in dataset.items) == 2, "of duplicates, the first is kept"
    assert sorted(len(item.scenes) for item in dataset.items if item.task == "split-choice") == [1] + [2] * 11
    assert {item.answer for item in dataset.items if item.task == "merge-choice"} == {"1", "2"}
    assert dataset.stand_in


def test_strict_drops_lone_options_whitens_pictures_and_says_what_it_cannot_do(copy):
    dataset = prepared(copy, protocol="strict")
    assert dataset.census["split"].left_out["it has no distractor"] == 1
    assert "do not: matched distractors" in dataset.notes[0]
    png = next((copy.parent / "work/paper/pictures").rglob("*.png"))
    assert Image.open(png).convert("RGBA").getpixel((127, 90)) == (255, 255, 255, 255)


def test_the_real_rows_are_understood():
    from collections import Counter

    files = Files(shared("data/published"))
    (cut,) = entries.merge_errors(files, "fly", Counter())
    assert (cut.neuron, cut.drawn[0].segments) == ("720575940620919646", ("720575940617722453",))
    segments = list(entries.segments(files, "mouse", Counter()))
    assert [(s.letter, s.box.size_nm) for s in segments] == [("c", (945, 4158, 1197)), ("c", (4557, 7497, 2373))]
    (join,) = entries.split_errors(files, "fly", ["merge_720575940628966719_326370_175273_158265"], Counter())
    assert join.neuron == "720575940611775973"
    assert len([*edit_records(files, "mouse", "split"), *edit_records(files, "mouse", "merge")]) == 3


SEGMENTS, MERGES = "mouse_segment_annotations.jsonl", "mouse_merge_error_annotations.jsonl"


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        (SEGMENTS, {"class": "Dendrite-ish"}, "row 3: expected a class like .* found 'Dendrite-ish'"),
        (SEGMENTS, {"top_path": None}, "row 3: expected the field top_path, found only proofread_root_id"),
        (SEGMENTS, {"top_path": "output/gone.png"}, "row 3: expected the picture output/gone.png, found no such file"),
        (SEGMENTS, {"top_path": "../study.toml"}, "expected a path inside the dataset"),
        (SEGMENTS, {"top_path": MERGES}, "row 3: expected a PNG"),
        (SEGMENTS, {"unit": "um"}, "row 3: unit: expected .* found 'um'"),
        (SEGMENTS, {"current_root_id": 8.646911349168329e17}, "row 3: current_root_id: expected a whole id"),
        (MERGES, {"neuron_with_merge_error": "12"}, "row 3: expected exactly one option to be 12"),
        ("training_data/mouse_256nm.jsonl", {"interface_point": [1, 2, 3]}, "merge_8646.*expected a row of"),
    ],
)
def test_a_surprise_is_named_precisely(copy, name, changes, message):
    edit_row(copy / name, 3, **changes)
    with pytest.raises(BadInputError, match=message):
        prepared(copy)


@pytest.mark.parametrize(
    ("folder", "orange", "message"), [("mouse_split", 1, "found orange"), ("mouse_merge_2048nm", 0, "found no orange")]
)
def test_orange_belongs_to_split_errors_alone(copy, folder, orange, message):
    for path in (copy / "output" / folder).rglob("*.png"):
        path.write_bytes(picture(random.Random(0), 1, orange))
    with pytest.raises(BadInputError, match=message):
        prepared(copy)


def test_an_oversized_picture_is_refused(copy):
    Image.new("1", (5000, 10)).save(next((copy / "output/mouse_split").rglob("*.png")))
    with pytest.raises(BadInputError, match="5000 x 10 pixels"):
        prepared(copy)


def test_an_absent_split_folder_costs_only_its_own_cells(copy):
    shutil.rmtree(copy / "output/mouse_merge_2048nm")
    dataset = prepared(copy)
    assert "found none" in dataset.lacking["split"] and {item.task.subject for item in dataset.items} == {
        "segment",
        "merge",
    }
    shutil.copytree(write_copy(copy.parent / "whole") / "output/mouse_merge_2048nm", copy / "output/mouse_merge_2048nm")
    assert not prepared(copy).lacking


def test_only_what_the_study_uses_is_downloaded_and_a_rerun_is_offline(copy, tmp_path):
    study = write_study(tmp_path, f'name = "paper"\ntasks = ["merge-choice"]\nmax_edits = 2\n{MOUSE}')
    with Hub(copy, token="hf_secret") as hub:
        assert "HF_TOKEN" in command("prep", study, "--out", tmp_path, HF_ENDPOINT=hub.url)
        command("prep", study, "--out", tmp_path, HF_ENDPOINT=hub.url, HF_TOKEN="hf_secret")
    assert sum(name.endswith(".png") for name in hub.fetched) == 12 and len(hub.fetched) == 14
    assert "0 done, 2 reused" in command("prep", study, "--out", tmp_path, HF_ENDPOINT=hub.url)
    assert datasets(study, tmp_path)[0].inputs["revision"] == REVISION


@pytest.mark.slow
def test_an_interrupted_download_resumes(copy, tmp_path):
    expected = [(item.id, item.answer) for item in prepared(copy).items]
    study, out = write_study(tmp_path, f'name = "paper"\nprotocol = "paper"\n{MOUSE}', "hub.toml"), tmp_path / "out"
    with Hub(copy) as hub:
        kill_when(lambda: len(hub.fetched) > 40, start("prep", study, "--out", out, HF_ENDPOINT=hub.url))

        def breaks_off(request):
            if request.path.endswith(".png") and len(hub.fetched) > 70:
                return Response({}, 403) if request.method == "HEAD" else DROP
            return None

        hub.intercept = breaks_off
        assert "broke off" in command("prep", study, "--out", out, HF_ENDPOINT=hub.url)
        hub.intercept = lambda request: None
        command("prep", study, "--out", out, HF_ENDPOINT=hub.url)
    assert [(item.id, item.answer) for item in items(study, out)] == expected
    assert len(hub.fetched) - len(set(hub.fetched)) <= 6, "only files in flight are fetched twice"


def test_without_the_dataset_every_cell_is_explained(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        command("reproduce", "paper", "--out", tmp_path, HF_ENDPOINT=nowhere)
        command("report", "paper", "--alone", "--out", tmp_path, code=1, HF_ENDPOINT=nowhere, REQUIRE_ALL=1)
    cells = rows(tmp_path / "results/paper/comparison.csv")
    assert {cell["status"] for cell in cells} == {"not run", "retired"}
    assert all(cell["reason"] and ("make " in cell["reason"]) == (cell["status"] == "not run") for cell in cells)
    for table in "24567":
        assert {"constant", "size-only"} <= {cell["row"] for cell in cells if cell["table"] == table}


def paper_with_stand_ins(folder, server):
    text = (SHIPPED / "paper.toml").read_text().replace("timm/resnet50.tv_in1k", "absent.safetensors")
    text = text.replace('kind = "openai"', f'kind = "openai"\nbase_url = "{server.url}/v1"')
    return write_study(folder, text.replace('kind = "anthropic"', f'kind = "anthropic"\nbase_url = "{server.url}"'))


@pytest.mark.slow
def test_the_paper_study_fills_its_cells_from_stand_ins_and_ids_survive(tmp_path, download):
    weights = download("timm/resnet50.a1_in1k") / "model.safetensors"
    with Hub(write_copy(tmp_path / "copy", edits=14)) as hub, Models(from_pixels) as server:
        study = paper_with_stand_ins(tmp_path, server)
        text = study.read_text().replace("max_edits = 100", "max_edits = 4")
        study.write_text(text.replace("timm/resnet50.a1_in1k", str(weights)))
        command("reproduce", study, "--out", tmp_path, HF_ENDPOINT=hub.url)
        command("export", study, "--out", tmp_path, HF_ENDPOINT=hub.url)
    results = tmp_path / "results/paper"
    for cell in rows(results / "comparison.csv"):
        needs_more = re.match("InternVL|NVLM|Human", cell["row"]) or cell["table"] == "H.8"
        assert (cell["status"], bool(cell["value"])) == (("not run", False) if needs_more else ("stand-in", True)), cell
        assert cell["value"] == "1.0" or not re.match("Claude|GPT|o4", cell["row"])
    figures = {path.stem for path in (results / "figures").iterdir()}
    assert {"roc", "prompts", "classes-microns-null", "classes-flywire-description"} <= figures
    known = set(re.findall(r"\d{18}", "".join(path.read_text() for path in (tmp_path / "copy").rglob("*.json*"))))
    for path in (results / "report.html", tmp_path / "work/paper/items/microns.json"):
        written = set(re.findall(r"(?:864691135|720575940)\d+", path.read_text()))
        assert written and written <= known
    assert not re.search(r"[:,\[]\d{18}", (tmp_path / "work/paper/items/microns.json").read_text()), "ids are text"


@pytest.mark.slow
def test_the_command_of_a_cell_runs_just_that_cell(copy, tmp_path):
    with Models(from_pixels) as server:
        price = {"input": 1, "output": 1}
        entry = solver(
            "openai", model="gpt-4o", base_url=f"{server.url}/v1", prompts=["null", "description"], price=price
        )
        study = write_study(tmp_path / "my studies", f'name = "paper"\n{MOUSE}folder = "../copy"\n{entry}')
        command("reproduce", study, "--out", tmp_path / "my results")
        table = tmp_path / "my results/results/paper/comparison.csv"
        wanted = ("6", "MICrONS", "GPT-4o+Null")
        (cell,) = (row for row in rows(table) if (row["table"], row["dataset"], row["row"]) == wanted)
        make(*shlex.split(cell["command"])[1:], "RUNNER=local")
    filled = [(row["table"], row["dataset"], row["row"]) for row in rows(table) if row["n"]]
    assert filled == [wanted] and server.answered.total() == 12
