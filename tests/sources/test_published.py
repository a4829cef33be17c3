import json
import random
import re
import shlex
import shutil
import socket

import pytest
from PIL import Image
from standins.models import Models
from standins.published import (
    DAMAGES,
    FIRST_IDS,
    REVISION,
    Hub,
    _Writer,
    from_pixels,
    picture,
    split_folders,
    write_copy,
    write_list,
)
from standins.server import DROP, Response
from support import cli, command, datasets, items, kill_when, make, rows, shared, solver, start, write_study

from connectomebench.core.errors import BadInputError
from connectomebench.core.study import SHIPPED
from connectomebench.sources.published import entries
from connectomebench.sources.published.files import Files
from connectomebench.sources.published.rows import edit_records
from connectomebench.sources.published.source import FILES_PER_ENTRY
from connectomebench.sources.segmentation import Omissions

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
    assert "do not: matched wrong options" in dataset.notes[0]
    png = next((copy.parent / "work/paper/pictures").rglob("*.png"))
    assert Image.open(png).convert("RGBA").getpixel((127, 90)) == (255, 255, 255, 255)


def test_the_real_rows_are_understood():
    files = Files(shared("data/published"))
    (cut,) = entries.merge_errors(files, "fly", Omissions())
    assert (cut.neuron, cut.drawn[0].segments) == ("720575940620919646", ("720575940617722453",))
    segments = list(entries.segments(files, "mouse", Omissions()))
    assert [(s.letter, s.box.size_nm) for s in segments] == [("c", (945, 4158, 1197)), ("c", (4557, 7497, 2373))]


def test_of_the_638_real_records_ten_cuts_are_no_split_errors(tmp_path):
    copy = tmp_path / "copy"
    shutil.copytree(shared("data/published/edit_records"), copy / "training_data")
    kinds = [("fly", "split"), ("fly", "merge"), ("mouse", "merge")]
    assert [len(list(edit_records(Files(copy), *kind))) for kind in kinds] == [308, 162, 158]
    records = [json.loads(line) for line in (copy / "training_data/fly_256nm.jsonl").read_text().splitlines()]
    _Writer(copy, "fly", FIRST_IDS["fly"]).split_folders([record for record in records if record["is_merge"]][:8])
    study = write_study(tmp_path, f'name = "x"\nprotocol = "paper"\n{MOUSE.replace("mouse", "fly")}folder = "copy"')
    cli("prep", study, "--out", tmp_path)
    census = datasets(study, tmp_path)[0].census["split"]
    assert (census.found, census.kept, census.left_out) == (308, 8, {"no pictures were published": 300})


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_folder_is_left_out_counted_and_named(copy, capsys, damage):
    DAMAGES[damage](folder := split_folders(copy)[0])
    census = prepared(copy, more='tasks = ["split-choice"]').census["split"]
    assert census.kept == 5 and census.left_out["its files are damaged or missing"] == 1
    assert len(census.faults) == 1 and folder.name in census.faults[0] and folder.name in capsys.readouterr().out


def test_over_a_tenth_damaged_stops_the_run(tmp_path):
    copy = write_copy(tmp_path / "copy", edits=19, per_class=0)
    folders, more = split_folders(copy), 'tasks = ["split-choice"]'
    for folder in folders[:2]:
        DAMAGES["no options"](folder)
    assert prepared(copy, more=more).census["split"].kept == 17
    DAMAGES["no picture"](folders[2])
    with pytest.raises(BadInputError, match="at least 3 of 20 entries are faulty, which is over 10%"):
        prepared(copy, more=more)


def test_the_authors_list_decides_the_items_and_spares_the_notes(copy):
    everything, (unlisted, *listed) = prepared(copy).items, split_folders(copy)
    write_list(copy, [*listed, listed[0]])
    for note in copy.rglob("generation_metadata.json"):
        note.unlink()
    dataset = prepared(copy)
    assert dataset.census["split"].left_out == {"a duplicate": 1, "no pictures were published": 3}
    assert {(i.id, i.answer, i.segments) for i in dataset.items} < {(i.id, i.answer, i.segments) for i in everything}
    assert not any(unlisted.name.removeprefix("merge_") in item.id for item in dataset.items)


def test_a_list_that_names_no_pictures_gives_way_to_the_folders(copy):
    (copy / "mouse_split_error_annotations.jsonl").write_text('{"operation_id": 1}')
    assert prepared(copy).census["split"].kept == 6


