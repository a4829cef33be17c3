import pytest
from support import OBJECTS, cli, scores, shared, solver, write_study
from trimesh.creation import box

from connectomebench.core.errors import BadInputError
from connectomebench.sources import mesh_files
from connectomebench.sources.meshes import labelled_meshes


def read(folder, rows, nm_per_unit=1):
    table = write_study(folder, f"segment_id,file,label\n{rows}", "labels.csv")
    return [(segment.letter, segment.mesh().bounds.size_nm) for segment in labelled_meshes(table, nm_per_unit)]


@pytest.mark.parametrize("suffix", ["ply", "obj", "STL", "off", "glb"])
def test_each_format(tmp_path, suffix):
    (tmp_path / "in").mkdir()
    box((1, 2, 3)).export(tmp_path / f"in/cell.{suffix}")
    assert read(tmp_path, f"1,in\\cell.{suffix}, Non-Neuronal ", 1000) == [("e", (1000, 2000, 3000))]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,cell.ply,nucleos", "'nucleos' is unknown; did you mean 'nucleus'"),
        ("2,cell.ply,", "label is empty"),
        ("2,gone.ply,nucleus", "gone.ply does not exist"),
        ("2,empty.ply,nucleus", "empty.ply is empty"),
        ("2,empty.obj,nucleus", "empty.obj is empty"),
        ("1,cell.ply,nucleus", "in row 2 too"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    box((900, 900, 900)).export(tmp_path / "cell.ply")
    (tmp_path / "empty.ply").touch(), (tmp_path / "empty.obj").touch()
    with pytest.raises(BadInputError, match=f"labels.csv, row 3: .*{message}"):
        read(tmp_path, f"1,cell.ply,nucleus\n{row}")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cut.off", "cut short, at 104 of 320 faces"),
        ("cut.ply", "cut short, at 117 of 320 faces"),
        ("mixed.ply", "mixes triangles with other polygons"),
        ("um.ply", "is 10 nm long.*nm_per_unit"),
    ],
)
def test_a_mesh_that_would_be_misread_is_refused(tmp_path, name, message):
    with pytest.raises(BadInputError, match=message):
        read(tmp_path, f"1,{shared(f'cases/files/{name}')},nucleus")


def test_indices_that_count_back_find_their_own_object(tmp_path):
    assert read(tmp_path, f"1,{shared('cases/files/relative.obj')},nucleus") == [("d", (6000, 6000, 6000))]


def test_a_row_may_give_its_own_scale_and_leave_its_neuron_unknown(tmp_path):
    box((1, 2, 3)).export(tmp_path / "cell.ply")
    text = "segment_id,file,label,neuron_id,nm_per_unit\n1,cell.ply,a,NA,2000\n2,cell.ply,a,NA,\n3,cell.ply,a,7,#N/A"
    segments = labelled_meshes(write_study(tmp_path, text, "labels.csv"), 1000)
    assert [(one.neuron, one.mesh().bounds.size_nm[0]) for one in segments] == [("1", 2000), ("2", 1000), ("7", 1000)]


def test_an_oversized_mesh_is_refused_unread(tmp_path):
    with (tmp_path / "huge.ply").open("wb") as file:
        file.truncate(mesh_files.MAX_MESH_BYTES + 1)
    with pytest.raises(BadInputError, match="decimate it"):
        read(tmp_path, "1,huge.ply,nucleus")


@pytest.mark.slow
def test_the_seven_real_segments_are_drawn_and_scored(tmp_path):
    entry = OBJECTS.replace("labels.csv", str(shared("data/meshes/labels.csv")))
    cli(
        "reproduce",
        write_study(tmp_path, f'name = "tiny"\naudit = false\n{entry}{solver("constant")}{solver("geometry")}'),
        "--out",
        tmp_path,
    )
    constant, geometry = scores(tmp_path, metric="balanced_accuracy").values()
    assert (constant["n"], constant["value"], geometry["n"]) == ("7", "0.25", "7")
    assert len(list((tmp_path / "work").rglob("*.png"))) == 21