def test_the_split_folder_is_found_in_the_listing_under_any_name(tmp_path, monkeypatch):
    copy = write_copy(tmp_path / "copy", edits=2, per_class=0, species=["mouse", "fly"])
    (copy / "output/fly_merge_2048nm").rename(copy / "output/flywire_pairs")
    for note in copy.glob("output/flywire_pairs/*/*.json"):
        note.write_text(note.read_text().replace("fly_merge_2048nm", "flywire_pairs"))
    study = write_study(tmp_path, f'name = "x"\ntasks = ["split-choice"]\n{MOUSE.replace("mouse", "fly")}')
    with Hub(copy) as hub:
        command("prep", study, "--out", tmp_path, "--workers", 1, HF_ENDPOINT=hub.url)
    (item,) = items(study, tmp_path)
    assert item.segments[0].startswith("7205")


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
        (SEGMENTS, {"top_path": "x" * 300}, "expected a path inside the dataset"),
        (MERGES, {"split_coords": [1.0, 2.0]}, "row 3: split_coords"),
        (MERGES, {"neuron_with_merge_error": "12"}, "row 3: expected exactly one option to be 12"),
        ("training_data/mouse_256nm.jsonl", {"timestamp": "noon"}, "merge_8646.*expected an edit record"),
    ],
)
def test_a_surprise_costs_its_row_and_is_named_precisely(copy, name, changes, message):
    edit_row(copy / name, 3, **changes)
    (fault,) = (fault for census in prepared(copy).census.values() for fault in census.faults)
    assert re.search(message, fault)


@pytest.mark.parametrize(
    ("folder", "orange", "message"), [("mouse_split", 1, "found orange"), ("mouse_merge_2048nm", 0, "found no orange")]
)
def test_orange_belongs_to_split_errors_alone(copy, folder, orange, message):
    for path in (copy / "output" / folder).rglob("*.png"):
        path.write_bytes(picture(random.Random(0), 1, orange))
    with pytest.raises(BadInputError, match=message):
        prepared(copy)


@pytest.mark.parametrize(("size", "cause"), [((5000, 10), "5000 x 10 pixels"), ((128, 128), "it is blank")])
def test_an_oversized_or_blank_picture_is_refused(copy, size, cause):
    Image.new("RGBA", size).save(next((copy / "output/mouse_split").rglob("*.png")))
    assert cause in prepared(copy).census["merge"].faults[0]


def test_an_absent_split_folder_costs_only_its_own_cells(copy):
    shutil.rmtree(copy / "output/mouse_merge_2048nm")
    dataset = prepared(copy)
    assert "found none" in dataset.lacking["split"] and {item.task.subject for item in dataset.items} == {
        "segment",
        "merge",
    }
    shutil.copytree(write_copy(copy.parent / "whole") / "output/mouse_merge_2048nm", copy / "output/mouse_merge_2048nm")
    assert not prepared(copy).lacking


@pytest.mark.slow
def test_only_what_tasks_needs_is_downloaded_calmly_and_a_rerun_is_offline(copy, tmp_path):
    study, asked = write_study(tmp_path, f'name = "paper"\nmax_edits = 2\n{MOUSE}'), []
    prep, limited = ("prep", study, "--out", tmp_path), {"RateLimit": '"resolvers";r=0;t=0'}

    def limits_the_rate(request):
        if "/resolve/" not in request.path:
            return None
        asked.append(request.path)
        return len(asked) in range(6, 12) and Response({"error": "We had to rate limit you"}, 429, limited)

    with Hub(copy, token="hf_secret") as hub:
        assert "HF_TOKEN" in command(*prep, HF_ENDPOINT=hub.url)
        hub.token, hub.intercept = None, limits_the_rate
        said = command(*prep, "--tasks", "merge-choice", HF_ENDPOINT=hub.url)
        assert said.count("HF_TOKEN") == 1 and "429" not in said
        assert len(hub.fetched) == 2 + 2 * FILES_PER_ENTRY["merge"] == len(asked) - 6, "one request a file"
        hub.token = "hf_secret"
        command(*prep, "--tasks", "segment-type", "--workers", 1, HF_ENDPOINT=hub.url, HF_TOKEN="hf_secret")
    assert "0 done, 12 reused" in command(*prep, "--tasks", "merge-choice,segment-type", HF_ENDPOINT=hub.url)
    assert "cannot be had" in command(*prep, HF_ENDPOINT=hub.url)
    (dataset,) = datasets(study, tmp_path)
    assert (
        dataset.inputs["revision"] == REVISION and len(dataset.items) == 16 and "no route" in dataset.pending["split"]
    )


@pytest.mark.parametrize(("token", "minutes"), [("", ["9 min", "7 min"]), ("hf_x", ["5 min", "4 min"])])
def test_the_plan_takes_the_download_limit_into_account(tmp_path, monkeypatch, capsys, token, minutes):
    monkeypatch.setenv("HF_TOKEN", token)
    cli("plan", "paper", "--out", tmp_path, "--solvers", "constant")
    assert sorted(re.findall(r"from published +(\d+ min)", capsys.readouterr().out), reverse=True) == minutes


@pytest.mark.slow
def test_a_file_that_the_hub_forbids_costs_its_entry(copy, tmp_path):
    study = write_study(tmp_path, f'name = "paper"\ntasks = ["merge-choice"]\n{MOUSE}')
    forbidden = str(next((copy / "output/mouse_split").rglob("*.png")).relative_to(copy))
    with Hub(copy) as hub:
        hub.intercept = lambda request: request.path.endswith(forbidden) and Response({"error": "Forbidden"}, 403)
        command("prep", study, "--out", tmp_path, HF_ENDPOINT=hub.url)
    census = datasets(study, tmp_path)[0].census["merge"]
    assert (census.kept, census.left_out) == (5, {"the server cannot give it": 1})


@pytest.mark.slow
def test_an_interrupted_download_resumes(copy, tmp_path, monkeypatch, capsys):
    expected = [(item.id, item.answer) for item in prepared(copy).items]
    study, out = write_study(tmp_path, f'name = "paper"\nprotocol = "paper"\n{MOUSE}', "hub.toml"), tmp_path / "out"
    with Hub(copy) as hub:
        kill_when(lambda: len(hub.fetched) > 40, start("prep", study, "--out", out, HF_ENDPOINT=hub.url))

        def breaks_off(request):
            if request.path.endswith(".png") and len(hub.fetched) > 70:
                return DROP
            return None

        hub.intercept = breaks_off
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setattr("connectomebench.sources.published.files.repository_revision", lambda *_: REVISION)
        cli("prep", study, "--out", out)
        assert "broke off" in capsys.readouterr().out
        hub.intercept = lambda request: None
        command("prep", study, "--out", out, HF_ENDPOINT=hub.url)
    assert [(item.id, item.answer) for item in items(study, out)] == expected
    assert len(hub.fetched) - len(set(hub.fetched)) <= 6, "only files in flight are fetched twice"


@pytest.mark.slow
def test_without_the_dataset_every_cell_is_explained(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        command("reproduce", "paper", "--out", tmp_path, HF_ENDPOINT=nowhere)
        command("report", "paper", "--alone", "--out", tmp_path, code=1, HF_ENDPOINT=nowhere, REQUIRE_ALL=1)
    cells = rows(tmp_path / "results/paper/comparison.csv")
    assert {cell["status"] for cell in cells} == {"not run", "retired"}
    assert all(cell["reason"] and ("To run it: " in cell["reason"]) == (cell["status"] == "not run") for cell in cells)
    for table in "24567":
        assert {"constant", "size-only"} <= {cell["row"] for cell in cells if cell["table"] == table}


def paper_with_stand_ins(folder, server):
    text = (SHIPPED / "paper.toml").read_text().replace("timm/resnet50.tv_in1k", "absent.safetensors")
    text = text.replace('kind = "openai"', f'kind = "openai"\nbase_url = "{server.url}/v1"')
    return write_study(folder, text.replace('kind = "anthropic"', f'kind = "anthropic"\nbase_url = "{server.url}"'))


@pytest.mark.slow
def test_the_paper_study_counts_5_percent_damage_fills_its_cells_and_keeps_ids_whole(tmp_path, download):
    weights = download("timm/resnet50.a1_in1k") / "model.safetensors"
    copy = write_copy(tmp_path / "copy", edits=20, species=FIRST_IDS)
    for species, damage in zip(FIRST_IDS, DAMAGES.values(), strict=False):
        damage(split_folders(copy, species)[0])
    with Hub(copy) as hub, Models(from_pixels) as server:
        study = paper_with_stand_ins(tmp_path, server)
        text = re.sub(r"votes = \d+", "votes = 1", study.read_text().replace("max_edits = 100", "max_edits = 2"))
        study.write_text(text.replace("timm/resnet50.a1_in1k", str(weights)))
        command("reproduce", study, "--out", tmp_path, HF_ENDPOINT=hub.url)
    results = tmp_path / "results/paper"
    assert (results / "report.html").read_text().count("1 (its files are damaged or missing)") == 2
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
def test_the_command_of_a_cell_runs_just_that_cell(copy, tmp_path, monkeypatch):
    monkeypatch.setenv("CONNECTOMEBENCH_RUN", "by make")
    with Models(from_pixels) as server:
        price = {"input": 1, "output": 1}
        entry = solver(
            "openai", model="gpt-4o", base_url=f"{server.url}/v1", prompts=["null", "description"], price=price
        )
        text = f'name = "paper"\naudit = false\n{MOUSE}folder = "../copy"\n{entry}'
        study = write_study(tmp_path / "my studies", text)
        cli("reproduce", study, "--out", tmp_path / "my results")
        table = tmp_path / "my results/results/paper/comparison.csv"
        wanted = ("6", "MICrONS", "GPT-4o+Null")
        (cell,) = (row for row in rows(table) if (row["table"], row["dataset"], row["row"]) == wanted)
        make(*shlex.split(cell["command"])[1:], "RUNNER=local")
    filled = [(row["table"], row["dataset"], row["row"]) for row in rows(table) if row["n"]]
    assert filled == [wanted] and server.answered.total() == 12
